# SPDX-License-Identifier: GPL-2.0
"""A mode that this kernel cannot give is a clear error, never a silent weaker mode."""

import json

import pytest

from lab.monitor import Monitor
from scenarios.expectations import alerts_among, assert_all, dangles, of_kind
from scenarios.stage import CPU_BUG, DRIVER, WITH_LSM, WITHOUT_LSM, boot

LIVEPATCH = f"/sys/module/{DRIVER}/parameters/livepatch"


def refusal(stage, mode):
    """What the daemon says as it refuses to start."""
    ended = stage.guest.run(f"dmguardd --mode {mode} --alerts /tmp/alerts.json", check=False)
    assert ended.status != 0
    assert stage.guest.run("dmguard status", check=False).status != 0
    assert len(ended.stderr.splitlines()) == 1, ended.stderr
    assert_all([stage.play(CPU_BUG)], dangles)
    return ended.stderr


def assert_falls_back(stage, wanted, response):
    """With the policy's consent, the daemon says so once and enforces what it can."""
    with Monitor(stage.guest, None, {"mode": wanted, "fallback": True}) as monitor:
        stage.play(CPU_BUG)
        records = monitor.records()
    assert len(of_kind(records, "fallback")) == 1
    assert [alert["response"] for alert in alerts_among(records)] == [response]


class TestBlock:
    @pytest.fixture(scope="class")
    def stage(self, kernel):
        with boot(kernel) as stage:
            yield stage

    def test_without_the_gate(self, stage):
        assert "dmguard_gate" in refusal(stage, "block")
        assert_falls_back(stage, "block", "contained")

    def test_with_a_livepatch_in_the_way(self, stage):
        stage.guest.run(f"echo __free_pages_ok >{LIVEPATCH}")
        stage.guest.load_modules(stage.guest.kernel.build_gate())
        assert "livepatch" in refusal(stage, "block")
        assert_falls_back(stage, "block", "contained")


@WITH_LSM
class TestWithUbuntusLsmList:
    @pytest.fixture(scope="class")
    def stage(self, kernel):
        with boot(kernel, append="lsm=landlock,lockdown,yama,integrity,apparmor") as stage:
            stage.guest.load_modules(kernel.build_gate())
            yield stage

    @pytest.mark.parametrize(
        ("mode", "response", "securityfs"),
        [("contain", "contained", "umount"), ("block", "blocked", "mount -t securityfs none")],
    )
    def test_it_enforces_and_says_that_nobody_is_denied(self, stage, mode, response, securityfs):
        stage.guest.run(f"{securityfs} /sys/kernel/security", check=False)
        listed = stage.guest.run("test -e /sys/kernel/security/lsm", check=False)
        assert bool(listed.status) == (securityfs == "umount")
        with Monitor(stage.guest, mode) as monitor:
            stage.play(CPU_BUG)
            records, status = monitor.records(), monitor.status()
        assert [alert["response"] for alert in alerts_among(records)] == [response]
        assert len(of_kind(records, "no-denial")) == 1
        assert status["mode"] == mode
        assert (status["denies_devices"], status["coverage"]["complete"]) == (False, True)

    @pytest.mark.once
    def test_the_probe_names_the_step_that_brings_denial(self, stage):
        stage.guest.run("mount -t securityfs none /sys/kernel/security", check=False)
        _, *enforcing = stage.guest.run("dmguard probe").stdout.splitlines()[-3:]
        assert all("yes, but" in line and "lsm=" in line for line in enforcing), enforcing

    @pytest.mark.once
    def test_a_policy_can_insist_on_denial(self, stage):
        with Monitor(stage.guest, None, {"mode": "contain"}) as monitor:
            monitor.set_policy({"mode": "contain", "require": ["denial"]})
            stage.guest.run("dmguard reload", check=False)
            status = json.loads(stage.guest.run("dmguard status --json", check=False).stdout)
        assert (status["live"], status["unmet_requirements"]) == (False, ["denial"])


@WITHOUT_LSM
@pytest.mark.long
@pytest.mark.everywhere
def test_a_reload_into_contain_says_once_that_nobody_is_denied(kernel):
    with boot(kernel) as stage, Monitor(stage.guest, None, {}) as monitor:
        assert of_kind(monitor.records(), "no-denial") == []
        monitor.set_policy({"mode": "contain"})
        for expected in (1, 0):
            stage.guest.run("dmguard reload")
            assert len(of_kind(monitor.records(), "no-denial")) == expected


def test_dmguard_off_keeps_everything_from_loading(kernel):
    with boot(kernel, append="dmguard_off") as stage:
        stage.guest.put("/tmp/gate.ko", kernel.build_gate())
        assert stage.guest.run("insmod /tmp/gate.ko", check=False).status != 0
        ended = stage.guest.run("dmguardd --alerts /tmp/alerts.json", check=False)
        assert "dmguard_off" in ended.stderr
        assert stage.guest.run("dmguard status", check=False).status != 0
