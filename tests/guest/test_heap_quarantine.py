# SPDX-License-Identifier: GPL-2.0
"""The quarantine releases its pages in an order that passes the heap audit's statistic."""

import re
import time

import pytest

from lab import REPOSITORY, programs
from lab.monitor import Monitor
from scenarios.stage import CPU_BUG, boot

PAGES = 256
PATIENCE_SECONDS = 60
TRACING = "/sys/kernel/tracing"
FREES = f"{TRACING}/events/kmem/mm_page_free"


def judge(guest, order, against):
    """Compare one order of the pages with another."""
    places = " ".join(str(against.index(pfn)) for pfn in order)
    return guest.run(f"/tmp/judge_order {places}").stdout.split()[0]


def build_judge(kernel):
    sources = [
        REPOSITORY / "tests/workloads/heap/judge_order.c",
        REPOSITORY / "src/heap/statistic.c",
    ]
    flags = [f"-I{REPOSITORY / folder}" for folder in ("include", "src")]
    return programs.build("judge_order", sources, kernel, flags=flags)


def play_and_trace_frees(stage):
    """Return the buffer's pages as they were mapped. Its first and last stay unmapped."""
    paused = stage.pause(CPU_BUG, "mapped", "--pages", PAGES + 2)
    stage.guest.run(f"echo >{TRACING}/trace; echo 1 >{FREES}/enable")
    return paused.finish()["pfns"]


def first_frees(guest, pfns):
    trace = guest.run(f"echo 0 >{FREES}/enable; grep -o 'pfn=[^ ]*' {TRACING}/trace").stdout
    freed = [pfn for pfn in dict.fromkeys(re.findall(r"pfn=(\w+)", trace)) if pfn in pfns]
    assert len(freed) == PAGES
    return freed


@pytest.mark.long
def test_the_release_is_shuffled_and_a_plain_free_is_not(kernel):
    with boot(kernel) as stage:
        guest = stage.guest
        guest.put("/tmp/judge_order", build_judge(kernel))
        guest.run(
            f"""chmod +x /tmp/judge_order; mount -t tracefs trace {TRACING}
            echo mono >{TRACING}/trace_clock; echo 8192 >{TRACING}/buffer_size_kb"""
        )
        mapped = play_and_trace_frees(stage)
        assert judge(guest, first_frees(guest, mapped), mapped) == "sequential"

        with Monitor(guest, "block") as monitor:
            mapped = play_and_trace_frees(stage)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while monitor.status()["quarantine"]["pages"] and time.monotonic() < deadline:
                time.sleep(0.3)
            released = first_frees(guest, mapped)
        assert judge(guest, released, mapped) == "shuffled"
        assert judge(guest, released, sorted(mapped, key=lambda pfn: int(pfn, 16))) == "shuffled"
