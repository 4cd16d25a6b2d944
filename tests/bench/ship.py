# SPDX-License-Identifier: GPL-2.0
"""How fast, and in how much memory, dmguard-ship delivers a backlog to rsyslog."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from host.ship.certificates import Authority
from host.ship.loopback import Port, wait_until
from host.ship.rsyslog import STORING, Rsyslog
from host.ship.shipper import RELEASE, Shipper
from lab import LabError
from lab.monitor import Json

LEAST_PER_SECOND = 10_000
MOST_MIB = 32
DEFAULT_RESEND_SECONDS = 5
HEADINGS = ("Backlog", "Sinks", "Alerts a second", "Slowest run", "CPU µs an alert", "Peak MiB")
EVENT_ID = re.compile(rb'"id":"([0-9a-f]{16}-\d+)"')


class Figures(NamedTuple):
    per_second: float
    cpu_microseconds: float  # of the shipper, for an alert
    peak_mib: float


def _cpu_seconds(shipper: Shipper) -> float:
    user, system = shipper.proc("stat").split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _check_arrivals(output: Path, ids: list[str]) -> None:
    with output.open("rb") as lines:
        arrived = [EVENT_ID.findall(line)[0].decode() for line in lines]
    if arrived != ids:
        raise LabError(f"rsyslog has {len(arrived)} alerts, and not the {len(ids)} in their order")


def _dead_sinks(port: Port, count: int) -> list[Json]:
    """Each holds a batch of the largest size."""
    dead = {"type": "opensearch", "url": port.url("http"), "batch_records": 1000}
    return [dead | {"name": f"dead-{number}"} for number in range(count)]


def measure(
    shipper: Shipper, ids: list[str], authority: Authority, scheme: str, dead_sinks: int
) -> Figures:
    """From the shipper's start until rsyslog has written the last alert to its file."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rsyslog = stack.enter_context(closing(Rsyslog(folder, scheme, authority, rules=STORING)))
        dead = _dead_sinks(stack.enter_context(closing(Port())), dead_sinks)
        rsyslog.start()
        shipper.state = folder / "state"
        shipper.configure(rsyslog.sink(resend_seconds=DEFAULT_RESEND_SECONDS), *dead)
        size = shipper.log.path.stat().st_size

        began = time.monotonic()
        shipper.start()
        stack.callback(shipper.kill)
        wait_until(lambda: rsyslog.output.stat().st_size >= size, "the last alert", 1800)
        seconds = time.monotonic() - began
        cpu = _cpu_seconds(shipper)
        figures = Figures(len(ids) / seconds, cpu / len(ids) * 1e6, shipper.peak_mib())
        _check_arrivals(rsyslog.output, ids)
    return figures


def rows(backlog: int, runs: int) -> Iterator[tuple[list[str], bool]]:
    """For each set of sinks its figures, and whether they meet the targets."""
    with tempfile.TemporaryDirectory() as folder:
        shipper, authority = Shipper(Path(folder), RELEASE), Authority(Path(folder))
        ids = shipper.log.add(backlog)
        for scheme, dead in [("tcp", 0), ("tls", 0), ("tls", 7)]:
            measured = [measure(shipper, ids, authority, scheme, dead) for _ in range(runs)]
            rates, cpu, peaks = zip(*measured, strict=True)
            row = [
                f"{backlog:,}",
                scheme.upper() + (f" and {dead} dead" if dead else ""),
                *(f"{rate:,.0f}" for rate in (statistics.median(rates), min(rates))),
                f"{statistics.median(cpu):.0f}",
                f"{max(peaks):.1f}",
            ]
            yield row, statistics.median(rates) >= LEAST_PER_SECOND and max(peaks) <= MOST_MIB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backlogs", type=int, nargs="+", default=[100_000])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    is_met = True

    print(*HEADINGS, sep=" | ")
    for backlog in arguments.backlogs:
        for row, meets_targets in rows(backlog, arguments.runs):
            is_met &= meets_targets
            print(*row, sep=" | ", flush=True)
    print(f"\n{LEAST_PER_SECOND:,} a second in {MOST_MIB} MiB: {'met' if is_met else 'MISSED'}")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
