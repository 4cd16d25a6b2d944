# SPDX-License-Identifier: GPL-2.0
"""The module that MALI_KO names, and a guest for it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import Guest, Kernel, LabError, cache, host, programs
from lab.monitor import Json, Monitor
from lab.targets import TARGETS

MODULE = "mali_kbase"
PROFILE = "mali-kbase"
MODULE_PATH = f"/lib/modules/{MODULE}.ko"
BTF_PATH = f"/lib/modules/{MODULE}.btf"
PROGRAMS = ("ordinary", "rebind", "loop")
PLAIN = "large_page_conf=off kbase_page_migration_enabled=0"


class Kbase:
    """One build of the driver, with its dummy GPU, for one of the lab's x86-64 kernels."""

    def __init__(self) -> None:
        self.file = Path(os.environ.get("MALI_KO", ""))
        if not self.file.is_file():
            raise LabError(f"MALI_KO must name a built {MODULE}.ko; see docs/mali.md")
        self._facts = host.run("readelf", "--string-dump=.modinfo", self.file)
        self.release = self._fact(r"version=(r\d+p\d+)")
        self.kernel = self._find_kernel(self._fact(r"vermagic=(\S+)"))
        self._has_btf = " .BTF " in host.run("readelf", "--wide", "--sections", self.file)

    def _fact(self, pattern: str) -> str:
        if found := re.search(rf"\]\s+{pattern}", self._facts):
            return found[1]
        raise LabError(f"{self.file} is not kbase: its .modinfo lacks {pattern}")

    def _find_kernel(self, release: str) -> Kernel:
        """By its name first, since asking a kernel for its release fetches it."""
        major, minor = release.split(".")[:2]
        arch = release.rpartition("-")[2]
        for name in (f"{arch}-{major}.{minor}", f"{arch}-{major}"):
            if name in TARGETS and Kernel(name).release == release:
                return Kernel(name)
        raise LabError(f"{self.file} is for Linux {release}, which the lab does not have")

    def _files(self) -> dict[str, Path]:
        """Debug information would only fill the guest's memory."""

        def prepare(out: Path) -> None:
            host.run("objcopy", "--strip-debug", self.file, out / "module")
            if not self._has_btf:
                shutil.copy(self.file, out / "btf")
                host.run("pahole", "-J", out / "btf")
                host.run("objcopy", "--strip-debug", out / "btf")

        folder = cache.directory(f"built/kbase-{cache.digest([self.file])}", prepare)
        return {MODULE_PATH: folder / "module"} | (
            {} if self._has_btf else {BTF_PATH: folder / "btf"}
        )

    @contextmanager
    def boot(self, *, icount: bool = False, append: str = "") -> Iterator[Guest]:
        here = Path(__file__).parent
        with Guest(
            self.kernel,
            icount=icount,
            append=append,
            edu=False,
            modules=["vgem", *filter(None, self._fact(r"depends=(\S*)").split(","))],
            files=self._files(),
            programs=[programs.build(name, [here / f"{name}.c"], self.kernel) for name in PROGRAMS],
            timeout=300 if icount else 120,
        ) as guest:
            guest.run("mount -t debugfs debug /sys/kernel/debug")
            yield guest

    def monitor(self, guest: Guest, mode: str) -> Monitor:
        args = [] if self._has_btf else ["--module-btf", f"{MODULE}={BTF_PATH}"]
        return Monitor(guest, mode, args=args)


def load(guest: Guest, parameters: str = PLAIN) -> None:
    guest.run(f"insmod {MODULE_PATH} {parameters}")
    guest.run("until [ -e /dev/mali0 ]; do usleep 20000; done")


def unload(guest: Guest) -> None:
    """A worker may still be closing the last context."""
    guest.run(f'until [ "$(cat /sys/module/{MODULE}/refcnt)" = 0 ]; do usleep 20000; done')
    # r54p1 warns about its dummy GPU's counters here, with no monitor too.
    guest.expect_splat("kbasep_hwcnt_backend_csf_on_after_mcu_off_nolock")
    guest.run(f"rmmod {MODULE}")


def profile_of(status: Json) -> Json:
    return next(profile for profile in status["profiles"] if profile["name"] == PROFILE)


def await_state(monitor: Monitor, state: str) -> None:
    def reached() -> bool:
        profile = profile_of(monitor.status())
        if profile["state"] == "refused":
            raise LabError(f"the profile was refused: {profile}\n{monitor.stderr()}")
        return bool(profile["state"] == state)

    monitor.guest.wait_until(reached)
