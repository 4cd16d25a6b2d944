# SPDX-License-Identifier: GPL-2.0
"""A running guest."""

import functools
import shlex
import shutil
import socket
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from lab import cpio, timing, userland
from lab.channel import STATUS_TIMED_OUT, Channel, Result
from lab.console import Console
from lab.host import LabError
from lab.kernel import Kernel
from lab.qemu import HOTPLUG_DEVICE, Machine
from lab.qmp import Qmp

BOOT_SECONDS = 180
# How long past a command's timeout the host waits for the agent to say so.
GRACE_SECONDS = 20
LONGEST_GUEST_TIMEOUT = 2_000_000
# RCU's report of the stall wakes that CPU, and so the boot may go on.
DEAD_TIMER = "Possible timer handling issue"
SLEEP_ON_EACH_CPU = """for cpu in $(awk '/^processor/ {print $3}' /proc/cpuinfo); do
    taskset -c $cpu usleep 20000 || exit
done"""
WAKE_SECONDS = 15


class _NoBoot(LabError):
    pass


class Guest:
    """Boots on entry; on leaving, fails if the kernel complained unexpectedly.

    devices   values for -device, or whole options such as "-netdev hubport,id=n,hubid=0"
    disks     file name -> MiB: empty images that the devices can name
    modules   loaded after boot with what they need: names of Debian's, or paths of built ones
    files     guest path -> host file
    programs  executables, by path or by name, put in /bin with their shared libraries
    icount    one CPU, on which a nanosecond of guest time is one instruction
    iommu     whether there is one, or which: a name from BOARDS, such as "amd" or "virtio"
    timeout   the default for run(), in seconds
    """

    def __init__(
        self,
        kernel: Kernel,
        *,
        cpus: int = 2,
        memory_mib: int = 1024,
        append: str = "",
        devices: Sequence[str] = (),
        disks: Mapping[str, int] | None = None,
        modules: Sequence[str | Path] = (),
        files: Mapping[str, str | Path] | None = None,
        programs: Sequence[str | Path] = (),
        icount: bool = False,
        timeout: float = 120,
        cpu: str | None = None,
        five_level_paging: bool = False,
        hotplug_mib: int = 0,
        dimm_room_mib: int = 0,
        iommu: bool | str = True,
        edu: bool = True,
        qemu_args: Sequence[str] = (),
    ) -> None:
        self.kernel = kernel
        self.timeout = timeout
        self._machine = Machine(
            kernel=kernel,
            cpus=cpus,
            memory_mib=memory_mib,
            append=append,
            devices=devices,
            icount=icount,
            cpu=cpu,
            five_level_paging=five_level_paging,
            hotplug_mib=hotplug_mib,
            dimm_room_mib=dimm_room_mib,
            iommu=iommu,
            edu=edu,
            qemu_args=qemu_args,
        )
        self._modules = [*modules, "virtio_mem"] if hotplug_mib else modules
        self._files = {path: Path(source) for path, source in (files or {}).items()}
        self._programs = programs
        self._disks = disks or {}
        self._failure: str | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._boot_or_retry(self._modules)
        return self

    def _boot_or_retry(self, modules: Sequence[str | Path]) -> None:
        try:
            self._boot(modules)
        except _NoBoot as error:
            # On a busy host a guest's timer may never start. Nothing under test has run by then.
            warnings.warn(f"booting once more, since {error}", stacklevel=3)
            self._boot(modules)

    def _boot(self, modules: Sequence[str | Path]) -> None:
        with timing.timed(f"boot {self.kernel.name}"), self._starting():
            self._await_agent()
            self._check_timers()
            self.load_modules(*modules)

    @functools.cached_property
    def _initramfs_files(self) -> dict[str, Path]:
        # No other PCI device gets its driver before the IOMMU has one.
        early = ["virtio_iommu"] if self._machine.iommu == "virtio" else []
        return userland.files(self.kernel, self._programs, early) | self._files

    @contextmanager
    def _starting(self, snapshot: Path | None = None) -> Iterator[None]:
        """Start QEMU, and end it again if the block fails."""
        with ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dmguard-")))
            initramfs, log = scratch / "initramfs", scratch / "console"
            cpio.write(initramfs, self._initramfs_files)
            for name, mib in self._disks.items():
                with (scratch / name).open("wb") as image:
                    image.truncate(mib << 20)
            if snapshot:
                shutil.copy(snapshot.with_name("console"), log)

            agent, far_agent = socket.socketpair()
            qmp, far_qmp = socket.socketpair()
            cleanup.callback(agent.close)
            cleanup.callback(qmp.close)
            with far_agent, far_qmp:
                sockets = far_agent.fileno(), far_qmp.fileno()
                qemu = self._machine.start(initramfs, log, *sockets, snapshot)
            cleanup.callback(qemu.wait)
            cleanup.callback(qemu.kill)

            self._console = Console(log)
            self._channel = Channel(agent)
            self._failure = None
            try:
                self._qmp = Qmp(qmp)
                if snapshot:
                    self.wait_until(lambda: self.qmp("query-status")["status"] != "inmigrate")
                    self.qmp("cont")
            except (LabError, OSError) as error:
                raise self._lost(f"QEMU did not start: {error}") from None
            yield
            self._cleanup = cleanup.pop_all()

    def _await_agent(self) -> None:
        """A boot that hangs on a dead timer is given up as soon as RCU says so."""
        try:
            for _ in range(BOOT_SECONDS):
                if self._channel.has_spoken(1) or DEAD_TIMER in self._console.text():
                    break
            self._channel.receive(1)
        except OSError as error:
            tail = self._console.tail()
            raise _NoBoot(f"{self.kernel.name} did not boot: {error}\n{tail}") from None

    def _check_timers(self) -> None:
        """A boot can finish on the other CPUs' timers, 20 s before RCU notices a dead one."""
        problem = f"a CPU of {self.kernel.name} came up without its timer"
        if not self._machine.icount:  # whose one CPU does not go by the host's clock
            try:
                slept = self.run(SLEEP_ON_EACH_CPU, timeout=WAKE_SECONDS, check=False)
            except LabError as error:
                raise _NoBoot(f"{problem}: {error}") from None
            if slept.status:
                raise LabError(f"cannot try the guest's timers: {slept.stderr}")
        # Last, since the report may be what ended the sleep.
        if DEAD_TIMER in self._console.text():
            raise _NoBoot(problem)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._cleanup:
            if error is None or isinstance(error, Exception):
                self.check_console()

    @property
    def answers(self) -> bool:
        return not self._failure

    def _lost(self, reason: str) -> LabError:
        self._failure = reason
        return LabError(f"{reason}\n--- console ---\n{self._console.tail()}")

    def run(
        self, command: str, *, timeout: float | None = None, check: bool = True, stdin: bytes = b""
    ) -> Result:
        """Run a shell command. What it leaves in the background goes on. A timeout is an error."""
        if self._failure:
            raise LabError(f"the guest was lost earlier: {self._failure}")
        seconds = timeout or self.timeout
        try:
            # Under icount an idle guest's clock leaps ahead, so only the host can keep time.
            self._channel.send(
                command, stdin, LONGEST_GUEST_TIMEOUT if self._machine.icount else seconds
            )
            result = self._channel.receive(seconds + GRACE_SECONDS)
        except OSError as error:
            raise self._lost(f"no answer to `{command}`: {error}") from None
        timed_out = result.status == STATUS_TIMED_OUT
        if timed_out or (check and result.status):
            ending = f"took over {seconds} s" if timed_out else f"exited {result.status}"
            printed = (result.stdout_bytes + result.stderr_bytes).decode(errors="replace")
            raise LabError(f"`{command}` {ending}\n{printed}")
        return result

    def put(self, path: str, content: bytes | str | Path, mode: int | None = None) -> None:
        """Write a guest file from bytes, text or a host file."""
        if isinstance(content, Path):
            mode = content.stat().st_mode & 0o777 if mode is None else mode
            content = content.read_bytes()
        folder, file = shlex.quote(str(Path(path).parent)), shlex.quote(path)
        command = f"mkdir -p {folder} && cat >{file}"
        if mode is not None:
            command += f" && chmod {mode:o} {file}"
        self.run(command, stdin=content.encode() if isinstance(content, str) else content)

    def read(self, path: str) -> bytes:
        return self.run(f"cat {shlex.quote(path)}").stdout_bytes

    def load_modules(self, *modules: str | Path) -> None:
        """Load what is not loaded yet. Each file stays in /lib/modules, for a later insmod."""
        for module in self.kernel.modules_in_load_order(modules):
            name, path = module.stem.replace("-", "_"), f"/lib/modules/{module.name}"
            self.run(
                f"cat >{path} && {{ [ -e /sys/module/{name}/initstate ] || insmod {path}; }}",
                stdin=module.read_bytes(),
            )

    def qmp(self, command: str, **arguments: Any) -> Any:
        return self._qmp.execute(command, arguments)

    def wait_until(self, condition: Callable[[], object]) -> None:
        """It asks ever more seldom, since asking takes the CPU from what it waits for."""
        began = time.monotonic()
        while not condition():
            waited = time.monotonic() - began
            if waited > self.timeout:
                raise LabError(f"waited {self.timeout} s in vain\n{self._console.tail()}")
            time.sleep(min(0.05 + waited / 5, 1))

    def plug_memory(self, mib: int) -> None:
        """Have this much of hotplug_mib plugged in, and wait until the kernel has followed."""
        self.qmp("qom-set", path=HOTPLUG_DEVICE, property="requested-size", value=mib << 20)
        self.wait_until(
            lambda: self.qmp("qom-get", path=HOTPLUG_DEVICE, property="size") == mib << 20
        )
        # The kernel onlines a block after QEMU has counted it.
        self.run("while grep -qx offline /sys/devices/system/memory/*/state; do usleep 20000; done")

    def console(self) -> str:
        return self._console.text()

    def expect_splat(self, pattern: str) -> None:
        """Until the next check, allow complaints whose title line matches."""
        self._console.expect_splat(pattern)

    def check_console(self) -> None:
        """Fail if the kernel has complained unexpectedly since the last check."""
        self._console.check()
