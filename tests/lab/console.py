# SPDX-License-Identifier: GPL-2.0
"""A guest's kernel console, and the complaints on it that fail a test."""

import re
from pathlib import Path

SPLAT = re.compile(
    r"WARNING:|\bBUG:|kernel BUG at|\bOops\b|Kernel panic|general protection fault"
    r"|Internal error:|Unable to handle kernel|soft lockup|hard LOCKUP|Bad page|UBSAN:"
    r"|rcu: INFO: .* stall|INFO: task .* blocked for more than|list_\w+ corruption",
)
REPORT_LINES = 60


class KernelSplat(AssertionError):
    """The kernel complained, and no test expected it."""


class Console:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._checked_lines = 0
        self._expected: list[re.Pattern[str]] = []

    def text(self) -> str:
        return self._log.read_text(errors="replace")

    def tail(self) -> str:
        return "\n".join(self.text().splitlines()[-REPORT_LINES:])

    def expect_splat(self, pattern: str) -> None:
        self._expected.append(re.compile(pattern))

    def check(self) -> None:
        """Judge the lines since the last check, and forget what was expected."""
        lines = self.text().split("\n")
        first, self._checked_lines = self._checked_lines, len(lines) - 1
        expected, self._expected = self._expected, []
        for number, line in enumerate(lines[first:-1], first):
            if SPLAT.search(line) and not any(pattern.search(line) for pattern in expected):
                report = "\n".join(lines[number : number + REPORT_LINES])
                raise KernelSplat(f"the guest's kernel complained:\n{report}")
