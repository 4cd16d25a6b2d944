# SPDX-License-Identifier: GPL-2.0
"""One boot: every operation with the monitor off, on, and off again."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import Guest, Kernel, programs
from lab.monitor import Monitor
from lab.qemu import EDU

EDU_ADDRESS = "0000:00:15.0"
DEVICES = (
    f"{EDU},addr=15",
    # With some latency a reader always has to sleep, however quick the host is.
    "-blockdev null-co,node-name=disk,read-zeroes=on,latency-ns=1000000",
    "nvme,drive=disk,serial=bench",
)
MODULES = ("nvme", "vgem", "vfio_iommu_type1", "vfio_pci")
RUNS = 3
SETTLE_SECONDS = 20
IDLE_SECONDS = 60


@dataclass(frozen=True)
class Operation:
    name: str
    title: str
    in_mean: bool = True
    device: str = ""


OPERATIONS = (
    Operation("page-fault", "page fault"),
    Operation("populate", "populate, per page"),
    Operation("small-mmap", "mmap+touch+munmap, 4 pages"),
    Operation("fork-exit", "fork+exit"),
    Operation("fork-exec", "fork+exec"),
    Operation("iommu-map", "IOMMU map+unmap (VFIO)", in_mean=False, device="/dev/vfio/[0-9]*"),
    Operation("raw-fault", "raw fault (vgem)", in_mean=False, device="/dev/dri/card0"),
    Operation("direct-io", "4 KiB direct read (NVMe)", in_mean=False, device="/dev/nvme0n1"),
)


@dataclass(frozen=True)
class Measurement:
    off: dict[Operation, float]
    on: dict[Operation, float]
    off_again: dict[Operation, float]
    seconds_until_live: float
    resident_kib: int
    peak_resident_kib: int
    idle_wakeups: int
    ram_kib: int
    kernel_kib: int
    reported_kernel_kib: int
    coverage_lost: list[str]
    alerts: int


def _total(text: str, field: str) -> int:
    return sum(map(int, re.findall(rf"^\s*{field}:\s+(\d+)", text, re.MULTILINE)))


# Not drop_caches, which changes the cost of fork and exec for good, by a tenth.
SHOW_MEMORY = "sleep 10; cat /proc/sys/vm/stat_refresh /proc/meminfo /proc/zoneinfo"


def ram_kib(guest: Guest) -> int:
    return _total(guest.read("/proc/meminfo").decode(), "MemTotal")


def kernel_memory_kib(guest: Guest, shown: str | None = None) -> int:
    """RAM that is neither free nor a process's or a file's, now or by what SHOW_MEMORY printed."""
    text = shown or guest.run(SHOW_MEMORY).stdout
    # MemFree leaves out the pages on per-CPU lists.
    on_cpu_lists = _total(text, "count") * guest.kernel.target.page_size // 1024
    elsewhere = _total(text, "(?:MemFree|Buffers|Cached|AnonPages)")
    return _total(text, "MemTotal") - elsewhere - on_cpu_lists


def _idle_wakeups(monitor: Monitor) -> int:
    read = f"cat /proc/{monitor.pid}/task/*/status"
    text = monitor.guest.run(f"{read}; echo ---; sleep {IDLE_SECONDS}; {read}").stdout
    before, after = (_total(part, r"\w*ctxt_switches") for part in text.split("---"))
    return after - before


def _median_of_runs(guest: Guest, operation: Operation) -> float:
    """The state of the free lists moves a whole run by a point or two, with no monitor too."""
    command = f"operations {operation.name} {operation.device}"
    return statistics.median(float(guest.run(command).stdout) for _ in range(RUNS))


def _instructions(guest: Guest, operations: Sequence[Operation]) -> dict[Operation, float]:
    guest.run(f"sleep {SETTLE_SECONDS}")
    return {operation: _median_of_runs(guest, operation) for operation in operations}


def measure(kernel: Kernel, mode: str, cpu: str, operations: Sequence[Operation]) -> Measurement:
    source = Path(__file__).with_name("operations.c")
    with Guest(
        kernel,
        icount=True,
        cpu=cpu,
        append="norandmaps transparent_hugepage=never",
        edu=False,
        devices=DEVICES,
        modules=MODULES,
        programs=[programs.build("operations", [source], kernel, static=False)],
        timeout=300,
    ) as guest:
        guest.run(
            f"""echo vfio-pci >/sys/bus/pci/devices/{EDU_ADDRESS}/driver_override
            echo {EDU_ADDRESS} >/sys/bus/pci/drivers_probe"""
        )
        off = _instructions(guest, operations)
        kernel_kib_before = kernel_memory_kib(guest)
        with Monitor(guest, mode) as monitor:
            kernel_kib = kernel_memory_kib(guest) - kernel_kib_before
            reported_kernel_kib = monitor.status()["memory"]["kernel_bytes"] // 1024
            idle_wakeups = _idle_wakeups(monitor)
            on = _instructions(guest, operations)
            daemon = guest.read(f"/proc/{monitor.pid}/status").decode()
            coverage_lost = monitor.status()["coverage"]["lost"]
            alerts = len(monitor.alerts())
        return Measurement(
            off=off,
            on=on,
            off_again=_instructions(guest, operations),
            seconds_until_live=monitor.seconds_until_live,
            resident_kib=_total(daemon, "VmRSS"),
            peak_resident_kib=_total(daemon, "VmHWM"),
            idle_wakeups=idle_wakeups,
            ram_kib=ram_kib(guest),
            kernel_kib=kernel_kib,
            reported_kernel_kib=reported_kernel_kib,
            coverage_lost=coverage_lost,
            alerts=alerts,
        )
