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
    of_kind,
)
from scenarios.stage import CPU_BUG, IOMMU_BUG, boot, kernels_where

# It builds each release from the git history, which a shallow clone lacks.
pytestmark = [pytest.mark.long, kernels_where(lambda target: target.arch == HOST)]

RELEASES = ["36db94d"]
GPU_BUG = "free-while-mapped.gpu_insert.pool"
REPEATS = 20


def daemon_of(commit):
    def build(out):
        host.run("git", "-C", REPOSITORY, "archive", "-o", out / "source.tar", commit)
        host.run("tar", "-xf", "source.tar", cwd=out)
        host.run("make", "-j", "-l2", "build/dmguardd", cwd=out, env={"MAKEFLAGS": ""})

    return cache.directory(f"releases/{commit}", build) / "build/dmguardd"


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel, timeout=300) as stage:
        yield stage


@pytest.fixture(params=RELEASES)
def released_daemon(request):
    return daemon_of(request.param)


def leave_alerts_waiting(stage, monitor, released_daemon):
    """Returns the reports of bugs that the release's programs saw after its daemon had gone."""
    stage.guest.run("mv /bin/dmguardd /bin/dmguardd.new")
    stage.guest.put("/bin/dmguardd", released_daemon)
    monitor.__enter__()
    stage.guest.run("mv /bin/dmguardd.new /bin/dmguardd")
    monitor.skip_records()
    assert monitor.end("USR2") == 0
    looped = stage.play(CPU_BUG, "--pages", 3, "--repeat", REPEATS)
    return [looped, *stage.play_each([IOMMU_BUG, GPU_BUG])]


def assert_delivered(reports, records, response):
    alerts = alerts_among(records)
    assert_all(reports[1:], lambda one: has_its_alert(one, alerts, response))
    assert_no_other_alert(reports, alerts)
    assert len(alerts) == len(reports)
    repeats = of_kind(records, "repeats")
    assert {one["fingerprint"] for one in repeats} == {alerts[0]["fingerprint"]}
    assert sum(one["count"] for one in repeats) == REPEATS - 1


@pytest.mark.parametrize(("mode", "response"), [("audit", "reported"), ("block", "blocked")])
def test_the_next_daemon_delivers_them(stage, released_daemon, mode, response):
    monitor = stage.monitor(mode)
    reports = leave_alerts_waiting(stage, monitor, released_daemon)
    records = monitor.start().records()
    assert_delivered(reports, records, response)
    causes = {one["cause"] for one in of_kind(records, "coverage-lost")}
    assert "state_rebuilt" in causes and "alerts_unreadable" not in causes

    if mode == "block":
        assert_each_is_blocked(stage, monitor, [CPU_BUG, IOMMU_BUG, GPU_BUG])
    monitor.stop()
    assert stage.guest.run("bpf_objects count").stdout == "0\n"


def test_detach_writes_them_to_the_releases_log(stage, released_daemon):
    monitor = stage.monitor("audit")
    reports = leave_alerts_waiting(stage, monitor, released_daemon)
    stage.guest.run("dmguard detach")
    assert_delivered(reports, monitor.records(), "reported")
    assert stage.guest.run("bpf_objects count").stdout == "0\n"
