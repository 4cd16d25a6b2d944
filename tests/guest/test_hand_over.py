# SPDX-License-Identifier: GPL-2.0
"""The monitor outlives its daemon: crashes, restarts, upgrades, and detaching."""

import json
from itertools import chain

import pytest

from guest import altered_btf
from lab import Guest
from lab.monitor import Monitor
from scenarios.expectations import (
    alerts_among,
    assert_all,
    assert_each_is_blocked,
    assert_no_other_alert,
    assert_silent,
    has_its_alert,
    holder_pids,
    is_blocked,
    killed_pids,
    of_kind,
)
from scenarios.stage import BYSTANDER_FREES, CPU_BUG, IOMMU_BUG, boot

PINS = "/sys/fs/bpf/dmguard"
# Offsets in struct metadata_header, which never changes.
BUILD, STATE_FORMAT, EVENT_FORMAT = 8, 16, 24
BURST = 60


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel, timeout=300) as stage:
        yield stage


def attached(guest):
    return int(guest.run("bpf_objects count").stdout)


def pretend_another(guest, *offsets):
    for offset in offsets:
        guest.run(f"bpf_objects flip {PINS}/*/map-ledger {offset}")


def one_bug_per_domain(stage):
    gpu = [one for one in stage.catalog if one["domain"] == "gpu" and one["kind"]]
    early_free = next(one for one in gpu if one["name"].startswith("free-while-mapped."))
    return [CPU_BUG, IOMMU_BUG, early_free["name"]]


def assert_reported(reports, records, response="reported"):
    alerts = alerts_among(records)
    assert_all(reports, lambda one: has_its_alert(one, alerts, response))
    assert_no_other_alert(reports, alerts)


def lost(records):
    """A guest that is short of CPU may also lose an event to recursion."""
    return {one["cause"] for one in of_kind(records, "coverage-lost")} - {"recursion_missed"}


