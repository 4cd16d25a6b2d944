# SPDX-License-Identifier: GPL-2.0
"""A log that the daemon writes in a guest, about real bugs."""

from lab import Kernel
from lab.monitor import Monitor
from scenarios.stage import CPU_BUG, IOMMU_BUG, boot

STALE_MAP = "map-free-page.remap_pfn_range.pages"
# All 15 bytes that a process may call itself.
FORGING_NAME = '"}\n<2>1 - \x1b\\é\r'


def log_of_three_bugs(kernel: Kernel) -> str:
    with boot(kernel) as stage:
        with Monitor(stage.guest) as monitor:
            stage.play(CPU_BUG, "--name", FORGING_NAME)
            stage.play_each([IOMMU_BUG, STALE_MAP])
        return stage.guest.read(monitor.log_path).decode()
