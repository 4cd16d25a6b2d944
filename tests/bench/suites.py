# SPDX-License-Identifier: GPL-2.0
"""Other people's tests, each in a guest without the monitor and in one with it in block mode."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from bench import selftests
from bench.silence import check_silence
from lab import Guest, Kernel, LabError, host
from lab.monitor import Json, Monitor

# Under the monitor it is also given the outcome without.
Outcome = Callable[[Guest, str, Json | None], Json]

CLASSES = ("vm", "memory")
STRESS_SECONDS = 1
# Many of the selftests race, and fail now and then on any kernel.
TRIES = 3


def _stressors() -> list[str]:
    listings = (host.run("stress-ng", "--class", f"{name}?") for name in CLASSES)
    return sorted({name for listing in listings for name in listing.split(":")[-1].split()})


def _stress(guest: Guest, stressor: str, _unwatched: Json | None) -> Json:
    # Some stressors are disabled unless the machine is said to be expendable.
    options = f"--verify --pathological --timeout {STRESS_SECONDS}"
    done = guest.run(f"cd /tmp && stress-ng --{stressor} 1 {options} 2>&1", check=False)
    return {
        "status": done.status,
        "skipped": int(bool(re.search(r"\bskip(ped|ping)\b", done.stdout))),
    }


@contextmanager
def _boot(kernel: Kernel) -> Iterator[Guest]:
    with Guest(
        kernel,
        memory_mib=2048,
        append="preempt=full",
        devices=["-blockdev file,node-name=swap,filename=swap.img", "nvme,drive=swap,serial=swap"],
        disks={"swap.img": 256},
        modules=["nvme"],
        files=selftests.files(kernel),
        programs=["stress-ng"],
        timeout=600,
    ) as guest:
        guest.run(
            """set -e
            mount -t debugfs debug /sys/kernel/debug
            until [ -e /dev/nvme0n1 ]; do usleep 20000; done
            mkswap /dev/nvme0n1 && swapon /dev/nvme0n1"""
        )
        yield guest


def _compare(plain: Guest, monitor: Monitor, outcome: Outcome, name: str) -> Json:
    without: list[Json] = []
    watched: list[Json] = []
    for tries in range(1, TRIES + 1):
        without.append(outcome(plain, name, None))
        watched.append(outcome(monitor.guest, name, without[-1]))
        check_silence(monitor)
        if agreed := [one for one in watched if one in without]:
            print(f"{plain.kernel.release}: {name}: {agreed[0]}", flush=True)
            return agreed[0] | {"tries": tries, "without": without, "watched": watched}
    print(f"{plain.kernel.release}: {name}: {watched} DIFFERS from {without}", flush=True)
    return {"without": without, "watched": watched}


def _side_by_side(kernel: Kernel, outcome: Outcome, names: Sequence[str]) -> Json:
    with _boot(kernel) as plain, _boot(kernel) as guest, Monitor(guest, "block") as monitor:
        results = {name: _compare(plain, monitor, outcome, name) for name in names}
    if differing := {name: result for name, result in results.items() if "tries" not in result}:
        raise LabError(f"on {kernel.release} the monitor changes {differing}")
    return results


def measure_selftests(kernel: Kernel) -> Json:
    return _side_by_side(kernel, selftests.outcome, selftests.commands(kernel))


def measure_stressors(kernel: Kernel) -> Json:
    return _side_by_side(kernel, _stress, _stressors())
