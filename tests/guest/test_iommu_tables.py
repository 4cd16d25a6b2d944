# SPDX-License-Identifier: GPL-2.0
"""The readers of IOMMU tables, against the kernel's own answers, and the audit's walk with them."""

import json
from dataclasses import dataclass

import pytest

from guest.auditing import audit, holding, limits
from lab import Guest, programs
from lab.qemu import EDU
from lab.targets import TARGETS
from scenarios.stage import DRIVER, boot

KPF_SLAB = 7
END = 2**64 - 1
LOW = 0x40000000
HIGH = 0x7F00_0000_0000  # beyond the 39 bits with which AMD's table begins
DISK = ["-blockdev null-co,node-name=disk,read-zeroes=on", "nvme,drive=disk,serial=disk"]
# Its segments may not cross a boundary of 64 KiB.
IDE = ["piix4-ide,id=old", "-blockdev null-co,node-name=slow", "ide-hd,bus=old.0,drive=slow"]
VFIO_DEVICE = "0000:00:15.0"

AMD64 = [name for name, target in TARGETS.items() if target.arch.name == "amd64"]
ARM64 = [name for name in TARGETS if name not in AMD64]
USUAL = ["amd64-6.12", "amd64-7"]
OTHERS = [name for name in AMD64 if name not in USUAL]


def usually(iommu):
    return pytest.param(iommu, marks=[pytest.mark.kernels(*USUAL), pytest.mark.short])


def with_all(iommu, kernels):
    marks = [pytest.mark.kernels(*kernels), pytest.mark.long, pytest.mark.everywhere]
    return pytest.param(iommu, marks=marks)


IOMMUS = [
    usually("vtd"),
    usually("amd"),
    with_all("vtd", OTHERS),
    with_all("amd", OTHERS),
    with_all("vtd-first-stage", AMD64),
    with_all("virtio", USUAL),  # Debian's 6.1 has no driver for it
    with_all("smmu", ARM64),
]


@dataclass(frozen=True)
class Machine:
    guest: Guest
    iommu: str
    page: int

    def ask(self, *lines):
        """The answers to all but the changes. Each call has a new domain."""
        printed = self.guest.run("read_tables", stdin="\n".join([*lines, ""]).encode()).stdout
        return [json.loads(line) for line in printed.splitlines() if line != "{}"]

    def bound_to(self, driver):
        return self.guest.run(f"cd /sys/bus/pci/drivers/{driver} && echo 0000:*").stdout.strip()


@pytest.fixture(scope="module", params=IOMMUS)
def machine(request, kernel):
    has_ide = kernel.name in AMD64
    with boot(
        kernel,
        iommu=request.param,
        devices=DISK + IDE * has_ide,
        modules=["nvme", *["ata_piix", "sd_mod"] * has_ide],
        programs=[programs.make("unit/read_tables", kernel)],
    ) as stage:
        yield Machine(stage.guest, request.param, kernel.target.page_size)


