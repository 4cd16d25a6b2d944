# SPDX-License-Identifier: GPL-2.0
"""The built-in profiles fit Debian's drivers, and follow those that QEMU has a device for."""

import json
from collections import Counter
from contextlib import contextmanager

import pytest

from lab import REPOSITORY, Guest
from lab.monitor import Monitor
from lab.qemu import BEHIND_IOMMU
from lab.targets import TARGETS

DEVICES = [
    f"virtio-gpu-pci,xres=640,yres=480,{BEHIND_IOMMU},addr=10",
    "bochs-display,xres=640,yres=480,romfile=,addr=11",
]
VIRTIO_GPU, BOCHS = "0000:00:10.0", "0000:00:11.0"
BUFFERS = 8
BUFFER_BYTES = 256 << 10
# An interrupt that allocates or frees while one of these runs is missed, whatever the drivers do.
WITHOUT_BACKUP = {"page_alloc", "page_free"}

# Per kernel, the profiles that have something to fit, and a module that makes each apply.
# Debian builds neither powervr nor the drivers from outside the kernel's tree.
EVERYWHERE = {"virtio-gpu": "virtio_gpu", "ttm": "ttm"}
ON_ARM = EVERYWHERE | {"io-pgtable": "panfrost"}
SHIPPED = {
    "amd64-6.1": EVERYWHERE,
    "amd64-6.12": EVERYWHERE,
    "amd64-6.18": EVERYWHERE,
    "amd64-7": EVERYWHERE,
    "amd64-6.1-rt": EVERYWHERE,
    "amd64-7-rt": EVERYWHERE,
    "arm64-6.1": ON_ARM,
    "arm64-6.12": ON_ARM,
    "arm64-7": ON_ARM,
    "arm64-7-16k": ON_ARM,
}

ARM = pytest.mark.kernels(*(name for name in TARGETS if "io-pgtable" in SHIPPED[name]))
# Before, bochs cannot export a buffer. Later, it takes its buffers from shmem.
BOCHS_USES_TTM = pytest.mark.kernels("amd64-6.12", "arm64-6.12")


def source_of(name):
    return json.loads((REPOSITORY / f"profiles/{name}.json").read_text())


def profile_in(status, name):
    (profile,) = (one for one in status["profiles"] if one["name"] == name)
    return profile


def await_state(monitor, name, state):
    def has_it():
        profile = profile_in(monitor.status(), name)
        assert profile["state"] != "refused", profile["reason"]
        return profile["state"] == state

    monitor.guest.wait_until(has_it)


def totals(monitor, name):
    """The monitor's counters, and the profile's pages by event."""
    status = monitor.status()
    found = Counter(status["counters"])
    for function in profile_in(status, name)["functions"]:
        found[function["event"]] += function["pages"]
    return found


@contextmanager
def balanced(monitor, name, taken, *returned):
    """Yields a counter, which afterwards has what the block added to the totals."""
    await_state(monitor, name, "live")
    before, added = totals(monitor, name), Counter()

    def is_balanced():
        added.clear()
        added.update(totals(monitor, name) - before)
        return added[taken] == sum(added[event] for event in returned)

    yield added
    # A driver lets go of a buffer in a worker, once the device has answered.
    monitor.guest.wait_until(is_balanced)


def use_buffers(guest, address):
    """Returns how many pages they had."""
    card = guest.run(f"ls /sys/bus/pci/devices/{address}/drm | grep card").stdout.strip()
    assert guest.run(f"drm_buffers /dev/dri/{card} {BUFFERS}").stdout == f"{BUFFERS}\n"
    return BUFFERS * BUFFER_BYTES // guest.kernel.target.page_size


@pytest.fixture(scope="module")
def guest(kernel):
    # A blinking cursor would keep the device busy.
    with Guest(
        kernel,
        append="vt.global_cursor_default=0",
        devices=DEVICES,
        edu=False,
        modules=["virtio_gpu", "bochs"],
    ) as guest:
        yield guest


