# SPDX-License-Identifier: GPL-2.0
"""A map races a free on two CPUs, and no round ends Freed-Mapped unnoticed."""

import pytest

from lab.monitor import Monitor
from scenarios.stage import boot

ROUNDS = [2_000, pytest.param(100_000, marks=pytest.mark.long)]
DOMAINS = ["cpu", "iommu"]
ROOMY = {"limits": {"quarantine_pages": 131072}}


@pytest.fixture(scope="module")
def stage(kernel):
    # Clearing a page widens the window between its last put and the free list.
    with boot(kernel, append="init_on_free=1") as stage:
        yield stage


def race(stage, monitor, domain, rounds):
    """The driver's account of the rounds, with the violations that the monitor counted."""
    before = monitor.status()["counters"]["violations"]
    (outcome,) = stage.run_commands([f"scenario race {domain} {rounds}"])
    outcome["noticed"] = monitor.status()["counters"]["violations"] - before
    print(outcome)

    assert outcome["rounds"] >= rounds
    seen = ("map_first", "free_first", "overlapped", "in_window", "live_buddy")
    assert [case for case in seen if not outcome[case]] == []
    return outcome


class TestAudit:
    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with Monitor(stage.guest) as monitor:
            yield monitor

    @pytest.mark.parametrize("rounds", ROUNDS)
    @pytest.mark.parametrize("domain", DOMAINS)
    def test_every_round_is_noticed_once(self, stage, monitor, domain, rounds):
        outcome = race(stage, monitor, domain, rounds)
        assert outcome["mapped"] == outcome["rounds"]
        # The probe that block mode is judged by does find such pages.
        assert outcome["mapped_and_free"] > 0.9 * outcome["rounds"]
        assert outcome["noticed"] == outcome["rounds"]


class TestBlock:
    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with Monitor(stage.guest, "block", ROOMY) as monitor:
            yield monitor

    @pytest.mark.parametrize("rounds", ROUNDS)
    @pytest.mark.parametrize("domain", DOMAINS)
    def test_no_round_ends_mapped_and_free(self, stage, monitor, domain, rounds):
        outcome = race(stage, monitor, domain, rounds)
        assert outcome["mapped_and_free"] == 0
        assert outcome["mapped"] + outcome["refused"] == outcome["rounds"]
        assert outcome["mapped"] > 0
        assert outcome["refused"] > 0
        assert outcome["noticed"] >= outcome["rounds"]