def test_entries_and_holes_are_the_kernels(machine):
    page, large = machine.page, machine.page // 8
    mappings = {LOW + 3 * page: 1, LOW + 8 * page: 8, LOW + 2 * large * page: large, HIGH: 1}
    if page == 4096:
        mappings[2 * LOW] = 2 * large
    mapped = {iova + n * page for iova, pages in mappings.items() for n in range(pages)}
    edges = [(iova, iova + pages * page) for iova, pages in mappings.items()]
    # In this order most reads find their leaf table remembered, and some a wrong one.
    iovas = [at for a, b in edges for at in (a - 1, a, (a + b) // 2, b - 1, b)]
    iovas += [0, LOW + 3 * page]
    maps = [f"map {iova} {pages}" for iova, pages in mappings.items()]

    opened, *reads, walked = machine.ask(*maps, "open", *(f"read {at}" for at in iovas), "walk")
    assert opened["has_table"]
    for iova, read in zip(iovas, reads, strict=True):
        assert read["start"] <= iova <= read["last"], hex(iova)
        if iova & -page in mapped:
            assert (read["is"], read["pfn"]) == ("entry", read["kernel"]), hex(iova)
        else:
            assert (read["is"], read["kernel"]) == ("hole", 0), hex(iova)
            assert not any(read["start"] <= at <= read["last"] for at in mapped), hex(iova)
    assert {at for start, last in walked for at in range(start, last, page)} == mapped

    sizes = {start: (last + 1 - start) // page for start, last in walked}
    if machine.iommu == "virtio":
        assert set(sizes.values()) == {1}
    elif machine.iommu == "amd":
        assert sizes == mappings
    else:
        assert sizes[LOW + 2 * large * page] == large


def test_an_iova_out_of_range_is_a_hole_and_no_alias(machine):
    aliases = [LOW | 1 << bit for bit in (39, 48, 57, 63)] + [LOW | END << 48 & END, END]
    _, *reads = machine.ask(f"map {LOW} 1", "open", *(f"read {at}" for at in aliases))
    for iova, read in zip(aliases, reads, strict=True):
        assert read["is"] == "hole", hex(iova)
        assert LOW < read["start"] <= iova <= read["last"], hex(iova)
    assert reads[-1]["last"] == END


def test_a_table_is_followed_as_it_grows_and_empties(machine):
    highest = 0xFFFF_8000_0000_0000
    has_upper_half = machine.iommu == "vtd-first-stage" and machine.guest.kernel.name == "amd64-7"
    iovas = [LOW, HIGH]
    iovas += [1 << 56, highest] if machine.iommu == "amd" else [highest] * has_upper_half
    growth = [step for iova in iovas for step in (f"map {iova} 1", "open", "walk")]
    reads = [f"read {iova}" for iova in iovas]
    answers = machine.ask(*growth, *reads, *(f"unmap {iova} 1" for iova in iovas), "open", "walk")

    count = len(iovas)
    opened, walks = answers[: 2 * count : 2], answers[1 : 2 * count : 2]
    for mapped, walk in enumerate(walks, 1):
        assert [start for start, _ in walk] == iovas[:mapped]
    for read in answers[2 * count : 3 * count]:
        assert (read["is"], read["pfn"]) == ("entry", read["kernel"])
    assert answers[-1] == []
    if machine.iommu == "amd":
        assert [one["levels"] for one in opened] == [3, 4, 5, 6]


def test_an_entry_is_never_missed_while_the_table_changes(machine):
    _, raced = machine.ask(f"map {LOW} 1", "open", f"race {LOW} 200")
    assert raced["wrong"] == 0
    assert raced["right"] > 10 * raced["in_flux"]


def test_groups_are_found_and_a_narrow_boundary_is_noticed(machine):
    def group_of(driver):
        return f"group /sys/bus/pci/devices/{machine.bound_to(driver)}/iommu_group"

    strangers = ["/sys/kernel/iommu_groups", "/sys/kernel/mm", "/proc/version", "/tmp"]
    edu, *others = machine.ask(group_of(DRIVER), *(f"group {path}" for path in strangers))
    assert edu == {"is_group": True, "pads": False}
    assert not any(one["is_group"] for one in others)
    if machine.guest.kernel.name in AMD64:
        assert machine.ask(group_of("ata_piix")) == [{"is_group": True, "pads": True}]


def is_slab(guest, pfn):
    flags = guest.run(f"dd if=/proc/kpageflags bs=8 skip={int(pfn, 16)} count=1").stdout_bytes
    return int.from_bytes(flags, "little") >> KPF_SLAB & 1


def test_the_audit_names_a_dangling_dma_mapping(machine):
    guest, edu = machine.guest, machine.bound_to(DRIVER)
    dangling = "dma compound 8", "dma-sg pages 32"
    with holding(guest, dangling[0], "dma compound 2 kept", dangling[1]) as (first, _, second):
        report = audit(guest, status=1)
        freed = {*first["pfns"], *second["pfns"]}
        # Any lookup of a file may take such a page for a slab, to which DMA is no fault.
        still_free = {pfn for pfn in freed if not is_slab(guest, pfn)}
    assert still_free <= {pfn for one in report["findings"] for pfn in one["pfns"]} <= freed
    iovas = {int(one["address"], 16) // machine.page for one in report["findings"]}
    starts = [int(holder["address"], 16) // machine.page for holder in (first, second)]
    assert iovas <= {start + page for start in starts for page in range(32)}
    for one in report["findings"]:
        assert (one["domain"], one["page_state"]) == ("iommu", "free")
        assert (one["device"], one["driver"], one["module"]) == (edu, DRIVER, DRIVER)
        assert [device["name"] for device in one["devices"]] == [edu]

    with holding(guest, "dma-sg pages 32"):
        shown = guest.run("dmguard audit", check=False)
    assert shown.status == 1
    for text in (f"Device {edu} maps free memory", f"driver     {DRIVER}", "from pfn 0x"):
        assert text in shown.stdout


def test_the_audit_passes_correct_dma_and_busy_disks(machine):
    guest = machine.guest
    disks = ["nvme0n1", *["sda"] * (guest.kernel.name in AMD64)]

    def reads_of_disks():
        return [int(guest.read(f"/sys/block/{disk}/stat").split()[0]) for disk in disks]

    guest.run("touch /tmp/busy")
    for disk in disks:
        guest.run(
            f"""until [ -e /dev/{disk} ]; do usleep 20000; done
            for flags in 'bs=4k count=500 iflag=direct' 'bs=1M count=4'; do
                (while [ -e /tmp/busy ]; do
                    dd if=/dev/{disk} of=/dev/null $flags || touch /tmp/failed
                done) >/dev/null 2>&1 &
            done"""
        )
    try:
        with holding(guest, "dma non-compound 8 kept", "dma-sg pinned 4 kept"):
            before = reads_of_disks()
            report = audit(guest, status=0)
            assert all(now > then for now, then in zip(reads_of_disks(), before, strict=True))
    finally:
        guest.run("rm /tmp/busy; while pidof dd >/dev/null; do usleep 20000; done")
    guest.run("[ ! -e /tmp/failed ]")
    assert report["examined"]["iommu_domains"] >= 2
    assert report["examined"]["iommu_pages"] >= 12
    assert "unreadable_domains" not in limits(report)


# On a busy host, this loop of VFIO alone can hang a guest with 7.x.
@pytest.mark.long
@pytest.mark.kernels("amd64-6.1", "amd64-6.12")
def test_the_audit_passes_vfio_domains_that_come_and_go(kernel):
    device = f"/sys/bus/pci/devices/{VFIO_DEVICE}"
    modules = ["vfio_iommu_type1", "vfio_pci"]
    with Guest(kernel, edu=False, devices=[f"{EDU},addr=15"], modules=modules) as guest:
        guest.run(
            f"""echo vfio-pci >{device}/driver_override
            echo {VFIO_DEVICE} >/sys/bus/pci/drivers_probe"""
        )
        idle = audit(guest, status=0)["examined"]
        guest.run(
            f"""group=/dev/vfio/$(basename $(readlink {device}/iommu_group))
            exec >/dev/null 2>&1
            (while vfio_edu $group {VFIO_DEVICE}; do :; done; touch /tmp/failed) &"""
        )
        busy = [audit(guest, status=0)["examined"] for _ in range(30)]
        guest.run("[ ! -e /tmp/failed ]")
    assert max(one["iommu_domains"] for one in busy) == idle["iommu_domains"] + 1
    assert max(one["iommu_pages"] for one in busy) > idle["iommu_pages"]


@pytest.mark.long
@pytest.mark.kernels("amd64-6.12")
def test_the_audit_lists_a_table_that_it_cannot_read(kernel):
    with Guest(kernel, iommu="virtio") as guest:
        guest.run("touch /tmp/empty && mount --bind /tmp/empty /sys/kernel/btf/virtio_iommu")
        report = audit(guest, status=0)
    (limit,) = [one for one in report["not_examined"] if one["cause"] == "unreadable_domains"]
    assert "those of 0000:00:" in limit["message"]
    assert report["examined"]["iommu_domains"] == 0
