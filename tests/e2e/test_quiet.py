# SPDX-License-Identifier: GPL-2.0
"""Correct drivers and the kernel's own memory management raise no alert.

Each test proves that its workload did its work. The fixtures then fail it on
any alert; nothing is killed or refused without one.
"""

import json
import re
from contextlib import contextmanager

import pytest

from lab import Guest
from lab.monitor import Monitor

BEHIND_IOMMU = "disable-legacy=on,iommu_platform=on"
DEVICES = [
    "-blockdev file,node-name=nvme,filename=nvme.img",
    "-blockdev file,node-name=virtio,filename=virtio.img",
    "nvme,drive=nvme,serial=quiet,addr=10",
    f"virtio-blk-pci,drive=virtio,{BEHIND_IOMMU},addr=11",
    f"virtio-gpu-pci,xres=640,yres=480,{BEHIND_IOMMU},addr=12",
    "-netdev hubport,id=near,hubid=0",
    "-netdev hubport,id=far,hubid=0",
    "e1000e,netdev=near,romfile=,addr=13",
    "e1000e,netdev=far,romfile=,addr=14",
    "edu,dma_mask=0xffffffffffffffff,addr=15",
    "virtio-balloon-pci,addr=16",
]
NVME, VIRTIO_BLK, VIRTIO_GPU, NEAR_NIC, FAR_NIC, EDU = (f"0000:00:{n}.0" for n in range(10, 16))
MEMORY_MIB = 1024
MIB = 1 << 20

# How many operations each stressor does: counts and not seconds, so that a slow host does the same.
STRESSORS = {
    "mapping": {"mmap": 1, "msync": 50, "mmapmany": 2000, "mprotect": 4000, "mremap": 15,
                "munmap": 4000, "remap": 1, "pagemove": 2},
    "faulting": {"brk": 5000, "fault": 300, "malloc": 6000, "mlock": 1000, "mmaphuge": 40,
                 "vm": 1500, "vm-splice": 8000},
    "sharing": {"aiol": 400, "fork": 40, "io-uring": 400, "memfd": 2, "mmapfork": 1, "rmap": 300,
                "shm": 4, "shm-sysv": 20, "userfaultfd": 50},
}  # fmt: skip

# Contain has every hook and alert of audit, so these two stand for all; --all runs the rest.
DEFAULT_SETUPS = [("contain", "voluntary"), ("block", "full")]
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
    guest = Guest(
        kernel,
        memory_mib=MEMORY_MIB,
        hotplug_mib=1024,
        append=f"preempt={preempt} net.ifnames=0",
        devices=DEVICES,
        edu=False,
        disks={"nvme.img": 128, "virtio.img": 16},
        modules=["nvme"],  # its queues are mapped before the monitor starts
        programs=["stress-ng"],
    )
    with guest, Monitor(guest, mode) as running:
        guest.run("head -c 2097152 /dev/urandom >/tmp/sample")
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


@contextmanager
def rising(read, **least):
    """The block must raise each of these counters by at least so much."""
    before = read()
    yield
    after = read()
    for name, amount in least.items():
        assert after[name] - before[name] >= amount, name


def tracking(monitor, **least):
    return rising(lambda: monitor.status()["counters"], **least)


def vmstat(guest, **least):
    def read():
        lines = guest.read("/proc/vmstat").decode().splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

    return rising(read, **least)


def pages(guest, size):
    return size // guest.kernel.target.page_size


def dma_of(monitor, size):
    count = pages(monitor.guest, size)
    return tracking(monitor, iommu_pages_mapped=count, iommu_pages_unmapped=count)


def wait_for(guest, path):
    guest.run(f"until [ -e {path} ]; do usleep 20000; done")


def unbind(guest, address):
    guest.run(f"echo {address} >/sys/bus/pci/devices/{address}/driver/unbind")


def bind(guest, address):
    guest.run(f"echo {address} >/sys/bus/pci/drivers_probe")


def rebind(guest, address):
    unbind(guest, address)
    bind(guest, address)
    guest.run(f"test -e /sys/bus/pci/devices/{address}/driver")


def disk_of(guest, address):
    """The name can change when the driver is bound again."""
    find = f"ls -l /sys/block | grep -F {address} | grep -oE '(nvme[0-9]+n1|vd.)$'"
    node = "/dev/" + guest.run(f"until {find}; do usleep 20000; done").stdout.strip()
    wait_for(guest, node)
    return node


