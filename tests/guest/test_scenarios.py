# SPDX-License-Identifier: GPL-2.0
"""Every bug really dangles, and the monitor reports each once and nothing else."""

from itertools import product

import pytest

from lab.monitor import Monitor
from scenarios.expectations import (
    alerts_among,
    assert_all,
    assert_each_is_reported,
    assert_silent,
    dangles,
    has_its_alert,
    is_sound,
)
from scenarios.stage import CPU_BUG, EXTRA_PUTS, boot

SHAPES = range(1, 17)
ALLOCATORS = ("buddy", "pool")
TABLES = ("cpu", "iommu", "gpu")

# A shape is played with every allocator and every table, but for those that it rules out.
RULED_OUT = {
    2: ({"iommu", "gpu"}, "the core zaps only a process's table; a device's error path is 11"),
    3: ({"iommu", "gpu"}, "only a process's area is split, forked or moved"),
    4: ({"iommu", "gpu"}, "the mapping that dangles is that of the second mmap"),
    6: ({"pool"}, "core mm frees a user's pages, and never to a driver's pool"),
    8: ({"buddy"}, "the allocator sees nothing, by the shape's definition"),
    11: ({"cpu"}, "it is a device's error path; a process's is 2"),
    12: ({"cpu"}, "the frame is copied out of a process's table into a device's"),
    13: ({"iommu", "gpu"}, "only a process's entries hold references that the kernel counts"),
}

FORKED_COPIES = "forked-copies.remap_pfn_range.pages"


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

    def test_every_shape_is_played_with_each_pairing_that_it_allows(self, stage):
        allowed = {
            (shape, *pairing)
            for shape, pairing in product(SHAPES, product(ALLOCATORS, TABLES))
            if shape not in RULED_OUT or RULED_OUT[shape][0].isdisjoint(pairing)
        }
        bugs = [one for one in stage.catalog if one["kind"]]
        assert {(one["shape"], one["allocator"], one["domain"]) for one in bugs} == allowed

    def test_every_bug_dangles(self, stage):
        assert_all(stage.play_each(stage.bugs(with_profile=True)), dangles)

    def test_no_control_dangles(self, stage):
        assert_all(
            stage.play_each([*stage.bugs(with_profile=True), *EXTRA_PUTS], "--control"), is_sound
        )

    def test_no_look_alike_dangles(self, stage):
        assert_all(stage.play_each(stage.look_alikes(with_profile=True)), is_sound)

    # Last, because the kernel's count of the page stays wrong.
    def test_an_extra_put_dangles(self, stage):
        stage.guest.check_console()
        stage.guest.expect_splat("Bad page (state|map) in process scenario")
        assert_all(stage.play_each(EXTRA_PUTS), dangles)


@pytest.mark.short
class TestWithMonitor:
    @pytest.fixture(scope="class")
    def stage(self, kernel):
        with boot(kernel) as stage:
            yield stage

    def test_mappings_older_than_the_monitor_are_known(self, stage):
        bugs = [
            stage.pause(name, "mapped") for name in filter(stage.can_play, OLDER_THAN_THE_MONITOR)
        ]
        sound = stage.pause(CPU_BUG, "mapped", "--control")
        with Monitor(stage.guest) as monitor:
            reports = [paused.finish() for paused in bugs]
            sound_report = sound.finish()
            alerts = alerts_among(monitor.records())
        assert_all(reports, lambda one: has_its_alert(one, alerts, "reported", saw_the_map=False))
        assert_all([sound_report], is_sound)
        assert len(alerts) == len(reports)

    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with stage.monitor() as monitor:
            yield monitor

    def test_a_recognized_stack_is_the_one_that_the_unwinder_gives(self, stage, monitor):
        """Only the last page that was faulted in dangles."""

        def map_stack(pages):
            stage.play("batch-frees-one-mapped.vmf_insert_pfn.pages", "--pages", pages)
            (alert,) = alerts_among(monitor.records())
            return alert["map_stack"]

        monitor.records()
        unwound = map_stack(2)
        before = monitor.status()["counters"]["stacks_recognized"]
        assert [map_stack(500) for _ in range(3)] == [unwound] * 3
        assert monitor.status()["counters"]["stacks_recognized"] > before

    def test_every_bug_gives_its_one_alert(self, stage, monitor):
        assert_each_is_reported(stage, monitor, stage.bugs(with_profile=True))

    def test_copies_give_one_alert_in_whatever_order_they_are_found(self, stage, monitor):
        """At the same addresses, the trail of an earlier free leads to some of the copies first."""
        randomize = "sysctl -w kernel.randomize_va_space="
        stage.guest.run(f"{randomize}0")
        try:
            assert_each_is_reported(stage, monitor, [FORKED_COPIES, FORKED_COPIES, CPU_BUG] * 15)
        finally:
            stage.guest.run(f"{randomize}2")

    def test_controls_are_silent(self, stage, monitor):
        assert_silent(stage, monitor, [*stage.bugs(with_profile=True), *EXTRA_PUTS], "--control")

    def test_look_alikes_are_silent(self, stage, monitor):
        assert_silent(stage, monitor, stage.look_alikes(with_profile=True))

    # Last, because the kernel's count of the page stays wrong.
    def test_an_extra_put_gives_its_one_alert(self, stage, monitor):
        stage.guest.check_console()
        stage.guest.expect_splat("Bad page (state|map) in process scenario")
        reports = stage.play_each(EXTRA_PUTS)
        alerts = alerts_among(monitor.records())
        assert_all(reports, lambda one: has_its_alert(one, alerts, "reported"))
