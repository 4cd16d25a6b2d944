# SPDX-License-Identifier: GPL-2.0
"""The virtual machine: its hardware, and the QEMU process."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import accelerator, tools
from lab.host import LabError
from lab.kernel import Kernel
from lab.targets import HOST

# Debian 12's own QEMU 7.2 can go on running stale code on one CPU after another has
# patched it. Every attach patches the kernel, and such a guest dies of a stray int3.
QEMU_RELEASE = "trixie"


@dataclass(frozen=True)
class Board:
    package: str
    emulator: str
    machine: str
    cpu: str
    iommus: Mapping[str, tuple[str, ...]]  # the usual one comes first
    kernel_arguments: str


BOARDS = {
    "amd64": Board(
        package="qemu-system-x86",
        emulator="qemu-system-x86_64",
        machine="q35",
        cpu="qemu64,+pdpe1gb,+rdrand",
        iommus={
            "vtd": ("-device", "intel-iommu,aw-bits=48"),
            "vtd-first-stage": ("-device", "intel-iommu,aw-bits=48,x-scalable-mode=on,x-flts=on"),
            # QEMU's lacks a feature without which Linux does not use AMD's v2 tables.
            "amd": ("-device", "amd-iommu,pt=off,intremap=off"),
            "virtio": ("-device", "virtio-iommu-pci,aw-bits=48"),
        },
        # A busy host can fail the kernel's check of its timer.
        kernel_arguments="console=ttyS0 intel_iommu=on no_timer_check",
    ),
    "arm64": Board(
        package="qemu-system-arm",
        emulator="qemu-system-aarch64",
        machine="virt,gic-version=3",
        cpu="neoverse-n1",  # has 16 KiB pages, and no pointer authentication to emulate
        iommus={"smmu": ("-machine", "iommu=smmuv3")},
        kernel_arguments="console=ttyAMA0",
    ),
}

# Only movable memory is sure to be unplugged again.
KERNEL_ARGUMENTS = "loglevel=5 panic=-1 memhp_default_state=online_movable"
HOTPLUG_DEVICE = "hotplug"
DIMM_SLOTS = 4
EDU = "edu,dma_mask=0xffffffffffffffff"
# For virtio devices. An entry of a split ring can lie across two pages, and QEMU then
# writes its second half to the next physical page, whoever owns that.
BEHIND_IOMMU = "disable-legacy=on,iommu_platform=on,packed=on"


def _emulator(board: Board) -> list[str]:
    usr = tools.unpack(board.package, QEMU_RELEASE, [board.package]) / "usr"
    return [
        *("env", f"QEMU_MODULE_DIR={usr}/lib/{HOST.triplet}/qemu", f"{usr}/bin/{board.emulator}"),
        *("-L", f"{usr}/share/qemu", "-L", f"{usr}/share/seabios"),
    ]


@dataclass(frozen=True)
class Machine:
    kernel: Kernel
    cpus: int
    memory_mib: int
    append: str
    devices: Sequence[str]
    icount: bool
    cpu: str | None
    five_level_paging: bool
    hotplug_mib: int
    dimm_room_mib: int
    iommu: bool | str
    edu: bool
    qemu_args: Sequence[str]

    def _cpu(self, board: Board) -> str:
        if self.five_level_paging and self.kernel.arch.name != "amd64":
            raise LabError("5-level paging needs an amd64 kernel")
        return (self.cpu or board.cpu) + (",+la57" if self.five_level_paging else "")

    def _iommu(self, board: Board) -> tuple[str, ...]:
        name = self.iommu if isinstance(self.iommu, str) else next(iter(board.iommus))
        if name not in board.iommus:
            raise LabError(f"{self.kernel.name} has no {name}, only {', '.join(board.iommus)}")
        return board.iommus[name]

    def _accelerators(self) -> list[str]:
        """Only emulation can count instructions, and be a CPU that the host is not."""
        must_emulate = self.icount or self.cpu or self.five_level_paging
        if must_emulate or not accelerator.has_kvm(self.kernel.arch):
            return ["-accel", "tcg"]
        # VFIO needs interrupt remapping, which needs a split irqchip. TCG is the fallback.
        return ["-accel", "kvm,kernel-irqchip=split", "-accel", "tcg"]

    def _memory(self) -> list[str]:
        if not self.hotplug_mib:
            return ["-m", f"{self.memory_mib}M"]
        most = self.memory_mib + self.hotplug_mib + self.dimm_room_mib
        slots = DIMM_SLOTS if self.dimm_room_mib else 0
        return [
            *("-m", f"{self.memory_mib}M,maxmem={most}M,slots={slots}"),
            *("-object", f"memory-backend-ram,id=spare,size={self.hotplug_mib}M"),
            *("-device", f"virtio-mem-pci,id={HOTPLUG_DEVICE},memdev=spare"),
        ]

    def arguments(self) -> list[str]:
        board = BOARDS[self.kernel.arch.name]
        arguments = [*_emulator(board), "-nodefaults", "-no-user-config", "-no-reboot"]
        arguments += ["-display", "none", *self._accelerators(), "-machine", board.machine]
        arguments += ["-cpu", self._cpu(board), "-smp", str(1 if self.icount else self.cpus)]
        arguments += ["-kernel", str(self.kernel.image)]
        arguments += ["-append", f"{board.kernel_arguments} {KERNEL_ARGUMENTS} {self.append}"]
        if self.icount:
            arguments += ["-icount", "shift=0,sleep=off"]
        if self.iommu:
            arguments += self._iommu(board)
        for device in [*([EDU] if self.edu else []), *self.devices]:
            arguments += device.split() if device.startswith("-") else ["-device", device]
        return [*arguments, *self._memory(), *self.qemu_args]

    def start(
        self, initramfs: Path, console: Path, agent: int, qmp: int, snapshot: Path | None
    ) -> subprocess.Popen[bytes]:
        """Start QEMU on two sockets, with its own messages in the console's log."""
        arguments = [*self.arguments(), "-initrd", str(initramfs), "-serial", "stdio"]
        arguments += ["-chardev", f"socket,id=qmp,fd={qmp}", "-mon", "qmp,mode=control"]
        # The channel bypasses the IOMMU, so that it adds nothing to what a test counts.
        arguments += ["-chardev", f"socket,id=agent,fd={agent}"]
        arguments += ["-device", "virtio-serial-pci,max_ports=2"]
        arguments += ["-device", "virtserialport,chardev=agent,nr=1"]
        if snapshot:
            arguments += ["-incoming", f"file:{snapshot}"]
        with console.open("ab") as log:
            return subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *arguments],
                cwd=initramfs.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[agent, qmp],
            )
