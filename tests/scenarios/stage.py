# SPDX-License-Identifier: GPL-2.0
"""A guest with the buggy driver, and the `scenario` program that plays bugs against it."""

import itertools
import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from lab import REPOSITORY, Guest, Kernel, accelerator, cache, host, programs
from lab.monitor import Json, Monitor
from lab.snapshot import RestoredGuest
from lab.targets import TARGETS, Target

DRIVER = "dmguard_buggy"
DRIVER_VERSION = "1.0"
DRIVER_SOURCE = REPOSITORY / "tests/driver"
PROFILE = "buggy"

# The plainest bugs, for the tests whose subject is something else.
CPU_BUG = "free-while-mapped.remap_pfn_range.pages"
IOMMU_BUG = "free-while-mapped.iommu_map.pages"
BYSTANDER_FREES = "bystander-frees.remap_pfn_range.pages"
EXTRA_PUT = "put-once-too-often.vm_insert_page.pages"
EXTRA_PUTS = [EXTRA_PUT, "put-once-too-often.vm_insert_page.pool-counted"]

# A whole catalog, on a busy host that emulates another architecture.
CATALOG_SECONDS = 600


def kernels_where(holds: Callable[[Target], bool]) -> pytest.MarkDecorator:
    return pytest.mark.kernels(*(name for name, target in TARGETS.items() if holds(target)))


# BPF LSM attaches through trampolines.
WITH_LSM = kernels_where(lambda target: target.has_trampolines)
WITHOUT_LSM = kernels_where(lambda target: not target.has_trampolines)


def needs_profile(scenario: Json) -> bool:
    return bool(
        scenario["allocator"] == "pool"
        or scenario["domain"] == "gpu"
        or scenario["new_owner"] == "other-client"
    )


def driver_btf(kernel: Kernel) -> Path:
    """A module that is built without the kernel's vmlinux has no BTF of its own."""
    driver = kernel.build_module(DRIVER_SOURCE)

    def encode(out: Path) -> None:
        host.run("pahole", f"--btf_encode_detached={out}/btf", driver)

    return cache.directory(f"built/{kernel.release}/btf-{cache.digest([driver])}", encode) / "btf"


@dataclass(frozen=True)
class Paused:
    """A scenario that has stopped part of the way."""

    guest: Guest
    pid: int
    output: str

    def children(self) -> list[int]:
        """The oldest first."""
        return [*map(int, self.guest.read(f"/proc/{self.pid}/task/{self.pid}/children").split())]

    def go_to_next_pause(self) -> None:
        self.guest.run(
            f"""kill -CONT {self.pid}
            until grep -q '^State:.T' /proc/{self.pid}/status; do
                [ -e /proc/{self.pid}/fd/1 ] || {{ cat {self.output}; exit 1; }}
                usleep 10000
            done"""
        )

    def finish(self) -> Json:
        done = self.guest.run(
            f"""kill -CONT {self.pid}
            while [ -e /proc/{self.pid}/fd/1 ]; do usleep 10000; done
            cat {self.output}"""
        )
        report: Json = json.loads(done.stdout)
        return report


class Stage:
    """Each run gets a user of its own, which tells whose alert is whose and spares the limits."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self._uids = itertools.count(1000)
        self._outputs = itertools.count()
        self.scenarios = self.run_commands(["scenario list"])
        # The hard cases are played by name only.
        self.catalog = [
            one for one in self.scenarios if not one["hard_case"] and self.can_play(one["name"])
        ]

    def can_play(self, name: str) -> bool:
        needs_thp = ".vmf_insert_pfn_pmd." in name or name.endswith(".huge-pinned")
        return self.guest.kernel.target.has_thp or not needs_thp

    def new_uid(self) -> int:
        return next(self._uids)

    def profile_arguments(self, **changes: Any) -> list[str]:
        """Put the driver's profile and its BTF in the guest, and name them to the daemon."""
        profile = json.loads((DRIVER_SOURCE / "profile.json").read_text())
        self.guest.put("/tmp/buggy.json", json.dumps(profile | changes))
        self.guest.put("/tmp/buggy.btf", driver_btf(self.guest.kernel))
        return ["--profile", "/tmp/buggy.json", "--module-btf", f"{DRIVER}=/tmp/buggy.btf"]

    def monitor(
        self,
        mode: str | None = "audit",
        policy: Mapping[str, Any] | None = None,
        args: Sequence[str] = (),
    ) -> Monitor:
        """One that knows the driver's pool and GPU tables. A plain Monitor starts sooner."""
        return Monitor(self.guest, mode, policy, [*self.profile_arguments(), *args])

    def _visible(self, with_profile: bool) -> list[Json]:
        return [one for one in self.catalog if with_profile or not needs_profile(one)]

    def bugs(self, *, with_profile: bool = False) -> list[str]:
        """All but those that damage the kernel."""
        visible = self._visible(with_profile)
        return [one["name"] for one in visible if one["kind"] and not one["damages_kernel"]]

    def look_alikes(self, *, with_profile: bool = False) -> list[str]:
        return [one["name"] for one in self._visible(with_profile) if not one["kind"]]

    def command(self, name: str, *options: object, uid: int | None = None, folder: str = "") -> str:
        user = self.new_uid() if uid is None else uid
        words = ["scenario", "run", name, "--uid", str(user), *map(str, options)]
        return folder + shlex.join(words)

    def run_commands(self, commands: Iterable[str]) -> list[Json]:
        script = "\n".join(commands).encode(errors="surrogateescape")
        printed = self.guest.run("sh -e", stdin=script, timeout=CATALOG_SECONDS).stdout
        return [json.loads(line) for line in printed.splitlines()]

    def play_each(self, names: Iterable[str], *options: object) -> list[Json]:
        return self.run_commands(self.command(name, *options) for name in names)

    def play(self, name: str, *options: object, uid: int | None = None) -> Json:
        return self.run_commands([self.command(name, *options, uid=uid)])[0]

    def pause(
        self, name: str, point: str, *options: object, uid: int | None = None, folder: str = ""
    ) -> Paused:
        command = self.command(name, "--pause", point, *options, uid=uid, folder=folder)
        output = f"/tmp/scenario.{next(self._outputs)}"
        started = self.guest.run(
            f"""setsid {command} >{output} 2>&1 &
            until grep -q '^State:.T' /proc/$!/status; do
                [ ! -s {output} ] || {{ cat {output}; exit 1; }}
                usleep 10000
            done
            echo $!"""
        )
        return Paused(self.guest, int(started.stdout), output)


@contextmanager
def boot(kernel: Kernel, cflags: str = "", **machine: Any) -> Iterator[Stage]:
    scenario = programs.build("scenario", (REPOSITORY / "tests/scenarios").glob("*.c"), kernel)
    driver = kernel.build_module(DRIVER_SOURCE, cflags)
    modules = [driver, *machine.pop("modules", ())]
    executables = [scenario, *machine.pop("programs", ())]
    is_usual = len(executables) == 1 and not cflags and machine.keys() <= {"timeout"}
    start = RestoredGuest if is_usual and not accelerator.has_kvm(kernel.arch) else Guest
    with start(kernel, programs=executables, modules=modules, **machine) as guest:
        yield Stage(guest)
