# SPDX-License-Identifier: GPL-2.0
"""This build takes over a monitor that a release has pinned, with the alerts that wait in it."""

import pytest

from lab import REPOSITORY, cache, host
from lab.targets import HOST
from scenarios.expectations import (
    alerts_among,
    assert_all,
    assert_each_is_blocked,
    assert_no_other_alert,
    has_its_alert,
    holder_pids,
    killed_pids,
    of_kind,
)
from scenarios.stage import CPU_BUG, IOMMU_BUG, boot, kernels_where

# It builds each release from the git history, which a shallow clone lacks.
pytestmark = [pytest.mark.long, kernels_where(lambda target: target.arch == HOST)]

RELEASES = ["36db94d"]
GPU_BUG = "free-while-mapped.gpu_insert.pool"
BYSTANDER_PUTS = "heir-gets-the-page.vm_insert_page.pages"
REPEATS = 20


def built_tree(commit):
    def build(out):
        host.run("git", "-C", REPOSITORY, "archive", "-o", out / "source.tar", commit)
        host.run("tar", "-xf", "source.tar", cwd=out)
        host.run("make", "-j", "-l2", "build/dmguardd", cwd=out, env={"MAKEFLAGS": ""})

    return cache.directory(f"releases/{commit}", build)


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel, timeout=300) as stage:
        yield stage


@pytest.fixture(params=RELEASES)
def release(request):
    return built_tree(request.param)


def leave_pinned(stage, monitor, release):
    """Run the release's daemon and gate, and end the daemon as an upgrade does."""
    stage.guest.run("mv /bin/dmguardd /bin/dmguardd.new")
    stage.guest.put("/bin/dmguardd", release / "build/dmguardd")
    stage.guest.load_modules(stage.guest.kernel.build_gate(release))
    monitor.__enter__()
    stage.guest.run("mv /bin/dmguardd.new /bin/dmguardd")
    monitor.skip_records()
    assert monitor.end("USR2") == 0


def play_bugs(stage):
    looped = stage.play(CPU_BUG, "--pages", 3, "--repeat", REPEATS)
    return [looped, *stage.play_each([IOMMU_BUG, GPU_BUG])]


def assert_delivered(reports, records, response):
    alerts = alerts_among(records)
    assert_all(reports[1:], lambda one: has_its_alert(one, alerts, response))
    assert_no_other_alert(reports, alerts)
    assert len(alerts) == len(reports)
    # A record of repeats also counts the further pages of one violation.
    counts = {one["fingerprint"]: 0 for one in alerts}
    for one in of_kind(records, "repeats"):
        counts[one["fingerprint"]] += one["count"]
    assert list(counts.values()) == [REPEATS - 1, 0, 0]


def test_the_next_daemon_delivers_them(stage, release):
    monitor = stage.monitor("audit")
    leave_pinned(stage, monitor, release)
    reports = play_bugs(stage)
    records = monitor.start().records()
    assert_delivered(reports, records, "reported")
    causes = {one["cause"] for one in of_kind(records, "coverage-lost")}
    assert "state_rebuilt" in causes and "alerts_unreadable" not in causes
    monitor.stop()
    assert stage.guest.run("bpf_objects count").stdout == "0\n"


def test_none_is_lost_when_the_gate_is_replaced(stage, release):
    monitor = stage.monitor("block")
    leave_pinned(stage, monitor, release)
    reports = play_bugs(stage)
    stage.guest.run("dmguard detach && until rmmod dmguard_gate; do usleep 100000; done")
    stage.guest.load_modules(stage.guest.kernel.build_gate())
    assert_delivered(reports, monitor.start().records(), "blocked")
    assert_each_is_blocked(stage, monitor, [CPU_BUG, IOMMU_BUG, GPU_BUG])
    monitor.stop()
    stage.guest.run("until rmmod dmguard_gate; do usleep 100000; done")


@pytest.mark.parametrize("mode", ["block", "contain"])
def test_an_ordinary_mappings_holder_is_named_and_not_said_to_be_killed(stage, release, mode):
    if mode == "contain":
        stage.guest.expect_splat("Bad page (state|map) in process scenario|Bad rss-counter state")
    # The release's gate is too old for this daemon.
    monitor = stage.monitor(mode, {"fallback": True})
    leave_pinned(stage, monitor, release)
    paused = stage.pause(BYSTANDER_PUTS, "dangling")
    alerts = alerts_among(monitor.start().records())
    report = paused.finish()
    monitor.stop()
    assert report["freer_pid"] not in holder_pids(report)
    assert [one["holders"] for one in alerts] == [holder_pids(report)]
    assert (alerts[0]["holders_killed"], killed_pids(report)) == (False, [])


def test_detach_writes_them_to_the_releases_log(stage, release):
    monitor = stage.monitor("audit")
    leave_pinned(stage, monitor, release)
    reports = play_bugs(stage)
    stage.guest.run("dmguard detach")
    assert_delivered(reports, monitor.records(), "reported")
    assert stage.guest.run("bpf_objects count").stdout == "0\n"
