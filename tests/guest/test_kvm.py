# SPDX-License-Identifier: GPL-2.0
"""A page that is freed while a VM's second-stage table still maps it."""

from contextlib import contextmanager

import pytest

from guest.virtual_machines import host_of_vms, load_kvm
from lab.monitor import Monitor
from scenarios.expectations import of_kind

pytestmark = [pytest.mark.kernels("amd64-6.1", "amd64-6.12", "amd64-7"), pytest.mark.newest]

PAGES = 4
GUEST_ADDRESS = 16 << 20
# Before 6.13, KVM marks a page dirty when it drops the entry, even if the page is free by then.
DIRTY_FREE_PAGE = "Bad page state"
SWAP = "echo 128M >/sys/block/zram0/disksize && mkswap /dev/zram0 && swapon /dev/zram0"


@pytest.fixture(scope="module")
def guest(kernel):
    with host_of_vms(kernel) as guest:
        yield guest


class Vm:
    def __init__(self, guest, way):
        self.guest = guest
        self.pid = int(guest.run(f"tiny_vm {way} >/tmp/vm 2>&1 & echo $!").stdout)
        assert self.stops(), guest.read("/tmp/vm")

    def stops(self):
        """False if it ends instead."""
        waited = self.guest.run(
            f"""until grep -qs '^State:.T' /proc/{self.pid}/status; do
                [ -e /proc/{self.pid}/fd/1 ] || exit 1
                usleep 10000
            done""",
            check=False,
        )
        return not waited.status

    def lose_pages(self):
        self.guest.run(f"kill -CONT {self.pid}")
        return self.stops()


@contextmanager
def running(guest, way):
    vm = Vm(guest, way)
    try:
        yield vm
    finally:
        guest.run(f"kill -9 {vm.pid}; while [ -e /proc/{vm.pid} ]; do usleep 10000; done")


def kvm_hooks(monitor):
    return {
        one["name"]: one["state"]
        for one in monitor.status()["hooks"]
        if one["name"] in ("spte_changed", "vm_ended")
    }


def assert_reported(monitor, vm, response):
    records = monitor.records()
    (alert,) = of_kind(records, "free-before-unmap")
    assert (alert["domain"], alert["confirmed"], alert["response"]) == ("kvm", True, response)
    assert (alert["holder"]["pid"], alert["holder"]["name"]) == (vm.pid, "tiny_vm")
    assert (int(alert["address"], 16), alert["guilty"]["module"]) == (
        GUEST_ADDRESS,
        "dmguard_revoker",
    )
    assert alert["pages"] + sum(one["pages"] for one in of_kind(records, "repeats")) == PAGES


class TestInBlockMode:
    @pytest.fixture(scope="class")
    def monitor(self, guest):
        load_kvm(guest)
        with Monitor(guest, "block") as monitor:
            yield monitor
        guest.check_console()

    def test_the_pages_are_held_until_the_vm_ends(self, guest, monitor):
        with running(guest, "silent") as vm:
            assert vm.lose_pages()
            assert_reported(monitor, vm, "blocked")
            assert monitor.status()["quarantine"]["pages"] == PAGES
        guest.wait_until(lambda: not monitor.status()["quarantine"]["pages"])

    @pytest.mark.kernels("amd64-7")
    def test_a_held_page_that_kvm_takes_from_a_dangling_pte_has_that_alert(self, guest, monitor):
        with running(guest, "stale") as vm:
            before = monitor.status()["counters"]["kvm_pages_mapped"]
            assert vm.lose_pages()
            assert monitor.status()["counters"]["kvm_pages_mapped"] - before == PAGES
            (alert,) = of_kind(monitor.records(), "free-before-unmap")
        assert (alert["domain"], alert["holder"]["pid"]) == ("cpu", vm.pid)
        guest.wait_until(lambda: not monitor.status()["quarantine"]["pages"])

    def test_a_driver_that_calls_the_notifiers_raises_nothing(self, guest, monitor):
        with running(guest, "proper") as vm:
            assert vm.lose_pages()
        assert monitor.alerts() == []

    def test_nor_does_what_a_host_does_to_a_vms_memory(self, guest, monitor):
        guest.load_modules("zram")
        guest.run(SWAP)
        before = monitor.status()["counters"]
        guest.run("tiny_vm churn small && tiny_vm churn huge", timeout=600)
        status = monitor.status()
        grown = {name: count - before[name] for name, count in status["counters"].items()}
        vmstat = dict(line.split() for line in guest.read("/proc/vmstat").decode().splitlines())
        for name in ("pswpout", "pgmigrate_success", "thp_fault_alloc"):
            assert int(vmstat[name]), name
        assert monitor.alerts() == []
        assert status["coverage"]["complete"]
        assert grown["kvm_pages_mapped"] > 8 * 4096
        assert [
            grown[name] for name in ("drift", "undecided", "suspects_cleared", "frees_refused")
        ] == [0] * 4


def test_the_hooks_come_and_go_with_kvm(guest):
    guest.expect_splat(DIRTY_FREE_PAGE)
    guest.run("rmmod kvm_amd kvm", check=False)
    with Monitor(guest, "contain") as monitor:
        assert kvm_hooks(monitor) == {}
        for _ in range(2):
            load_kvm(guest)
            assert kvm_hooks(monitor) == {"spte_changed": "live", "vm_ended": "live"}
            with running(guest, "silent") as vm:
                assert not vm.lose_pages()
                (alert,) = of_kind(monitor.records(), "free-before-unmap")
                assert (alert["domain"], alert["holders"], alert["holders_killed"]) == (
                    "kvm",
                    [vm.pid],
                    True,
                )
            guest.wait_until(lambda: not guest.run("rmmod kvm_amd kvm", check=False).status)
            assert kvm_hooks(monitor) == {}
        assert monitor.status()["coverage"]["complete"]


def test_a_vm_that_is_older_than_the_monitor_is_adopted(guest):
    guest.expect_splat(DIRTY_FREE_PAGE)
    load_kvm(guest)
    with running(guest, "silent") as vm, Monitor(guest) as monitor:
        assert monitor.status()["counters"]["kvm_pages_mapped"] >= PAGES
        assert vm.lose_pages()
        assert_reported(monitor, vm, "reported")
