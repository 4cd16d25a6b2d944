# SPDX-License-Identifier: GPL-2.0
"""The built-in profile against the real driver. The file's name keeps it out of a plain run."""

import json
from collections import Counter
from contextlib import contextmanager

import pytest

from mali.kbase import PLAIN, Kbase, await_state, load, profile_of, unload

LOW = 21
PAGE = 4096
QUEUE_PAGES = 2
HAS_THE_BUG = {"r50p0": True, "r54p1": False}
# On a healthy machine an interrupt can make the kernel skip these, which have no controls.
ALLOCATOR_HOOKS = {"page_alloc", "page_free"}
SKIPPED_HOOK = "recursion_missed"
SETTINGS = {
    "plain": PLAIN,
    "huge": "large_page_conf=on kbase_page_migration_enabled=0",
    "movable": "large_page_conf=on kbase_page_migration_enabled=1",
}


@pytest.fixture(scope="module")
def kbase():
    return Kbase()


@pytest.fixture(scope="module", params=["audit", "block"])
def monitor(kbase, request):
    with kbase.boot() as guest, kbase.monitor(guest, request.param) as monitor:
        yield monitor


@contextmanager
def driver(monitor, parameters=PLAIN):
    """Loaded under the running monitor, and removed while the profile is attached."""
    await_state(monitor, "waiting")
    monitor.records()
    load(monitor.guest, parameters)
    try:
        await_state(monitor, "live")
        yield
        assert_nothing_else_was_missed(monitor.status())
    finally:
        unload(monitor.guest)
    await_state(monitor, "waiting")
    assert findings(monitor) == []
    monitor.guest.check_console()


def assert_nothing_else_was_missed(status):
    assert set(status["coverage"]["lost"]) <= {SKIPPED_HOOK}
    assert {hook["name"] for hook in status["hooks"] if hook.get("missed")} <= ALLOCATOR_HOOKS


def findings(monitor):
    """Alerts, and the losses of coverage that would make silence mean nothing."""
    return [
        record
        for record in monitor.records()
        if record["event"]["kind"] == "alert" or is_loss(record)
    ]


def is_loss(record):
    return record["dmguard"]["kind"] == "coverage-lost" and not is_skipped_hook(record)


def is_skipped_hook(record):
    return record["dmguard"].get("cause") == SKIPPED_HOOK


def totals(monitor):
    """The monitor's counters, and the pages of each event."""
    status = monitor.status()
    found = Counter(status["counters"])
    for function in profile_of(status)["functions"]:
        found[function["event"]] += function["pages"]
    return found


def run(monitor, command):
    """Returns what it printed and what it added to the totals, once its contexts have gone."""
    before = totals(monitor)
    printed = monitor.guest.run(command).stdout
    monitor.guest.run('while [ -n "$(ls /sys/kernel/debug/mali0/ctx | grep _)" ]; do sleep 1; done')
    return printed, totals(monitor) - before


def assert_balanced(seen):
    assert seen["gpu_pages_mapped"] == seen["gpu_pages_unmapped"] > 0
    assert seen["frees_refused"] == seen["maps_refused"] == 0


@pytest.mark.parametrize("setting", SETTINGS)
def test_ordinary_use_is_seen_and_silent(monitor, setting):
    with driver(monitor, SETTINGS[setting]):
        _, seen = run(monitor, "ordinary everything")
        assert findings(monitor) == []
        assert_balanced(seen)
        assert all(seen[event] for event in ("alloc", "free", "map", "unmap")), seen


def test_records_follow_pages_that_move(monitor):
    with driver(monitor, SETTINGS["movable"]):
        _, seen = run(monitor, "ordinary compaction")
        assert findings(monitor) == []
        assert_balanced(seen)
        assert seen["move"]


@pytest.mark.parametrize("setting", SETTINGS)
def test_exit_with_live_allocations_is_at_most_of_low_severity(monitor, setting):
    with driver(monitor, SETTINGS[setting]):
        _, seen = run(monitor, "ordinary leave")
        records = [record for record in monitor.records() if not is_skipped_hook(record)]
        assert [record for record in records if record["event"]["severity"] != LOW] == []
        for alert in (record for record in records if record["event"]["kind"] == "alert"):
            assert alert["dmguard"]["rule"] == "closing-table"
            assert alert["dmguard"]["response"] == "reported"
        assert_balanced(seen)
        # Only where pages can move does the driver clear its tables before it frees.
        assert bool(seen["violating_pages"]) == (setting != "movable")


def test_a_queue_bound_twice(kbase, monitor):
    """CVE-2025-0072. The driver's own count of its pool shows whether the free happened."""
    assert kbase.release in HAS_THE_BUG, f"it is not known whether {kbase.release} has the fix"
    with driver(monitor):
        if HAS_THE_BUG[kbase.release]:
            # The driver notices the second reference, and later unmaps its own view twice.
            monitor.guest.expect_splat(r"kbase_csf_alloc_command_stream_user_pages|vunmap")
        printed, _ = run(monitor, "rebind")
        outcome, alerts = json.loads(printed), findings(monitor)
        if not HAS_THE_BUG[kbase.release]:
            assert (outcome["second_area"], outcome["pages_pooled"]) == (0, QUEUE_PAGES)
            assert alerts == []
            return

        assert len(alerts) == 1, alerts
        alert, blocks = alerts[0]["dmguard"], monitor.mode == "block"
        assert (alert["kind"], alert["domain"]) == ("free-before-unmap", "cpu")
        assert (alert["pages"], alert["confirmed"]) == (QUEUE_PAGES, True)
        assert int(alert["address"], 16) == outcome["second_area"] + PAGE
        assert alert["holder"]["pid"] == outcome["pid"]
        assert alert["guilty"]["module"] == "mali_kbase"
        assert alert["response"] == ("blocked" if blocks else "reported")
        assert outcome["pages_pooled"] == (0 if blocks else QUEUE_PAGES)


def test_the_profile_attaches_again_after_rmmod(monitor):
    for _ in range(2):
        with driver(monitor):
            _, seen = run(monitor, "loop 4 cpu")
            assert_balanced(seen)
