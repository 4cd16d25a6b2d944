# SPDX-License-Identifier: GPL-2.0
"""Memory with holes, memory that comes later, much memory, and deeper page tables."""

import json
import re

import pytest

from lab import machines
from lab.monitor import Monitor
from scenarios.expectations import alerts_among, assert_each_is_reported, assert_silent
from scenarios.stage import boot

pytestmark = pytest.mark.kernels("amd64-6.12")

MIB = 1 << 20
PAGE = 4096
CHUNK_PAGES = 16


def assert_tables_fit_the_budget(stage, monitor):
    """By their sizes, which do not vary. The benchmark measures the memory itself."""
    ram = int(re.search(rb"MemTotal: +(\d+)", stage.guest.read("/proc/meminfo"))[1]) * 1024
    assert monitor.status()["memory"]["kernel_bytes"] <= ram * 0.0025 + 8 * MIB


def while_mapped(stage, what, mib):
    """The daemon's status while that much is mapped."""
    printed = stage.guest.run(f"large_mapping {what} {mib} 'dmguard status --json'").stdout
    return json.loads(printed.splitlines()[0])


def free_mapped_ram(stage, monitor, mib):
    """Returns the alert, after checking that it stands for every page."""
    before = monitor.status()["counters"]
    after = while_mapped(stage, "freed-ram", mib)["counters"]
    assert after["violating_pages"] - before["violating_pages"] == mib * MIB // PAGE
    assert after["table_full"] == 0
    (alert,) = alerts_among(monitor.records())
    return alert


def take_far_dimms_offline(guest):
    folder = "/sys/devices/system/memory"
    block_size = int(guest.read(f"{folder}/block_size_bytes"), 16)
    for start in machines.FAR_DIMMS:
        for address in range(start, start + machines.DIMM_MIB * MIB, block_size):
            guest.run(f"echo offline >{folder}/memory{address // block_size}/state")


@pytest.mark.long
def test_five_level_paging(kernel):
    with boot(kernel, five_level_paging=True) as stage, Monitor(stage.guest) as monitor:
        assert b" la57" in stage.guest.read("/proc/cpuinfo")
        assert_each_is_reported(stage, monitor, stage.bugs())
        assert_silent(stage, monitor, stage.bugs(), "--control")


def test_memory_beyond_holes_and_memory_that_comes_later(kernel):
    with boot(kernel, **machines.WITH_HOLES) as stage, Monitor(stage.guest) as monitor:
        assert_tables_fit_the_budget(stage, monitor)
        # The driver's pages are movable, and so come from the far memory first.
        alert = free_mapped_ram(stage, monitor, 16)
        assert int(alert["pfn"], 16) * PAGE >= machines.FAR_DIMMS[0]

        stage.guest.plug_memory(machines.WITH_HOLES["hotplug_mib"])
        assert_tables_fit_the_budget(stage, monitor)
        take_far_dimms_offline(stage.guest)
        plugged = re.search(rb"(\w+)-(\w+) : virtio0", stage.guest.read("/proc/iomem"))
        start, end = (int(bound, 16) for bound in plugged.groups())
        alert = free_mapped_ram(stage, monitor, 16)
        assert start <= int(alert["pfn"], 16) * PAGE <= end


@pytest.mark.long
class TestLargeGuest:
    @pytest.fixture(scope="class")
    def stage(self, kernel):
        with boot(kernel, **machines.LARGE) as stage:
            yield stage

    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with Monitor(stage.guest) as monitor:
            yield monitor

    def test_the_tables_fit_the_budget(self, stage, monitor):
        assert_tables_fit_the_budget(stage, monitor)

    def test_a_bar_gets_no_record(self, stage, monitor):
        before = monitor.status()
        mapped = while_mapped(stage, machines.BAR_FILE, machines.BAR_MIB)
        assert mapped["tables"] == before["tables"]
        assert mapped["counters"]["table_full"] == 0

    @pytest.mark.parametrize("mib", [400, 4096])
    def test_a_mapping_is_tracked_whole(self, stage, monitor, mib):
        chunks = mib * MIB // PAGE // CHUNK_PAGES
        assert while_mapped(stage, "ram", mib)["tables"]["chunks"] in (chunks, chunks + 1)
        assert monitor.status()["tables"]["chunks"] == 0
        assert monitor.alerts() == []
        free_mapped_ram(stage, monitor, mib)