class TestOneMonitor:
    """In this order, since each start of new programs takes long."""

    @pytest.fixture(scope="class")
    def running_monitor(self, stage):
        with stage.monitor(None, {"limits": {"kills_per_minute": 10000}}) as monitor:
            yield monitor

    @pytest.fixture
    def monitor(self, running_monitor):
        running_monitor.records()
        return running_monitor

    @pytest.mark.parametrize("signal", ["KILL", "USR2"])
    def test_alerts_without_a_daemon_are_delivered_by_the_next(self, stage, monitor, signal):
        bugs = one_bug_per_domain(stage)
        mapped_before = [stage.pause(name, "mapped") for name in bugs]
        assert monitor.end(signal) == (137 if signal == "KILL" else 0)
        reports = [paused.finish() for paused in mapped_before] + stage.play_each(bugs)
        records = monitor.start().records()
        assert_reported(reports, records)
        assert [one["resumed"] for one in of_kind(records, "start")] == ["kept"]
        assert len(of_kind(records, "hand-over")) == (signal == "USR2")
        assert not lost(records)

    def test_kills_during_a_burst_lose_and_double_nothing(self, stage, monitor):
        """The daemon is killed as soon as it has written anything, over and over."""
        monitor.end("KILL")
        reports = stage.play_each([CPU_BUG] * BURST)
        log, folder = monitor.log_path, monitor.log_path.rpartition("/")[0]
        kills = stage.guest.run(
            f"""alerts() {{ grep -c '"kind":"alert"' {log}; }}
            goal=$(($(alerts) + {BURST}))
            while had=$(alerts) && [ $had -lt $goal ]; do
                dmguardd --alerts {log} --policy {folder}/policy.json \\
                    {" ".join(stage.profile_arguments())} 2>/tmp/said &
                until grep -q free-before /tmp/said; do :; done
                kill -KILL $!; wait $!; : >/tmp/said; echo killed
            done"""
        ).stdout.split()
        monitor.start()
        lines = stage.guest.read(log).splitlines()
        whole = [json.loads(line) for line in lines if line.count(b"{") == line.count(b"}") > 0]
        pids = {pid for report in reports for pid in holder_pids(report)}
        own = [one for one in whole if one.get("process", {}).get("pid") in pids]
        assert len(kills) > 1
        assert_reported(reports, own)
        assert len({one["event"]["id"] for one in whole}) == len(whole)
        monitor.skip_records()

    def test_an_upgrade_keeps_the_tables(self, stage, monitor):
        bugs = one_bug_per_domain(stage)
        mapped_before = [stage.pause(name, "mapped") for name in bugs]
        controls = [stage.pause(name, "mapped", "--control") for name in bugs]
        before = attached(stage.guest)
        monitor.end("USR2")
        pretend_another(stage.guest, BUILD)
        monitor.start()
        for control in controls:
            control.finish()
        reports = [paused.finish() for paused in mapped_before]
        records = monitor.records()
        assert_reported(reports, records)
        assert monitor.status()["resumed"] == "replaced"
        stage.guest.wait_until(lambda: attached(stage.guest) == before)
        assert not lost(records)

    @pytest.mark.long
    def test_bugs_and_controls_that_run_through_an_upgrade(self, stage, monitor):
        """Both builds see these for a while. Each bug has one alert, and no control has any."""
        monitor.end("USR2")
        pretend_another(stage.guest, BUILD)
        plays = "\n".join(
            f"scenario run {name} --uid $((uid += 1)) >>/tmp/bugs\n"
            f"scenario run {name} --uid $uid --control >/dev/null"
            for name in one_bug_per_domain(stage)
        )
        stage.guest.run(
            f"""touch /tmp/go; uid=20000
            (while [ -e /tmp/go ]; do {plays}; usleep 500000; done
            touch /tmp/over) >/dev/null 2>&1 &"""
        )
        monitor.start()
        stage.guest.run("rm /tmp/go; until [ -e /tmp/over ]; do usleep 20000; done")
        reports = [json.loads(line) for line in stage.guest.read("/tmp/bugs").splitlines()]
        assert_reported(reports, monitor.records())
        assert monitor.status()["hooks"][0]["missed"] == 0

    def test_a_reload_with_a_broken_profile_changes_nothing(self, stage, monitor):
        mapped = stage.pause(one_bug_per_domain(stage)[-1], "mapped")
        stage.guest.run("echo , >>/tmp/buggy.json; echo [ >>/tmp/buggy.json")
        refused = stage.guest.run("dmguard reload", check=False)
        stage.profile_arguments()
        assert refused.status == 2 and "/tmp/buggy.json" in refused.stderr
        assert_reported([mapped.finish()], monitor.records())

    def test_enforcement_goes_on_without_a_daemon(self, stage, monitor):
        stage.guest.load_modules(stage.guest.kernel.build_gate())
        monitor.set_policy({"mode": "block"})
        assert "block" in stage.guest.run("dmguard reload").stdout
        monitor.end("KILL")
        reports = stage.play_each(one_bug_per_domain(stage))
        alerts = alerts_among(monitor.start().records())
        assert_all(
            reports, lambda one: chain(is_blocked(one), has_its_alert(one, alerts, "blocked"))
        )
        assert_each_is_blocked(stage, monitor, [CPU_BUG])

    @pytest.mark.long
    def test_a_holder_is_killed_between_two_daemons(self, stage, monitor):
        monitor.set_policy({"mode": "contain"})
        stage.guest.run("dmguard reload")
        monitor.end("USR2")
        report = stage.play(BYSTANDER_FREES, "--await-kill")
        assert killed_pids(report) == holder_pids(report) != []
        assert_reported([report], monitor.start().records(), "contained")
        assert not stage.guest.run(f"ls {PINS}/*/link-sys_exit", check=False).stdout
        assert_silent(stage, monitor, one_bug_per_domain(stage), "--control")

    @pytest.mark.long
    def test_a_start_that_fails_leaves_the_monitor_running(self, stage, monitor):
        monitor.end("KILL")
        before = attached(stage.guest)
        with altered_btf.hidden(stage.guest):
            failed = stage.guest.run("dmguardd --alerts /tmp/failed", check=False, timeout=120)
        assert failed.status == 1 and "runs on" in failed.stderr
        assert attached(stage.guest) == before
        assert monitor.start().status()["resumed"] == "kept"

    @pytest.mark.long
    def test_state_of_another_version_is_rebuilt_and_that_is_said(self, stage, monitor):
        monitor.set_policy({})
        older = stage.pause(CPU_BUG, "mapped")
        monitor.end("KILL")
        unread = stage.play(CPU_BUG, "--await-kill")
        pretend_another(stage.guest, BUILD, STATE_FORMAT)
        records = monitor.start().records()
        assert_reported([unread], records, "contained")
        assert lost(records) == {"state_rebuilt"}
        assert monitor.status()["resumed"] == "rebuilt"

        report = older.finish()
        alerts = alerts_among(monitor.records())
        assert_all([report], lambda one: has_its_alert(one, alerts, "reported", saw_the_map=False))

    def test_detach_ends_the_daemon_and_leaves_nothing(self, stage, monitor):
        assert json.loads(stage.guest.run("dmguard detach --json").stdout) == {"detached": True}
        assert attached(stage.guest) == 0
        assert monitor.wait() == 0
        assert stage.guest.run("ls /sys/fs/bpf").stdout.split().count("dmguard") == 0
        assert json.loads(stage.guest.run("dmguard detach --json").stdout) == {"detached": False}


