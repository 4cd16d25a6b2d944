# SPDX-License-Identifier: GPL-2.0
"""The package's life on a Debian machine, from install to purge. The tests share one guest."""

import json
import re

import pytest

from system import bugs, image, packages
from system.machine import HERE, LOG, Debian

pytestmark = pytest.mark.kernels("amd64-6.12")


@pytest.fixture(scope="module")
def installed(kernel):
    package = packages.current().monitor
    with Debian(kernel, image.plain(kernel)) as debian:
        assert debian.attached() == []
        debian.install(package)
        yield debian


@pytest.fixture
def debian(installed):
    """A test that failed may have left a broken policy."""
    installed.set_policy({})
    installed.run("systemctl start dmguardd")
    return installed


def kinds_since(debian, count):
    return [record["dmguard"]["kind"] for record in debian.records()[count:]]


def test_installing_starts_the_monitor_and_not_the_shipper(installed):
    assert installed.unit("ActiveState") == "active"
    assert installed.unit("UnitFileState") == "enabled"
    # On a busy machine the kernel may skip a hook, which the monitor soon makes up for.
    installed.wait_until(lambda: installed.status()["coverage"]["lost"] == [])
    assert installed.attached()
    assert installed.unit("ActiveState", "dmguard-ship") == "inactive"
    assert installed.unit("UnitFileState", "dmguard-ship") == "disabled"
    modes = installed.run(f"stat -c '%a %U:%G' /var/log/dmguard {LOG}").stdout
    assert modes.splitlines() == ["2750 root:dmguard", "640 root:dmguard"]


def test_the_daemon_is_confined(debian):
    process = f"/proc/{debian.unit('MainPID')}"
    status = debian.read(f"{process}/status").decode()
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    assert int(re.search(r"CapEff:\t(\w+)", status)[1], 16).bit_count() == 6
    assert debian.read(f"{process}/oom_score_adj") == b"-1000\n"
    assert debian.run(f"[ {process}/ns/net -ef /proc/1/ns/net ]", check=False).status == 1


def test_the_self_test_proves_the_hooks_from_inside_the_sandbox(debian):
    hooks = json.loads(debian.run("dmguard selftest --json").stdout)["hooks"]
    fired = {hook["name"] for hook in hooks if hook["selftest"] == "fired"}
    # Only the trials that need /dev/mem, a time namespace and a disk call these.
    assert fired >= {"remap_exit", "insert_exit", "iommu_map_exit", "page_free", "split_pmd"}


def test_an_alert_reaches_the_journal_with_its_fields(debian):
    (alert,) = bugs.logged(debian, [bugs.play(debian)])
    (entry,) = debian.journal(f"MESSAGE={alert['message']}")
    expected = {
        "_SYSTEMD_UNIT": "dmguardd.service",
        "SYSLOG_IDENTIFIER": "dmguardd",
        "DMGUARD_ID": alert["event"]["id"],
        "DMGUARD_KIND": "free-before-unmap",
        "DMGUARD_SEVERITY": "high",
        "DMGUARD_PID": str(alert["process"]["pid"]),
        "DMGUARD_DOMAIN": "cpu",
        "DMGUARD_RESPONSE": "reported",
        "DMGUARD_FINGERPRINT": alert["dmguard"]["fingerprint"],
        "DMGUARD_FUNCTION": alert["dmguard"]["guilty"]["function"],
        "DMGUARD_MODULE": "dmguard_buggy",
    }
    assert {name: entry.get(name) for name in expected} == expected
    assert json.loads(entry["DMGUARD_JSON"]) == alert
    everything = debian.journal("_SYSTEMD_UNIT=dmguardd.service")
    assert sum(alert["message"] in one["MESSAGE"] for one in everything) == 1


def test_reload_takes_a_good_policy_and_refuses_a_bad_one(debian):
    pid = debian.unit("MainPID")
    debian.run(
        "install -d -m 700 -o nobody /home/private && cp /usr/local/bin/scenario /home/private/"
    )
    exception = {"executable": "/home/private/scenario", "reason": "a test"}
    debian.set_policy({"exceptions": [exception]})
    debian.run("systemctl reload dmguardd")

    debian.set_policy('{"mdoe": "block"}')
    assert debian.run("systemctl reload dmguardd", check=False).status
    (refusal,) = debian.journal("DMGUARD_KIND=policy-refused")
    assert "mdoe" in refusal["MESSAGE"]

    debian.run(f"/home/private/scenario run {bugs.CPU_BUG} --pages 1 --uid 1000")
    assert [one["hits"] for one in debian.status()["exceptions"]] == [1]
    assert bugs.logged(debian, [1000]) == []
    assert debian.unit("MainPID") == pid


@pytest.mark.parametrize("kills", [1, pytest.param(4, marks=pytest.mark.long)])
def test_kill_9_in_a_burst_loses_and_doubles_nothing(debian, kills):
    before = len(debian.records())
    with bugs.going_on(debian, pause_seconds=0) as uids:
        for _ in range(kills):
            pid = debian.unit("MainPID")
            # Struck just as it has written an alert, which it may not have passed on yet.
            debian.run(
                f"""count=$(wc -l <{LOG})
                until [ $(wc -l <{LOG}) -gt $((count + 5)) ]; do :; done
                kill -9 {pid}"""
            )
            debian.await_new_daemon(pid)
    bugs.assert_each_alerted_once(debian, uids, "reported")
    starts = [one for one in debian.records()[before:] if one["dmguard"]["kind"] == "start"]
    assert [one["dmguard"]["resumed"] for one in starts] == ["kept"] * kills