def write_and_read_back(guest, disk):
    guest.run(
        f"""set -e
        dd if=/dev/zero of={disk} bs=1M count=2 conv=fsync
        dd if=/tmp/sample of={disk} bs=64k oflag=direct
        dd if={disk} bs=16k count=128 iflag=direct | cmp - /tmp/sample
        dd if={disk} bs=1M count=2 | cmp - /tmp/sample"""
    )


@pytest.mark.parametrize(("driver", "address"), [("nvme", NVME), ("virtio_blk", VIRTIO_BLK)])
def test_disk(monitor, guest, driver, address):
    guest.load_modules(driver)
    for _ in range(2):
        with dma_of(monitor, 8 * MIB):
            write_and_read_back(guest, disk_of(guest, address))
        rebind(guest, address)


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
    guest.load_modules("e1000e")
    # A namespace for one card makes the traffic cross the wire and not the loopback.
    transfer = f"""set -e
        near=$(ls /sys/bus/pci/devices/{NEAR_NIC}/net)
        far=$(ls /sys/bus/pci/devices/{FAR_NIC}/net)
        unshare -n httpd -f -p 80 -h /tmp &
        server=$!
        trap 'kill $server' EXIT
        until grep -q ':0050 ' /proc/$server/net/tcp /proc/$server/net/tcp6; do usleep 20000; done
        ip link set $far netns $server
        nsenter -t $server -n sh -c "ip addr add 192.0.2.2/24 dev $far && ip link set $far up"
        ip addr add 192.0.2.1/24 dev $near
        ip link set $near up
        until ping -c 1 -W 1 192.0.2.2; do :; done
        wget -O - http://192.0.2.2/sample | cmp - /tmp/sample"""
    with dma_of(monitor, 2 * MIB):
        guest.run(transfer)
    # The receive rings are full of mapped buffers at this point.
    with tracking(monitor, iommu_pages_unmapped=100):
        rebind(guest, NEAR_NIC)
        rebind(guest, FAR_NIC)


def card_of(guest, device):
    return "/dev/dri/" + guest.run(f"ls {device}/drm | grep card").stdout.strip()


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
    guest.load_modules("vfio_iommu_type1", "vfio_pci")
    device = f"/sys/bus/pci/devices/{EDU}"
    guest.run(f"echo vfio-pci >{device}/driver_override")
    bind(guest, EDU)
    with tracking(monitor, iommu_pages_mapped=pages(guest, 8 * MIB)):
        copied = guest.run(f"vfio_edu /dev/vfio/$(basename $(readlink {device}/iommu_group)) {EDU}")
    assert copied.stdout == "copied by the device\n"
    unbind(guest, EDU)


def test_swap(monitor, guest):
    disk = disk_of(guest, NVME)
    guest.run(f"mkswap {disk} && swapon {disk}")
    swapped = pages(guest, 4 * MIB)
    with vmstat(guest, pswpout=swapped, pswpin=swapped), dma_of(monitor, 8 * MIB):
        guest.run(
            """set -e
            echo +memory >/sys/fs/cgroup/cgroup.subtree_control
            mkdir /sys/fs/cgroup/tight
            echo 8M >/sys/fs/cgroup/tight/memory.high
            echo $$ >/sys/fs/cgroup/tight/cgroup.procs
            mm_churn swap"""
        )
    guest.run(f"swapoff {disk}")


def test_compaction(guest):
    """Whether a round finds anything to move depends on where its memory happens to lie."""
    moved = "$(grep pgmigrate_success /proc/vmstat)"
    with vmstat(guest, compact_isolated=1, pgmigrate_success=1):
        guest.run(
            f'set -e; was={moved}; while [ "{moved}" = "$was" ]; do mm_churn compaction; done'
        )


@pytest.mark.parametrize(
    ("workload", "counters"),
    [
        ("thp", {"thp_fault_alloc": 1, "thp_split_page": 1, "thp_collapse_alloc": 1}),
        ("hugetlb", {"htlb_buddy_alloc_success": 2}),
    ],
    ids=["thp", "hugetlb"],
)
def test_memory_management(guest, workload, counters):
    with vmstat(guest, **counters):
        guest.run(f"mm_churn {workload}")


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
    guest.plug_memory(512)
    guest.run("for copy in 1 2 3 4; do cp /tmp/sample /tmp/copy$copy; done")
    # The copies went to the new memory, and have to leave it.
    with vmstat(guest, pgmigrate_success=pages(guest, 4 * MIB)):
        guest.plug_memory(0)
    guest.run("cmp /tmp/sample /tmp/copy4 && rm /tmp/copy?")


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
