# SPDX-License-Identifier: GPL-2.0
"""The same work on one kernel: with nothing, with its page table check, and with the monitor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from bench import applications, lmbench, operations
from bench.silence import check_silence
from bench.work import Work, instructions
from lab import Guest, LabError
from lab.built_kernel import BUILT_NAME, kernel_named
from lab.monitor import Json, Monitor

MODES = ("audit", "block")
PEER = "page_table_check"
LOOPS = "/sys/module/kmalloc_loops/parameters"
KMALLOC_BYTES = [8 << shift for shift in range(12)]
KMALLOC_HELD = (1, 1024)


def kmalloc_loop(size: int, held: int) -> Work:
    command = f"echo {size} >{LOOPS}/bytes; echo {held} >{LOOPS}/held; cat {LOOPS}/nanoseconds"
    return Work(f"kmalloc {size} {held}", f"kmalloc of {size:,} bytes, {held:,} held", command)


KMALLOC = [kmalloc_loop(size, held) for held in KMALLOC_HELD for size in KMALLOC_BYTES]
OWN_WORK = (*operations.PATHS, *KMALLOC, *applications.APPLICATIONS)


@contextmanager
def boot(append: str = "", **machine: Any) -> Iterator[Guest]:
    kernel = kernel_named(BUILT_NAME)
    loops = kernel.build_module(Path(__file__).with_name("kmalloc"))
    with operations.boot(kernel, append, [loops], files=applications.files(), **machine) as guest:
        guest.run(applications.SET_UP)
        yield guest


@contextmanager
def _boot_for_lmbench(append: str) -> Iterator[Guest]:
    kernel, files = kernel_named(BUILT_NAME), lmbench.files()
    with operations.boot(kernel, append, files=files, qemu_args=lmbench.QEMU_ARGS) as guest:
        guest.run(lmbench.SET_UP)
        yield guest


def _compare(start: Callable[[str], AbstractContextManager[Guest]], works: Sequence[Work]) -> Json:
    costs = {}
    with start("") as guest:
        costs["nothing"] = instructions(guest, works)
        for mode in MODES:
            with Monitor(guest, mode) as monitor:
                costs[mode] = instructions(guest, works)
                check_silence(monitor)
        costs["nothing again"] = instructions(guest, works)
    with start(f"{PEER}=on") as guest:
        if "page_ext" not in guest.run("dmesg").stdout:
            raise LabError(f"{PEER} has not come on")
        costs[PEER] = instructions(guest, works)
    return costs


def measure_own_work() -> Json:
    return _compare(boot, OWN_WORK)


def measure_lmbench() -> Json:
    return _compare(_boot_for_lmbench, lmbench.TESTS)


def measure_devices() -> Json:
    return _compare(
        lambda append: operations.boot(kernel_named(BUILT_NAME), append), operations.DEVICES
    )
