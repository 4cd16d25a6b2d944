# SPDX-License-Identifier: GPL-2.0
"""Runs `dmguard audit` in a guest, and leaves mappings there for it to find."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from lab import Guest
from lab.monitor import Json

# A program's symbol goes with the last reference to it.
TRACES = """find /run /var /tmp /sys/fs/bpf; cut -d' ' -f1 /proc/modules; cat /proc/mounts
    pidof dmguard; grep -F ' bpf_prog_' /proc/kallsyms; true"""


def audit(guest: Guest, arguments: str = "", *, status: int, through: str = "") -> Json:
    done = guest.run(f"{through} dmguard audit --json {arguments}", check=False)
    assert done.status == status, done.stdout + done.stderr
    report: Json = json.loads(done.stdout)
    return report


def gaps(report: Json) -> dict[str, str]:
    return {one["cause"]: one["message"] for one in report["not_examined"] if one["gap"]}


def limits(report: Json) -> set[str]:
    return {one["cause"] for one in report["not_examined"] if not one["gap"]}


@contextmanager
def holding(guest: Guest, *mappings: str) -> Iterator[list[Json]]:
    """Each is the arguments of `dangle`. Yields what their holders say of them."""
    # Nothing is freed until all have allocated, or one would get the pages of another.
    started = "".join(f"dangle {mapping} awaiting\n" for mapping in mappings)
    holders = [json.loads(line) for line in guest.run(f"set -e\n{started}").stdout.splitlines()]
    try:
        for holder in holders:
            pid = holder["pid"]
            guest.run(
                f"kill -USR1 {pid}; while [ -e /proc/{pid}/fd/2 ]; do usleep 10000; done",
            )
        yield holders
    finally:
        # pidof would wait for the one whose address space is locked.
        guest.run(f"kill -9 {' '.join(str(holder['pid']) for holder in holders)}", check=False)
        end_holders(guest)


def end_holders(guest: Guest) -> None:
    guest.run("while holders=$(pidof dangle); do kill -9 $holders; usleep 20000; done; true")


@contextmanager
def leaving_nothing(guest: Guest) -> Iterator[None]:
    guest.run("grep -qx 1 /proc/sys/net/core/bpf_jit_kallsyms")
    before = set(guest.run(TRACES).stdout.splitlines())
    yield
    guest.wait_until(lambda: set(guest.run(TRACES).stdout.splitlines()) <= before)
