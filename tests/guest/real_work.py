# SPDX-License-Identifier: GPL-2.0
"""A guest with the kernel's own drivers, and work for it that proves that it happened."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from lab import Guest, Kernel
from lab.monitor import Monitor
from lab.qemu import BEHIND_IOMMU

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


@contextmanager
def boot(kernel: Kernel, preempt: str, timeout: float = 120) -> Iterator[Guest]:
    with Guest(
        kernel,
        memory_mib=MEMORY_MIB,
        hotplug_mib=1024,
        append=f"preempt={preempt} net.ifnames=0",
        devices=DEVICES,
        edu=False,
        disks={"nvme.img": 128, "virtio.img": 16},
        modules=["nvme"],  # its queues are mapped before the monitor starts
        programs=["stress-ng"],
        timeout=timeout,
    ) as guest:
        guest.run("head -c 2097152 /dev/urandom >/tmp/sample")
        yield guest


@contextmanager
def rising(read: Callable[[], Mapping[str, int]], **least: int) -> Iterator[None]:
    """The block must raise each of these counters by at least so much."""
    before = read()
    yield
    after = read()
    for name, amount in least.items():
        assert after[name] - before[name] >= amount, name


def tracking(monitor: Monitor, **least: int) -> AbstractContextManager[None]:
    return rising(lambda: dict(monitor.status()["counters"]), **least)


def vmstat(guest: Guest, **least: int) -> AbstractContextManager[None]:
    def read() -> dict[str, int]:
        lines = guest.read("/proc/vmstat").decode().splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

    return rising(read, **least)


def pages(guest: Guest, size: int) -> int:
    return size // guest.kernel.target.page_size


def dma_of(monitor: Monitor, size: int) -> AbstractContextManager[None]:
    count = pages(monitor.guest, size)
    return tracking(monitor, iommu_pages_mapped=count, iommu_pages_unmapped=count)


def wait_for(guest: Guest, path: str) -> None:
    guest.run(f"until [ -e {path} ]; do usleep 20000; done")


def unbind(guest: Guest, address: str) -> None:
    guest.run(f"echo {address} >/sys/bus/pci/devices/{address}/driver/unbind")


def bind(guest: Guest, address: str) -> None:
    guest.run(f"echo {address} >/sys/bus/pci/drivers_probe")


def rebind(guest: Guest, address: str) -> None:
    unbind(guest, address)
    bind(guest, address)
    guest.run(f"test -e /sys/bus/pci/devices/{address}/driver")


def disk_of(guest: Guest, address: str) -> str:
    """The name can change when the driver is bound again."""
    find = f"ls -l /sys/block | grep -F {address} | grep -oE '(nvme[0-9]+n1|vd.)$'"
    node = "/dev/" + guest.run(f"until {find}; do usleep 20000; done").stdout.strip()
    wait_for(guest, node)
    return node


def write_and_read_back(guest: Guest, disk: str) -> None:
    guest.run(
        f"""set -e
        dd if=/dev/zero of={disk} bs=1M count=2 conv=fsync
        dd if=/tmp/sample of={disk} bs=64k oflag=direct
        dd if={disk} bs=16k count=128 iflag=direct | cmp - /tmp/sample
        dd if={disk} bs=1M count=2 | cmp - /tmp/sample"""
    )


def card_of(guest: Guest, device: str) -> str:
    return "/dev/dri/" + guest.run(f"ls {device}/drm | grep card").stdout.strip()


def use_and_rebind_disk(monitor: Monitor, driver: str, address: str) -> None:
    guest = monitor.guest
    guest.load_modules(driver)
    for _ in range(2):
        with dma_of(monitor, 8 * MIB):
            write_and_read_back(guest, disk_of(guest, address))
        rebind(guest, address)


def use_and_rebind_network(monitor: Monitor) -> None:
    guest = monitor.guest
    guest.load_modules("e1000e")
    # A namespace for one card makes the traffic cross the wire and not the loopback.
    transfer = f"""set -e
        near=$(ls /sys/bus/pci/devices/{NEAR_NIC}/net)
        far=$(ls /sys/bus/pci/devices/{FAR_NIC}/net)
        unshare -n httpd -f -p 80 -h /tmp &
        server=$!
        trap 'kill $server' EXIT
        until grep -q ':0050 [0:]* 0A' /proc/$server/net/tcp*; do usleep 20000; done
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


def close_vfio_container(monitor: Monitor) -> None:
    guest = monitor.guest
    guest.load_modules("vfio_iommu_type1", "vfio_pci")
    device = f"/sys/bus/pci/devices/{EDU}"
    guest.run(f"echo vfio-pci >{device}/driver_override")
    bind(guest, EDU)
    with tracking(monitor, iommu_pages_mapped=pages(guest, 8 * MIB)):
        copied = guest.run(f"vfio_edu /dev/vfio/$(basename $(readlink {device}/iommu_group)) {EDU}")
    assert copied.stdout == "copied by the device\n"
    unbind(guest, EDU)


def swap(monitor: Monitor) -> None:
    guest = monitor.guest
    disk = disk_of(guest, NVME)
    guest.run(f"mkswap {disk} && swapon {disk}")
    swapped = pages(guest, 4 * MIB)
    with vmstat(guest, pswpout=swapped, pswpin=swapped), dma_of(monitor, 8 * MIB):
        guest.run(
            """set -e
            echo +memory >/sys/fs/cgroup/cgroup.subtree_control
            mkdir -p /sys/fs/cgroup/tight
            echo 8M >/sys/fs/cgroup/tight/memory.high
            echo $$ >/sys/fs/cgroup/tight/cgroup.procs
            mm_churn swap"""
        )
    guest.run(f"swapoff {disk}")


def compact(guest: Guest) -> None:
    """Whether a round finds anything to move depends on where its memory happens to lie."""
    moved = "$(grep pgmigrate_success /proc/vmstat)"
    with vmstat(guest, compact_isolated=1, pgmigrate_success=1):
        guest.run(
            f'set -e; was={moved}; while [ "{moved}" = "$was" ]; do mm_churn compaction; done'
        )


def split_and_collapse_huge_pages(guest: Guest) -> None:
    with vmstat(guest, thp_fault_alloc=1, thp_split_page=1, thp_collapse_alloc=1):
        guest.run("mm_churn thp")


def plug_and_unplug_memory(guest: Guest) -> None:
    guest.plug_memory(512)
    guest.run("for copy in 1 2 3 4; do cp /tmp/sample /tmp/copy$copy; done")
    # The copies went to the new memory, and have to leave it.
    with vmstat(guest, pgmigrate_success=pages(guest, 4 * MIB)):
        guest.plug_memory(0)
    guest.run("cmp /tmp/sample /tmp/copy4 && rm /tmp/copy?")
