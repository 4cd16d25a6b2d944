# SPDX-License-Identifier: GPL-2.0
"""The life of a profile: attached, traced, refused, opted into, and gone with its module."""

import json
import shutil

import pytest

from guest.auditing import audit
from lab import host
from lab.monitor import Monitor
from scenarios.expectations import (
    alerts_among,
    assert_all,
    has_its_alert,
    is_blocked,
    killed_pids,
    of_kind,
)
from scenarios.stage import CPU_BUG, DRIVER, DRIVER_SOURCE, PROFILE, boot

POOL_BUG = "free-while-mapped.vmf_insert_pfn.pool"
GPU_BUG = "free-while-mapped.gpu_insert.pages"
FOLDER = "/etc/dmguard/profiles"
# More calls of one function than the kernel watches the returns of, on two CPUs.
SLEEPERS = 14
LONGEST_QUARANTINE_SECONDS = 3


def profile_with(**keys):
    return json.loads((DRIVER_SOURCE / "profile.json").read_text()) | keys


def profiles(monitor):
    return {one["name"]: one for one in monitor.status()["profiles"]}


def assert_bugs_get(response, stage, monitor, rule=None):
    monitor.records()
    reports = stage.play_each([POOL_BUG, GPU_BUG])
    alerts = alerts_among(monitor.records())
    assert_all(reports, lambda one: has_its_alert(one | {"rule": rule}, alerts, response))
    if response == "blocked":
        assert_all(reports, is_blocked)
    return reports, alerts


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel) as stage:
        yield stage


class TestAmongBadProfiles:
    @pytest.fixture(scope="class")
    def monitor(self, stage):
        sleeper = {"prototype": "int buggy_sleep_locked(void)", "event": "end", "at": "exit"}
        good = profile_with(not_covered=["More than a socket takes by default. " * 20000])
        good["functions"].append(sleeper | {"space": "1"})
        stage.guest.put(f"{FOLDER}/good.json", json.dumps(good))
        changed = json.dumps(profile_with(name="changed")).replace("u64 size", "u32 size")
        stage.guest.put(f"{FOLDER}/changed.json", changed)
        stage.guest.put(f"{FOLDER}/torn.json", changed[:100])
        stage.guest.run(f"mkfifo {FOLDER}/pipe.json")
        btf = stage.profile_arguments()[2:]
        with Monitor(stage.guest, "block", {"profiles": {"disable": ["ttm"]}}, btf) as monitor:
            stage.guest.run(f"rm -r {FOLDER}")
            yield monitor

    def test_each_refusal_names_its_cause(self, monitor):
        lost = {one["dmguard"].get("profile"): one["message"] for one in monitor.records()}
        assert "buggy_gpu_remove: the prototype differs" in lost["changed"]
        assert "u64 size" in lost["changed"]
        assert "not valid JSON" in lost[f"{FOLDER}/torn.json"]
        assert "not a regular file" in lost[f"{FOLDER}/pipe.json"]
        states = {name: one["state"] for name, one in profiles(monitor).items()}
        assert [states[name] for name in (PROFILE, "changed", "ttm", "kgsl")] == [
            "live", "refused", "disabled", "waiting"
        ]  # fmt: skip
        assert monitor.status()["coverage"]["lost"] == ["profile_refused"]
        assert "changed is refused: buggy_gpu_remove" in monitor.guest.run("dmguard status").stdout

    def test_the_good_one_blocks(self, stage, monitor):
        _, alerts = assert_bugs_get("blocked", stage, monitor)
        assert [(one["profile"], one["freed_to"]) for one in alerts] == [
            (PROFILE, "pool"), (PROFILE, "allocator")
        ]  # fmt: skip

    @pytest.mark.parametrize("name", [POOL_BUG, GPU_BUG])
    def test_an_audit_lists_what_only_the_daemon_knows(self, stage, monitor, name):
        paused = stage.pause(name, "dangling", "--pages", 3)
        findings = audit(stage.guest, status=1)["findings"]
        text = stage.guest.run("dmguard audit", check=False).stdout
        report = paused.finish()
        (finding,) = [one for one in findings if "profile" in one]
        assert (finding["profile"], finding["domain"]) == (PROFILE, report["domain"])
        assert int(finding["pfn"], 16) == int(report["pfn"], 16)
        assert finding["process"]["uid"] == report["uid"]
        assert f"A table ({report['domain']}) that dmguardd watches maps" in text
        assert audit(stage.guest, status=0)["findings"] == []
        monitor.records()

    def test_trace_shows_decoded_events(self, stage, monitor):
        pid = stage.guest.run(
            f"""dmguard profile trace --json {PROFILE} >/tmp/trace 2>/tmp/said &
            await /tmp/said; echo $!"""
        ).stdout
        freed = stage.play(POOL_BUG)
        mapped = stage.play(GPU_BUG, "--control")
        stage.guest.run(f"until grep -q '\"end\"' /tmp/trace; do usleep 20000; done; kill {pid}")
        events = [json.loads(line) for line in stage.guest.read("/tmp/trace").splitlines()]

        def of(kind):
            return [event for event in events if event["event"] == kind]

        assert set(freed["pfns"]) <= {event["pfn"] for event in of("alloc")}
        assert any(event["refused"] for event in of("free"))
        (made,), (removed,) = of("map"), of("unmap")
        assert (made["pfn"], made["address"]) == (mapped["pfn"], mapped["address"])
        assert made["pid"] == mapped["children"][0]["pid"]
        for key in ("space", "address", "pages"):
            assert removed[key] == made[key]
        assert stage.guest.run("dmguard profile trace absent", check=False).status == 2

    def test_after_missed_events_it_begins_anew_and_keeps_what_it_held(self, stage, monitor):
        dangling = stage.pause(GPU_BUG, "dangling")
        monitor.records()
        stage.guest.run(
            f"""for n in $(seq {SLEEPERS}); do scenario sleep-locked & all="$all $!"; done
            for pid in $all; do
                until grep -q buggy_sleep_locked /proc/$pid/stack; do usleep 20000; done
            done
            kill $all; wait"""
        )
        assert monitor.status()["counters"]["profile_missed"] > 0
        stage.guest.wait_until(lambda: "profile_missed" not in monitor.status()["coverage"]["lost"])
        records = monitor.records()
        for kind in ("coverage-lost", "coverage-restored"):
            assert "profile_missed" in [one["cause"] for one in of_kind(records, kind)]
        stage.guest.run(f"sleep {LONGEST_QUARANTINE_SECONDS}")
        report = dangling.finish()
        assert (report["handed_out"], report["reads"]) == (0, "old-owner")
        assert_bugs_get("blocked", stage, monitor)

    def test_it_goes_and_comes_with_its_module(self, stage, monitor):
        monitor.records()
        stage.guest.run(f"rmmod {DRIVER}")
        assert profiles(monitor)[PROFILE]["state"] == "waiting"
        stage.guest.run(f"insmod /lib/modules/{DRIVER}.ko")
        stage.guest.run(
            f"until [ $(grep -c profile-attached {monitor.log_path}) = 2 ]; do usleep 20000; done"
        )
        assert [one["profile"] for one in of_kind(monitor.records(), "profile-detached")] == [
            PROFILE
        ]
        assert_bugs_get("blocked", stage, monitor)

        # The daemon does not see the module absent.
        stage.guest.run(
            f"""kill -STOP {monitor.pid}; rmmod {DRIVER} && insmod /lib/modules/{DRIVER}.ko
            ended=$?; kill -CONT {monitor.pid}; exit $ended"""
        )
        assert_bugs_get("blocked", stage, monitor)


