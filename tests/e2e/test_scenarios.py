# SPDX-License-Identifier: GPL-2.0
"""Every bug really dangles, and the monitor reports each once and nothing else."""

import pytest

from expectations import (
    alerts_among,
    assert_all,
    assert_each_is_reported,
    assert_silent,
    dangles,
    has_its_alert,
    is_sound,
)
from lab.monitor import Monitor
from stage import CPU_BUG, EXTRA_PUT, boot

SHAPES_WITHOUT_POOL = set(range(1, 17)) - {8}

OLDER_THAN_THE_MONITOR = [
    "free-while-mapped.remap_pfn_range.pages",
    "free-while-mapped.vmf_insert_mixed.compound",
    "free-while-mapped.vmf_insert_pfn_pmd.huge-compound",
    "free-while-mapped.apply_to_page_range.vmalloc",
    "free-while-mapped.dma_mmap_coherent.coherent",
    "free-while-inaccessible.remap_pfn_range.pages",
    "worker-frees-forked-copies.vmf_insert_pfn.compound",
]


class TestWithoutMonitor:
    @pytest.fixture(scope="class")
    def stage(self, kernel):
        with boot(kernel) as stage:
            yield stage

    def test_every_shape_has_a_scenario(self, stage):
        assert {one["shape"] for one in stage.catalog if one["kind"]} == SHAPES_WITHOUT_POOL

    def test_every_bug_dangles(self, stage):
        assert_all(stage.play_each(stage.bugs()), dangles)

    def test_no_twin_dangles(self, stage):
        assert_all(stage.play_each([*stage.bugs(), EXTRA_PUT], "--twin"), is_sound)

    def test_no_look_alike_dangles(self, stage):
        assert_all(stage.play_each(stage.look_alikes()), is_sound)

    # Last, because the kernel's count of the page stays wrong.
    def test_an_extra_put_dangles(self, stage):
        stage.guest.check_console()
        stage.guest.expect_splat("Bad page (state|map) in process scenario")
        assert_all([stage.play(EXTRA_PUT)], dangles)


@pytest.mark.short
class TestWithMonitor:
    @pytest.fixture(scope="class")
    def stage(self, kernel):
        with boot(kernel) as stage:
            yield stage

    def test_mappings_older_than_the_monitor_are_known(self, stage):
        bugs = [stage.pause(name, "mapped") for name in OLDER_THAN_THE_MONITOR]
        sound = stage.pause(CPU_BUG, "mapped", "--twin")
        with Monitor(stage.guest) as monitor:
            reports = [paused.finish() for paused in bugs]
            sound_report = sound.finish()
            alerts = alerts_among(monitor.records())
        assert_all(reports, lambda one: has_its_alert(one, alerts, "reported", saw_the_map=False))
        assert_all([sound_report], is_sound)
        assert len(alerts) == len(reports)

    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with Monitor(stage.guest) as monitor:
            yield monitor

    def test_every_bug_gives_its_one_alert(self, stage, monitor):
        assert_each_is_reported(stage, monitor, stage.bugs())

    def test_twins_are_silent(self, stage, monitor):
        assert_silent(stage, monitor, [*stage.bugs(), EXTRA_PUT], "--twin")

    def test_look_alikes_are_silent(self, stage, monitor):
        assert_silent(stage, monitor, stage.look_alikes())

    # Last, because the kernel's count of the page stays wrong.
    def test_an_extra_put_gives_its_one_alert(self, stage, monitor):
        stage.guest.check_console()
        stage.guest.expect_splat("Bad page (state|map) in process scenario")
        report = stage.play(EXTRA_PUT)
        alerts = alerts_among(monitor.records())
        assert_all([report], lambda one: has_its_alert(one, alerts, "reported"))