@pytest.mark.short
def test_profiles_fit_debians_modules(guest):
    for name, module in SHIPPED[guest.kernel.name].items():
        guest.load_modules(module)
        guest.run(f"dmguard profile check {name}")


class TestOrdinaryUse:
    @pytest.fixture(scope="class", params=[pytest.param("audit", marks=pytest.mark.short), "block"])
    def running(self, request, guest):
        with Monitor(guest, request.param) as monitor:
            yield monitor

    @pytest.fixture
    def monitor(self, running):
        """The monitor, checked after the test."""
        yield running
        records = running.records()
        alerts = [one for one in records if one["event"]["kind"] == "alert"]
        assert not alerts, json.dumps(alerts, indent=1)
        running.guest.check_console()
        # Silence only counts if the monitor was looking.
        lost = [one["dmguard"] for one in records if one["event"]["action"] == "coverage-lost"]
        assert {one["cause"] for one in lost} <= {"recursion_missed"}
        assert {one["name"] for one in running.status()["hooks"] if one["missed"]} <= WITHOUT_BACKUP

    def test_virtio_gpu(self, monitor, guest):
        with balanced(monitor, "virtio-gpu", "map", "unmap", "end") as added:
            pages = use_buffers(guest, VIRTIO_GPU)
        assert added["map"] == added["gpu_pages_mapped"] == added["gpu_pages_unmapped"] == pages

        profile = profile_in(monitor.status(), "virtio-gpu")
        assert (profile["proof"], profile["enforces"]) == ("run", True)

    @BOCHS_USES_TTM
    def test_ttm(self, monitor, guest):
        with balanced(monitor, "ttm", "alloc", "free") as added:
            pages = use_buffers(guest, BOCHS)
        assert added["alloc"] == pages

    @ARM
    def test_io_pgtable_under_an_smmu(self, monitor, guest):
        guest.run("[ ! -e /sys/module/panfrost ] || rmmod panfrost")
        await_state(monitor, "io-pgtable", "waiting")
        guest.load_modules("panfrost")
        with balanced(monitor, "io-pgtable", "map", "unmap") as added:
            pages = use_buffers(guest, VIRTIO_GPU)
        assert added["map"] == added["iommu_pages_mapped"] >= pages
        # These are virtio-gpu's: the SMMU's table is not recorded a second time.
        assert added["gpu_pages_mapped"] == pages

    def test_status_says_what_is_covered(self, monitor):
        await_state(monitor, "virtio-gpu", "live")
        (gpu,) = (one for one in monitor.status()["gpus"] if one["driver"] == "virtio_gpu")
        assert VIRTIO_GPU in gpu["path"]
        assert gpu["path"].endswith(gpu["device"])
        assert gpu["profiles"] == ["virtio-gpu"]
        assert gpu["covered"] == ["CPU mappings", "IOMMU mappings", "GPU tables"]
        assert set(source_of("virtio-gpu")["not_covered"]) <= set(gpu["not_covered"])


@pytest.mark.long
def test_virtio_gpu_records_are_of_the_buffers_own_pages(guest):
    """With the end of a buffer hidden from the monitor, every page seems freed while mapped."""
    profile = source_of("virtio-gpu")
    for function in profile["functions"]:
        if function["event"] == "end":
            function["if"] = "0"
    guest.put("/tmp/endless.json", json.dumps(profile))
    with Monitor(guest, args=["--profile", "/tmp/endless.json"]) as monitor:
        await_state(monitor, "virtio-gpu", "live")
        use_buffers(guest, VIRTIO_GPU)
        alerts = []
        guest.wait_until(lambda: alerts.extend(monitor.alerts()) or alerts)
    assert {(one["dmguard"]["kind"], one["dmguard"]["domain"]) for one in alerts} == {
        ("free-before-unmap", "gpu")
    }
