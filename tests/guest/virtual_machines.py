# SPDX-License-Identifier: GPL-2.0
"""A guest that can run VMs of its own, on QEMU's emulation of AMD's nested paging."""

from typing import Any

from lab import REPOSITORY, Guest, Kernel, programs

HERE = REPOSITORY / "tests/guest"
CPU = "qemu64,+pdpe1gb,+rdrand,+svm,+npt"


def host_of_vms(kernel: Kernel, **machine: Any) -> Guest:
    """KVM is not loaded yet."""
    return Guest(
        kernel,
        cpu=CPU,
        modules=[kernel.build_module(HERE / "revoker")],
        programs=[programs.build("tiny_vm", [HERE / "tiny_vm.c"], kernel)],
        **machine,
    )


def load_kvm(guest: Guest) -> None:
    guest.load_modules("kvm_amd")
    guest.run("grep -qx Y /sys/module/kvm/parameters/tdp_mmu")
