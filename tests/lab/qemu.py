# SPDX-License-Identifier: GPL-2.0
"""The virtual machine: its hardware, and the QEMU process."""

import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.kernel import Kernel


@dataclass(frozen=True)
class Board:
    emulator: str
    machine: str
    cpu: str
    iommu: tuple[str, ...]
    kernel_arguments: str


BOARDS = {
    "amd64": Board(
        emulator="qemu-system-x86_64",
        machine="q35",
        cpu="qemu64,+pdpe1gb,+rdrand",
        iommu=("-device", "intel-iommu,aw-bits=48"),
        # A busy host can fail the kernel's check of its timer.
        kernel_arguments="console=ttyS0 intel_iommu=on no_timer_check",
    ),
    "arm64": Board(
        emulator="qemu-system-aarch64",
        machine="virt,gic-version=3",
        cpu="neoverse-n1",  # has 16 KiB pages, and no pointer authentication to emulate
        iommu=("-machine", "iommu=smmuv3"),
        kernel_arguments="console=ttyAMA0",
    ),
}

EDU = "edu,dma_mask=0xffffffffffffffff"


@dataclass(frozen=True)
class Machine:
    kernel: Kernel
    cpus: int
    memory_mib: int
    append: str
    devices: Sequence[str]
    icount: bool
    cpu: str | None
    iommu: bool
    edu: bool
    qemu_args: Sequence[str]

    def _arguments(self) -> list[str]:
        board = BOARDS[self.kernel.arch.name]
        arguments = [board.emulator, "-nodefaults", "-no-user-config", "-no-reboot"]
        arguments += ["-display", "none", "-accel", "tcg", "-machine", board.machine]
        arguments += ["-cpu", self.cpu or board.cpu, "-smp", str(1 if self.icount else self.cpus)]
        arguments += ["-m", f"{self.memory_mib}M", "-kernel", str(self.kernel.image)]
        arguments += ["-append", f"{board.kernel_arguments} loglevel=5 panic=-1 {self.append}"]
        if self.icount:
            arguments += ["-icount", "shift=0,sleep=off"]
        if self.iommu:
            arguments += board.iommu
        for device in [*([EDU] if self.edu else []), *self.devices]:
            arguments += device.split() if device.startswith("-") else ["-device", device]
        return [*arguments, *self.qemu_args]

    def start(self, initramfs: Path, console: Path, agent: socket.socket) -> subprocess.Popen[bytes]:
        """Start QEMU, with its own messages in the console's log."""
        # The channel bypasses the IOMMU, so that it adds nothing to what a test counts.
        arguments = [*self._arguments(), "-initrd", str(initramfs), "-serial", "stdio"]
        arguments += ["-chardev", f"socket,id=agent,fd={agent.fileno()}"]
        arguments += ["-device", "virtio-serial-pci,max_ports=2"]
        arguments += ["-device", "virtserialport,chardev=agent,nr=1"]
        with console.open("ab") as log:
            return subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *arguments],
                cwd=initramfs.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[agent.fileno()],
            )
