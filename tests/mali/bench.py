# SPDX-License-Identifier: GPL-2.0
"""What the monitor costs kbase's allocate, map and free loop, in guest instructions of one boot."""

import sys

from lab import Guest, LabError
from mali.kbase import Kbase, await_state, load

MODES = ("audit", "block")
LOOPS = [(pages, user) for user in ("gpu", "cpu") for pages in (1, 16, 256)]
SETTLE_SECONDS = 20


def _instructions(guest: Guest) -> list[int]:
    guest.run(f"sleep {SETTLE_SECONDS}")
    return [int(guest.run(f"loop {pages} {user}").stdout) for pages, user in LOOPS]


def _monitored(kbase: Kbase, guest: Guest, mode: str) -> list[int]:
    with kbase.monitor(guest, mode) as monitor:
        await_state(monitor, "live")
        counts = _instructions(guest)
        if trouble := monitor.alerts() or monitor.status()["coverage"]["lost"]:
            raise LabError(f"the run in {mode} mode does not count: {trouble}")
    return counts


def main() -> None:
    kbase = Kbase()
    with kbase.boot(icount=True, append="norandmaps") as guest:
        load(guest)
        off = _instructions(guest)
        others = {mode: _monitored(kbase, guest, mode) for mode in MODES}
        others["off again"] = _instructions(guest)

    print(f"kbase {kbase.release}, Linux {kbase.kernel.release}")
    print(f"{'pages':>5} {'CPU writes':>10} {'off':>10}", *(f"{name:>10}" for name in others))
    for row, (pages, user) in enumerate(LOOPS):
        ratios = (f"{counts[row] / off[row]:>9.2f}x" for counts in others.values())
        print(f"{pages:>5} {'yes' if user == 'cpu' else 'no':>10} {off[row]:>10,}", *ratios)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