@pytest.mark.kernels("amd64-6.12")
def test_a_profile_that_has_not_been_run_enforces_only_on_request(stage):
    arguments = stage.profile_arguments()
    stage.guest.put(arguments[1], json.dumps(profile_with(proof="matched")))
    with Monitor(stage.guest, "block", args=arguments) as monitor:
        reports, _ = assert_bugs_get("reported", stage, monitor, "unproved-profile")
        assert [killed_pids(report) for report in reports] == [[], []]
        report = stage.play(CPU_BUG)
        alerts = alerts_among(monitor.records())
        assert_all([report], lambda one: has_its_alert(one, alerts, "blocked"))

        # Its proof changes nothing else, so it still knows this mapping.
        mapped = stage.pause(GPU_BUG, "mapped")
        stage.guest.put(arguments[1], json.dumps(profile_with(proof="run")))
        stage.guest.run("dmguard reload")
        report, records = mapped.finish(), monitor.records()
        assert of_kind(records, "coverage-lost") == []
        assert_all([report], lambda one: has_its_alert(one, alerts_among(records), "blocked"))
    stage.guest.put(arguments[1], json.dumps(profile_with(proof="matched")))
    with Monitor(stage.guest, "block", {"profiles": {"enforce": [PROFILE]}}, arguments) as monitor:
        assert_bugs_get("blocked", stage, monitor)


def test_check_takes_btf_only_from_the_build_that_is_loaded(stage, tmp_path):
    copy = tmp_path / "driver.ko"
    shutil.copy(stage.guest.kernel.build_module(DRIVER_SOURCE), copy)
    host.run("pahole", "-J", copy)
    image = copy.read_bytes()
    build_id = stage.guest.read(f"/sys/module/{DRIVER}/notes/.note.gnu.build-id")
    command = f"dmguard profile check {stage.profile_arguments()[1]} --module-btf {DRIVER}=/tmp/ko"

    stage.guest.put("/tmp/ko", image)
    assert stage.guest.run(command).stdout.endswith(f"{PROFILE} fits {DRIVER}\n")
    stage.guest.put("/tmp/ko", image.replace(build_id, build_id[:-4] + b"else"))
    other = stage.guest.run(command, check=False)
    assert (other.status, "another build" in other.stderr) == (1, True)
    elsewhere = stage.guest.run(f"{command} --btf /sys/kernel/btf/vmlinux")
    assert elsewhere.stdout.endswith(f"{PROFILE} fits {DRIVER}\n")
