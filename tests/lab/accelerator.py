# SPDX-License-Identifier: GPL-2.0
"""Whether this host can run the lab's guests on KVM."""

import os
from pathlib import Path

from lab.targets import AMD64, HOST, Architecture

KVM_DEVICE = Path("/dev/kvm")
MODULES = Path("/sys/module")
# Others, such as PVM, offer the same device but cannot boot an unmodified kernel.
HARDWARE_KVM = ("kvm_intel", "kvm_amd")
OPT_OUT = "DMGUARD_LAB_NO_KVM"


def has_kvm(guest: Architecture) -> bool:
    """Not on arm64, where KVM gives the host's CPU and not the page sizes that the tests need."""
    return (
        guest == HOST == AMD64
        and not os.environ.get(OPT_OUT)
        and os.access(KVM_DEVICE, os.R_OK | os.W_OK)
        and any((MODULES / name).exists() for name in HARDWARE_KVM)
    )