def test_detach_without_a_daemon_writes_the_last_alerts(stage):
    with Monitor(stage.guest) as monitor:
        monitor.end("KILL")
        report = stage.play(CPU_BUG)
        assert attached(stage.guest)
        stage.guest.run("dmguard detach")
        records = monitor.records()
    assert attached(stage.guest) == 0
    assert_reported([report], records)
    assert records[-1]["dmguard"]["kind"] == "detach"


@pytest.mark.long
def test_events_of_another_version_are_not_read(stage):
    with Monitor(stage.guest) as monitor:
        monitor.end("KILL")
        stage.play(CPU_BUG)
        pretend_another(stage.guest, BUILD, STATE_FORMAT, EVENT_FORMAT)
        records = monitor.start().records()
    assert not alerts_among(records)
    assert lost(records) == {"state_rebuilt", "alerts_unreadable"}
    assert attached(stage.guest) == 0


@pytest.mark.long
def test_a_monitor_that_has_lost_a_pin_is_rebuilt(stage):
    with Monitor(stage.guest) as monitor:
        monitor.end("KILL")
        stage.guest.run(f"rm {PINS}/*/link-*free*")
        assert lost(monitor.start().records()) == {"state_rebuilt"}
        assert_reported([stage.play(CPU_BUG)], monitor.records())


@pytest.mark.long
def test_history_over_the_small_table_of_stacks_is_warned_of(stage):
    warning = "too small for history"
    with Monitor(stage.guest, policy={}) as monitor:
        monitor.set_policy({"history": True})
        assert warning in stage.guest.run("dmguard reload").stdout
        monitor.end("USR2")
        starts = [one for one in monitor.start().records() if one["dmguard"]["kind"] == "start"]
    assert [warning in one["message"] for one in starts] == [False, True]


@pytest.mark.long
def test_upgrades_under_disk_traffic_miss_no_unmap(kernel):
    """A record that has outlived its entry is counted as drift when its page is freed."""
    disk = ["-blockdev null-co,node-name=disk,read-zeroes=on", "nvme,drive=disk,serial=1"]
    with (
        Guest(kernel, devices=disk, modules=["nvme"], timeout=300) as guest,
        Monitor(guest, None, {}) as monitor,
    ):
        guest.run(
            """for reader in 1 2 3; do
                while :; do dd if=/dev/nvme0n1 of=/dev/null bs=64k count=50 iflag=direct; done &
            done >/dev/null 2>&1"""
        )
        for history in (True, False, True):
            monitor.set_policy({"history": history})
            guest.run("dmguard reload")
        counters = monitor.status()["counters"]
        assert monitor.alerts() == []
    assert counters["iommu_pages_mapped"] > 1000
    assert counters["drift"] == 0
