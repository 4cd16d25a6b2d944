# SPDX-License-Identifier: GPL-2.0
"""Reads a console by Syzkaller's rules."""

import re
from dataclasses import dataclass

CRASH = re.compile(
    r"BUG:|WARNING:|INFO:|UBSAN:|PANIC:|panic:|fatal error:|SYZFAIL:|[kK]ernel BUG|Kernel panic"
    r"|BUG kmalloc-|divide.error:|invalid opcode:|Internal error:|stack segment: |trusty: panic"
    r"|int3:|rust_kernel: panicked"
)
KERNEL_PREFIX = re.compile(r"^\[ *\d+\.\d+\](\[ *[CT]\d+\])? ")
PROGRAM = re.compile(r" Comm: syz\.(\d+)\.(\d+) ")
FRAME = re.compile(r" [\w.]+\+0x[0-9a-f]+/0x[0-9a-f]+")


@dataclass(frozen=True)
class Report:
    title: str
    lines: list[str]

    @property
    def program(self) -> tuple[int, int] | None:
        """The suspect's proc and id."""
        found = PROGRAM.search("\n".join(self.lines))
        return (int(found[1]), int(found[2])) if found else None

    @property
    def is_whole(self) -> bool:
        return any(line.startswith("End of dmguard alert ") for line in self.lines)

    def stack(self, heading: str) -> list[str]:
        frames = []
        for line in self.lines[self.lines.index(f"{heading}:") + 1 :]:
            if not line.startswith(" "):
                break
            frames.append(line[1:])
        return frames


def reports_in(console: str) -> list[Report]:
    """Any line may begin a report, but only the kernel's lines belong to one."""
    reports: list[Report] = []
    for line in console.replace("\r", "").split("\n"):
        if crash := CRASH.search(line):
            reports.append(Report(line[crash.start() :], []))
        elif reports and KERNEL_PREFIX.match(line):
            reports[-1].lines.append(KERNEL_PREFIX.sub("", line))
    return reports
