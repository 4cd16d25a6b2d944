# SPDX-License-Identifier: GPL-2.0
"""The service does its jobs in its sandbox, and each fails without its capability."""

import json
import re

import pytest

from lab import REPOSITORY
from scenarios.stage import BYSTANDER_FREES
from system import bugs, image, packages
from system.machine import Debian

pytestmark = [pytest.mark.long, pytest.mark.kernels("amd64-6.12")]

PRIVATE = "/home/private"
POLICY = {"mode": "contain", "exceptions": [{"executable": f"{PRIVATE}/true", "reason": "a test"}]}


@pytest.fixture(scope="module")
def debian(kernel):
    package = packages.current().monitor
    with Debian(kernel, image.plain(kernel)) as debian:
        debian.install(package)
        debian.run(f"install -d -m 700 -o nobody {PRIVATE} && cp /bin/true {PRIVATE}")
        debian.set_policy(POLICY)
        yield debian


def starts(debian, *settings):
    debian.run("systemctl stop dmguardd dmguard-detach")
    debian.override("dmguardd", "Restart=no", *settings)
    return debian.run("systemctl start dmguardd", check=False).status == 0


def proves(hook):
    def job(debian):
        hooks = json.loads(debian.run("dmguard selftest --json").stdout)["hooks"]
        return {one["name"]: one["selftest"] for one in hooks}[hook] == "fired"

    return job


def names_the_guilty_function(debian):
    uid = bugs.play(debian)
    return ["buggy" in alert["message"] for alert in bugs.logged(debian, [uid])] == [True]


def kills_a_sleeping_holder(debian):
    done = debian.run(f"scenario run {BYSTANDER_FREES} --await-kill --uid 1000", check=False)
    return any(child["signal"] == "KILL" for child in json.loads(done.stdout)["children"])


def finds_a_private_executable(debian):
    return debian.status()["exceptions"][0]["active"]


JOBS = {
    "CAP_SYS_ADMIN": lambda debian: debian.status()["live"],
    "CAP_KILL": kills_a_sleeping_holder,
    "CAP_DAC_READ_SEARCH": finds_a_private_executable,
    "CAP_SYS_RAWIO": proves("remap_exit"),
}
# This kernel, in contain mode, shows no loss without these: see docs/service.md.
UNPROVED = {"CAP_SYSLOG", "CAP_SYS_RESOURCE"}


def test_the_unit_as_it_is_does_every_job(debian):
    unit = (REPOSITORY / "systemd/dmguardd.service").read_text()
    assert set(re.findall(r"CAP_\w+", unit)) == set(JOBS) | UNPROVED
    assert starts(debian)
    assert [name for name, job in JOBS.items() if not job(debian)] == []
    assert names_the_guilty_function(debian)


@pytest.mark.parametrize("capability", JOBS)
def test_a_job_fails_without_its_capability(debian, capability):
    started = starts(debian, f"CapabilityBoundingSet=~{capability}")
    assert started == (capability != "CAP_SYS_ADMIN")
    assert not (started and JOBS[capability](debian))


def test_kmsg_and_a_resilient_policy_work_inside_it(debian):
    debian.set_policy({"resilient": True})
    assert starts(debian, "Environment=DMGUARDD_OPTIONS=--kmsg", "TimeoutStopSec=2")
    assert debian.read(f"/proc/{debian.status()['pid']}/stat").split()[18] == b"-20"
    debian.expect_splat("dmguard")
    bugs.logged(debian, [bugs.play(debian)])
    assert "free-before-unmap" in debian.run("dmesg").stdout
    debian.run("systemctl stop dmguardd")
    debian.await_detached()
