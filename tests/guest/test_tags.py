# SPDX-License-Identifier: GPL-2.0
"""A stale reference is caught whoever has the page by now, and a rightful one is not."""

from itertools import chain

import pytest

from lab.monitor import Monitor
from scenarios.expectations import (
    alerts_about,
    alerts_among,
    assert_all,
    assert_each_is_blocked,
    assert_each_is_reported,
    assert_silent,
    dangles,
    differs,
    has_its_alert,
    is_blocked,
    is_sound,
    stack_passes,
)
from scenarios.stage import DRIVER_SOURCE, boot, needs_profile

NEW_OWNERS = {"other-client", "pipe", "slab", "page-cache", "other-owner"}
ALLOCATED_BY = {"buddy": "buggy_take_single_pages", "pool": "buggy_take_from_pool"}
LOW_SEVERITY = 21
STALE_MAPS = 10_000


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel, modules=[kernel.build_module(DRIVER_SOURCE / "neighbour")]) as stage:
        yield stage


def with_new_owner(stage, kind, with_profile):
    return [
        one["name"]
        for one in stage.scenarios
        if one["new_owner"] and one["kind"] == kind and (with_profile or not needs_profile(one))
    ]


def stale_maps(stage, *, with_profile=True):
    return with_new_owner(stage, "map-after-free", with_profile)


def rightful_maps(stage, *, with_profile=True):
    return with_new_owner(stage, None, with_profile)


def covered(monitor):
    """A free that is missed, as one may be at start, suspends `other-owner` for a few seconds."""
    monitor.guest.wait_until(lambda: monitor.status()["coverage"]["complete"])
    return monitor


def assert_a_closing_table_is_only_noted(stage, monitor):
    names = [one["name"] for one in stage.scenarios if "closing-table" in one["name"]]
    monitor.records()
    reports = stage.play_each(names)
    alerts = monitor.alerts()

    assert_all(reports, is_sound)
    assert_all(reports, lambda one: differs("handed_out", one["handed_out"], len(one["pfns"])))
    assert [
        (one["event"]["severity"], one["dmguard"].get("rule"), one["dmguard"]["response"])
        for one in alerts
    ] == [(LOW_SEVERITY, "closing-table", "reported")] * len(reports)


def test_every_stale_map_dangles(stage):
    reports = stage.play_each(stale_maps(stage))
    assert_all(reports, dangles)
    assert {one["page_state"] for one in reports} == NEW_OWNERS


def test_no_control_or_rightful_map_dangles(stage):
    assert_all(stage.play_each(stale_maps(stage), "--control"), is_sound)
    assert_all(stage.play_each(rightful_maps(stage)), is_sound)


def test_a_driver_without_a_profile(stage):
    with Monitor(stage.guest) as monitor:
        assert_each_is_reported(stage, covered(monitor), stale_maps(stage, with_profile=False))
        assert_silent(stage, monitor, rightful_maps(stage, with_profile=False))


class TestDefaultPolicy:
    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with stage.monitor() as monitor:
            yield monitor

    def test_every_stale_map_gives_its_one_alert(self, stage, monitor):
        assert_each_is_reported(stage, covered(monitor), stale_maps(stage))

    def test_controls_are_silent(self, stage, monitor):
        assert_silent(stage, monitor, stale_maps(stage), "--control")

    def test_pages_that_came_back_or_were_pinned_or_imported_are_silent(self, stage, monitor):
        assert_silent(stage, monitor, rightful_maps(stage))

    def test_a_closing_table_is_only_noted(self, stage, monitor):
        assert_a_closing_table_is_only_noted(stage, monitor)

    def test_none_of_many_stale_maps_is_missed(self, stage, monitor):
        before = covered(monitor).status()["counters"]["violations"]
        made = stage.run_commands([f"scenario stale-maps {STALE_MAPS // len(NEW_OWNERS)}"])
        assert {one["page_state"] for one in made} == NEW_OWNERS
        assert sum(one["maps"] for one in made) == STALE_MAPS
        assert monitor.status()["counters"]["violations"] - before == STALE_MAPS


def tells_the_history(report, alerts):
    for alert in alerts_about(report, alerts):
        yield from stack_passes(alert, "alloc_stack", ALLOCATED_BY[report["allocator"]])
        yield from stack_passes(alert, "free_stack", report["freed_by"])


def assert_history_is_told(stage, monitor, response):
    covered(monitor).records()
    reports = stage.play_each(stale_maps(stage))
    alerts = alerts_among(monitor.records())
    assert_all(
        reports,
        lambda one: chain(has_its_alert(one, alerts, response), tells_the_history(one, alerts)),
    )
    assert len(alerts) == len(reports)
    return reports


@pytest.mark.long
def test_history_gives_the_allocation_and_the_free_in_audit(stage):
    with stage.monitor(policy={"history": True}) as monitor:
        assert_history_is_told(stage, monitor, "reported")


class TestBlockWithHistory:
    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with stage.monitor("block", {"history": True}) as monitor:
            yield monitor

    def test_every_stale_map_is_refused_and_its_history_told(self, stage, monitor):
        assert_all(assert_history_is_told(stage, monitor, "blocked"), is_blocked)

    def test_no_rightful_map_is_refused(self, stage, monitor):
        assert_silent(stage, monitor, rightful_maps(stage))

    def test_a_closing_table_is_never_enforced_on(self, stage, monitor):
        assert_a_closing_table_is_only_noted(stage, monitor)
        assert monitor.status()["quarantine"]["pages"] == 0


@pytest.mark.long
def test_block_needs_no_history(stage):
    with stage.monitor("block") as monitor:
        assert_each_is_blocked(stage, covered(monitor), stale_maps(stage))
        assert_silent(stage, monitor, rightful_maps(stage))


@pytest.mark.long
def test_contain_spares_the_owner_of_a_closing_table(stage):
    with stage.monitor("contain") as monitor:
        assert_a_closing_table_is_only_noted(stage, monitor)


@pytest.mark.long
def test_tags_work_on_kprobes(stage):
    with stage.monitor(args=["--kprobes"]) as monitor:
        assert_each_is_reported(stage, covered(monitor), stale_maps(stage))
        assert_silent(stage, monitor, rightful_maps(stage))