@pytest.mark.long
def test_restart_leaves_no_gap_even_with_a_broken_policy(debian):
    before = len(debian.records())
    with bugs.going_on(debian, pause_seconds=0.5) as uids:
        debian.run("systemctl restart dmguardd")
        debian.set_policy("{")
        assert debian.run("systemctl restart dmguardd", check=False).status
        # More failures than systemd puts up with by default.
        debian.wait_until(lambda: int(debian.unit("NRestarts")) > 5)
        debian.set_policy({})
        debian.await_shell("systemctl --quiet is-active dmguardd")
    bugs.assert_each_alerted_once(debian, uids, "reported")
    assert kinds_since(debian, before).count("hand-over") == 2
    assert "detach" not in kinds_since(debian, before)


@pytest.mark.long
def test_the_watchdog_spares_a_sound_daemon_and_replaces_a_hung_one(debian):
    debian.override("dmguardd", "WatchdogSec=12")
    debian.run("systemctl restart dmguardd")
    pid = debian.unit("MainPID")
    debian.run("sleep 26")
    assert debian.unit("MainPID") == pid

    debian.run(f"kill -STOP {pid}")
    uid = bugs.play(debian)
    debian.await_new_daemon(pid)
    debian.override("dmguardd")
    assert debian.journal("UNIT=dmguardd.service", "UNIT_RESULT=watchdog")
    bugs.assert_each_alerted_once(debian, [uid], "reported")


@pytest.mark.long
def test_an_unmet_requirement_is_not_ready_but_goes_on_watching(debian):
    debian.override("dmguardd", "TimeoutStartSec=60")
    debian.set_policy({"require": ["profile:mali-kbase"]})
    with bugs.going_on(debian, pause_seconds=1) as uids:
        assert debian.run("systemctl restart dmguardd", check=False).status
        assert debian.journal("UNIT=dmguardd.service", "UNIT_RESULT=timeout")
        debian.set_policy({})
        debian.override("dmguardd")
        debian.run("systemctl restart dmguardd")
    bugs.assert_each_alerted_once(debian, uids, "reported")


@pytest.mark.long
def test_the_shipper_delivers_with_a_secret_from_systemd(debian):
    debian.put("/usr/local/bin/receiver", HERE / "receiver.sh")
    debian.put("/root/token", "s3cret\n", mode=0o600)
    sink = {"name": "hook", "type": "webhook", "url": "http://127.0.0.1:8099/"}
    configuration = {"version": 1, "sinks": [sink | {"token_file": "token"}]}
    debian.put("/etc/dmguard/ship.json", json.dumps(configuration))
    debian.override("dmguard-ship", "LoadCredential=token:/root/token")
    debian.run(
        """systemd-run --unit receiver systemd-socket-activate --listen 127.0.0.1:8099 \
            --accept --inetd /usr/local/bin/receiver /run/received
        systemctl enable --now dmguard-ship"""
    )
    (alert,) = bugs.logged(debian, [bugs.play(debian)])
    debian.await_shell(f"grep -qF {alert['event']['id']} /run/received")
    as_nobody = "setpriv --reuid nobody --clear-groups --regid nogroup"
    assert '{sink="hook"}' in debian.run(f"{as_nobody} cat /run/dmguard-ship/metrics.prom").stdout
    assert b"Authorization: Bearer s3cret\n" in debian.read("/run/received")
    assert debian.run(f"stat -c %u /proc/{debian.unit('MainPID', 'dmguard-ship')}").stdout != "0\n"


# To dpkg, installing a version again is an upgrade too. It saves a build.
@pytest.mark.parametrize(
    "build", [packages.current, pytest.param(packages.later, marks=pytest.mark.long)]
)
def test_an_upgrade_leaves_no_gap_and_keeps_the_policy(debian, build):
    package, pid = build().monitor, debian.unit("MainPID")
    debian.set_policy({"limits": {"alert_burst": 77}})
    before = len(debian.records())
    with bugs.going_on(debian, pause_seconds=0.5) as uids:
        debian.install(package)
    assert debian.unit("MainPID") != pid
    assert f"_{debian.status()['version']}_" in package.name
    bugs.assert_each_alerted_once(debian, uids, "reported")
    assert "detach" not in kinds_since(debian, before)
    assert b"77" in debian.read("/etc/dmguard/policy.json")
    # No process, such as the shipper, is left with the old program.
    assert "dmguard" not in debian.run("ls -l /proc/[0-9]*/exe | grep deleted", check=False).stdout


@pytest.mark.long
def test_stop_detaches(debian):
    debian.run("systemctl stop dmguardd")
    assert debian.unit("Result") == "success"
    assert debian.records()[-1]["dmguard"]["kind"] == "detach"
    debian.await_detached()


@pytest.mark.long
@pytest.mark.parametrize("pause", ["RestartSec=1h", "ExecStartPre=sleep 1h"])
def test_stop_detaches_while_there_is_no_daemon(debian, pause):
    debian.override("dmguardd", pause)
    debian.run("systemctl kill --signal KILL dmguardd")
    state = "auto-restart" if pause.startswith("RestartSec") else "start-pre"
    debian.wait_until(lambda: debian.unit("SubState") == state)
    assert debian.attached()
    debian.run("systemctl stop dmguardd")
    debian.override("dmguardd")
    debian.await_detached()


def test_purge_leaves_nothing(debian):
    debian.run("rm -f /etc/dmguard/ship.json && rm -rf /run/systemd/system/dmguard*")
    debian.run("dpkg --purge dmguard")
    debian.await_detached()
    assert debian.leftovers() == []
