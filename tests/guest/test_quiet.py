# SPDX-License-Identifier: GPL-2.0
"""Correct drivers and the kernel's own memory management raise no alert.

Each test proves that its workload did its work. The fixtures then fail it on
any alert; nothing is killed or refused without one.
"""

import json
import re

import pytest

from guest import real_work
from guest.real_work import (
    MEMORY_MIB,
    MIB,
    NVME,
    VIRTIO_BLK,
    VIRTIO_GPU,
    bind,
    card_of,
    disk_of,
    dma_of,
    pages,
    rebind,
    tracking,
    unbind,
    vmstat,
    write_and_read_back,
)
from lab.monitor import Monitor

# How many operations each stressor does: counts and not seconds, so that a slow host does the same.
STRESSORS = {
    "mapping": {"mmap": 1, "msync": 50, "mmapmany": 2000, "mprotect": 4000, "mremap": 15,
                "munmap": 4000, "remap": 1, "pagemove": 2},
    "faulting": {"brk": 5000, "fault": 300, "malloc": 6000, "mlock": 1000, "mmaphuge": 40,
                 "vm": 1500, "vm-splice": 8000},
    "sharing": {"aiol": 400, "fork": 40, "io-uring": 400, "memfd": 2, "mmapfork": 1, "rmap": 300,
                "shm": 4, "shm-sysv": 20, "userfaultfd": 50},
}  # fmt: skip

# Each mode once; --all runs the rest.
DEFAULT_SETUPS = [("audit", "full"), ("contain", "voluntary"), ("block", "full")]
SETUPS = [
    pytest.param(
        (mode, preempt),
        id=f"{mode}-{preempt}",
        marks=() if (mode, preempt) in DEFAULT_SETUPS else pytest.mark.long,
    )
    for mode in ("audit", "contain", "block")
    for preempt in ("voluntary", "full")
]


@pytest.fixture(scope="module", params=SETUPS)
def monitor(request, kernel):
    mode, preempt = request.param
    with real_work.boot(kernel, preempt) as guest, Monitor(guest, mode) as running:
        yield running


@pytest.fixture
def guest(monitor):
    """The guest, checked after the test."""
    before = monitor.status()["counters"]
    yield monitor.guest
    alerts = monitor.alerts()
    assert not alerts, json.dumps(alerts, indent=1)
    monitor.guest.check_console()
    # Silence only counts if the monitor was looking.
    after = monitor.status()["counters"]
    for counter in ("table_full", "ring_full"):
        assert after[counter] == before[counter], counter


@pytest.mark.parametrize(("driver", "address"), [("nvme", NVME), ("virtio_blk", VIRTIO_BLK)])
def test_disk(monitor, guest, driver, address):
    real_work.use_and_rebind_disk(monitor, driver, address)


def test_disk_in_an_identity_domain(monitor, guest):
    domain_type = f"/sys/bus/pci/devices/{NVME}/iommu_group/type"
    translated = guest.read(domain_type).decode().strip()

    def use_disk_in(domain):
        disk_of(guest, NVME)
        unbind(guest, NVME)
        guest.run(f"echo {domain} >{domain_type}")
        bind(guest, NVME)
        write_and_read_back(guest, disk_of(guest, NVME))
        assert guest.read(domain_type).decode().strip() == domain

    use_disk_in("identity")
    with dma_of(monitor, 8 * MIB):
        use_disk_in(translated)


def test_network(monitor, guest):
    real_work.use_and_rebind_network(monitor)


def test_virtio_gpu(monitor, guest):
    guest.load_modules("virtio_gpu")
    # With no monitor too, an unbind now and then warns of a buffer that is left over.
    guest.expect_splat(r"WARNING: .* drm_mm_takedown")
    for _ in range(2):
        card = card_of(guest, f"/sys/bus/pci/devices/{VIRTIO_GPU}")
        with tracking(monitor, cpu_pages_mapped=pages(guest, MIB), iommu_pages_mapped=1):
            assert guest.run(f"drm_buffers {card} 8").stdout == "8\n"
        guest.run("head -c 500000 /tmp/sample >/dev/fb0")
        rebind(guest, VIRTIO_GPU)


def test_vgem(monitor, guest):
    for _ in range(2):
        guest.load_modules("vgem")
        card = card_of(guest, "/sys/devices/*/vgem")
        with tracking(monitor, cpu_pages_mapped=pages(guest, MIB)):
            assert guest.run(f"drm_buffers {card} 8").stdout == "8\n"
        guest.run("rmmod vgem")


def test_vfio_container_closed_with_mappings_in_it(monitor, guest):
    real_work.close_vfio_container(monitor)


def test_swap(monitor, guest):
    real_work.swap(monitor)


def test_compaction(guest):
    real_work.compact(guest)


def test_thp(guest):
    real_work.split_and_collapse_huge_pages(guest)


def test_hugetlb(guest):
    with vmstat(guest, htlb_buddy_alloc_success=2):
        guest.run("mm_churn hugetlb")


def test_time_namespaces(monitor, guest):
    with tracking(monitor, cpu_pages_mapped=80 if guest.kernel.target.maps_vvar_raw else 0):
        guest.run("mm_churn time-namespaces")


def test_balloon(guest):
    guest.load_modules("virtio_balloon")
    inflated = pages(guest, 32 * MIB)
    for size_mib, counter in (MEMORY_MIB - 32, "balloon_inflate"), (MEMORY_MIB, "balloon_deflate"):
        with vmstat(guest, **{counter: inflated}):
            guest.qmp("balloon", value=size_mib * MIB)
            guest.wait_until(lambda mib=size_mib: guest.qmp("query-balloon")["actual"] == mib * MIB)


def test_memory_hotplug(guest):
    real_work.plug_and_unplug_memory(guest)


@pytest.mark.parametrize("scale", [1, pytest.param(10, marks=pytest.mark.long)])
@pytest.mark.parametrize("group", STRESSORS)
def test_stress_ng(guest, group, scale):
    wanted = {name: count * scale for name, count in STRESSORS[group].items()}
    options = []
    for name, count in wanted.items():
        options.append(f"--{name} 1 --{name}-ops {count}")
        # A size counts only when it directly follows its stressor.
        if name in ("mmap", "mremap", "msync", "vm", "shm", "memfd"):
            options.append(f"--{name}-bytes 8M")
    command = f"cd /tmp && stress-ng {' '.join(options)} --metrics-brief 2>&1"
    output = guest.run(command, timeout=guest.timeout * scale).stdout
    done = dict(re.findall(r"\] (\S+) +(\d+) +\d+\.\d+ ", output))
    assert [name for name in wanted if int(done.get(name, 0)) < wanted[name]] == [], output
