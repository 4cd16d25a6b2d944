# SPDX-License-Identifier: GPL-2.0
"""Boot Debian's own kernels in QEMU and drive them from Python."""

from lab.guest import Guest
from lab.host import REPOSITORY, LabError
from lab.kernel import Kernel

__all__ = ["REPOSITORY", "Guest", "Kernel", "LabError"]
