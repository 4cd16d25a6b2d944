# SPDX-License-Identifier: GPL-2.0
"""A driver's CI: the manual's steps word for word, and the ways in which it must not be green."""

import json
import re
import shutil
import subprocess
import textwrap
from xml.etree import ElementTree

import jsonschema
import pytest

from guest.auditing import audit, gaps, leaving_nothing, limits
from lab import REPOSITORY, Guest, host, programs, standards
from lab.check_driver import TRACEABLE_FLAGS
from lab.monitor import Monitor
from scenarios.expectations import of_kind

EXAMPLE = REPOSITORY / "examples/acme"
BUGS = {"acme_discard", "acme_purge", "acme_submit"}
PROFILE = "--profile /acme.json --module-btf acme=/acme.btf"
LOAD_AND_TEST = "sh -c 'insmod /acme.ko && acme_test && rmmod acme'"
# Has a process that is not the command's load the module, as udev would.
UNHELD_LOAD = "echo >/tmp/load; read _ </tmp/loaded"


def bug_lines():
    lines = (EXAMPLE / "acme.c").read_text().splitlines()
    return {number for number, line in enumerate(lines, 1) if "/* Bug:" in line}


def guilty(report):
    return {one["dmguard"]["guilty"]["function"] for one in report["findings"]}


@pytest.fixture
def checkout(tmp_path):
    top = tmp_path / "a checkout"
    shutil.copytree(EXAMPLE, top / "examples/acme")
    for name in ("scripts", "build"):
        (top / name).symlink_to(REPOSITORY / name)
    return top


def shell(folder, script):
    return subprocess.run(
        ["sh", "-ec", script], cwd=folder, capture_output=True, text=True, check=False, timeout=900
    )


def checked_reports(out):
    standards.check_junit(out / "junit.xml")
    sarif = json.loads((out / "audit.sarif").read_text())
    jsonschema.validate(sarif, standards.sarif_schema())
    return ElementTree.parse(out / "junit.xml").find("testsuite"), sarif["runs"][0]


@pytest.mark.kernels("amd64-6.12")
def test_the_manual_leads_from_source_to_red_and_then_to_green(kernel, checkout):
    manual = (REPOSITORY / "docs/driver-ci.md").read_text()
    guess, red, green = map(textwrap.dedent, re.findall(r"```sh\n(.*?) *```", manual, re.DOTALL))
    guessed = shell(checkout, guess)
    assert (guessed.returncode, guessed.stderr) == (0, "")

    failed = shell(checkout, red)
    assert failed.returncode == 1, failed.stdout + failed.stderr
    assert guilty(json.loads((checkout / "dmguard-out/audit.json").read_text())) == BUGS
    suite, run = checked_reports(checkout / "dmguard-out")
    places = [one["locations"][0]["physicalLocation"] for one in run["results"]]
    assert {one["artifactLocation"]["uri"] for one in places} == {"examples/acme/acme.c"}
    assert {one["region"]["startLine"] for one in places} == bug_lines()
    assert (suite.get("failures"), suite.get("errors")) == ("3", "0")
    assert {one.get("message").partition(": ")[0] for one in suite.iter("failure")} == {
        f"examples/acme/acme.c:{line}" for line in bug_lines()
    }
    assert all(f"/examples/acme/acme.c:{line}\n" in failed.stdout for line in bug_lines())

    passed = shell(checkout, green)
    assert passed.returncode == 0, passed.stdout + passed.stderr
    suite, run = checked_reports(checkout / "dmguard-out")
    assert (suite.get("failures"), suite.get("errors"), run["results"]) == ("0", "0", [])
    (profile,) = json.loads((checkout / "dmguard-out/audit.json").read_text())["profiles"]
    assert all(function["calls"] for function in profile["functions"])


@pytest.mark.kernels("amd64-6.12")
def test_its_own_failures_have_a_status_of_their_own_and_leave_no_old_report(kernel, checkout):
    (checkout / "dmguard-out").mkdir()
    (checkout / "dmguard-out/junit.xml").write_text("green")
    unloaded = shell(checkout, "scripts/check-driver --settle 0 examples/acme -- true")
    assert (unloaded.returncode, "loaded none" in unloaded.stderr) == (125, True)
    with (checkout / "examples/acme/acme.c").open("a") as source:
        source.write("#error not today\n")
    for arguments, complaint in [
        ("examples/acme -- true", "not today"),
        ("examples -- true", "no Kbuild or Makefile"),
        ("--profile absent.json examples/acme -- true", "absent.json"),
        ("--kernel amd64-2.6 examples/acme", "invalid choice"),
        ("--profile absent.json examples/acme", "need -- and a command"),
        ("examples/acme --", "needs a command"),
    ]:
        done = shell(checkout, f"scripts/check-driver {arguments}")
        assert (done.returncode, complaint in done.stderr) == (125, True), done.stderr
    assert not (checkout / "dmguard-out/junit.xml").exists()


@pytest.fixture(scope="module")
def guest(kernel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("acme")
    module = kernel.build_module(EXAMPLE, TRACEABLE_FLAGS)
    host.run(kernel.pahole, f"--btf_encode_detached={folder}/acme.btf", module)
    profile = host.run(
        REPOSITORY / "build/dmguard",
        "profile",
        "init",
        "acme",
        "--module-btf",
        f"acme={folder}/acme.btf",
        "--btf",
        kernel.image,
    )
    (folder / "acme.json").write_text(profile)
    files = {
        "/acme.ko": module,
        "/acme.btf": folder / "acme.btf",
        "/acme.json": folder / "acme.json",
    }
    tests = programs.build("acme_test", [EXAMPLE / "tests/acme_test.c"], kernel)
    with Guest(kernel, files=files, programs=[tests]) as guest:
        yield guest


def count_red_runs(guest, options, runs):
    return sum(
        guilty(audit(guest, f"{options} --settle 0 -- {LOAD_AND_TEST}", status=1)) == BUGS
        for _ in range(runs)
    )


@pytest.mark.newest
def test_a_module_that_the_command_loads_is_covered_from_its_first_use(guest):
    with leaving_nothing(guest):
        report = audit(
            guest, f"{PROFILE} --settle 0 --debug-info /acme.ko -- {LOAD_AND_TEST}", status=1
        )
    assert (guilty(report), gaps(report)) == (BUGS, {})
    assert {one["story"]["location"]["line"] for one in report["findings"]} == bug_lines()
    assert [(one["name"], one["state"]) for one in report["profiles"]] == [("acme", "detached")]


@pytest.mark.long
def test_so_it_is_in_50_audits_of_50(guest):
    assert count_red_runs(guest, PROFILE, 50) == 50


@pytest.mark.once
def test_a_profile_that_does_not_fit_the_module_that_the_command_loads_exits_2(guest, tmp_path):
    guest.put("/unfit.json", guest.read("/acme.json").replace(b"size_t size", b"u32 size"))
    options = PROFILE.replace("/acme.json", "/unfit.json")
    files = "--junit /tmp/junit.xml --sarif /tmp/audit.sarif"
    report = audit(guest, f"{options} {files} --settle 0 -- {LOAD_AND_TEST}", status=2)
    assert list(gaps(report)) == ["profile_refused"]
    assert "acme_vm_unmap: the prototype differs" in gaps(report)["profile_refused"]
    for name in ("junit.xml", "audit.sarif"):
        (tmp_path / name).write_bytes(guest.read(f"/tmp/{name}"))
    suite, run = checked_reports(tmp_path)
    assert (suite.get("errors"), run["invocations"][0]["executionSuccessful"]) == ("1", False)


@pytest.mark.once
class TestBesideADaemon:
    @pytest.fixture(scope="class")
    def monitor(self, guest):
        policy = {"limits": {"alert_burst": 1000}}
        with Monitor(guest, policy=policy, args=PROFILE.split()) as monitor:
            yield monitor

    def lateness(self, monitor):
        records = monitor.records()
        return [
            kind
            for kind in ("coverage-lost", "coverage-restored")
            for one in of_kind(records, kind)
            if one["cause"] == "profile_late"
        ]

    def test_a_module_that_the_command_loads_is_red_in_50_runs_of_50(self, guest, monitor):
        assert count_red_runs(guest, "", 50) == 50
        assert self.lateness(monitor) == []

    def test_a_load_without_a_use_loses_nothing(self, guest, monitor):
        with monitor.suspended():
            guest.run("insmod /acme.ko")
        assert self.lateness(monitor) == []
        guest.run("rmmod acme")

    @pytest.mark.parametrize("afterwards", ["", "&& rmmod acme"])
    def test_a_use_before_the_profile_is_lost_coverage(self, guest, monitor, afterwards):
        monitor.records()
        with monitor.suspended():
            guest.run(f"insmod /acme.ko && acme_test {afterwards}")
        assert self.lateness(monitor) == ["coverage-lost", "coverage-restored"]
        guest.run("rmmod acme", check=False)

    def test_that_lasts_while_the_driver_is_open_and_through_a_reload(self, guest, monitor):
        monitor.records()
        with monitor.suspended():
            guest.run("insmod /acme.ko")
            user = guest.run(
                "exec 3</dev/acme; sleep 1000 >/dev/null 2>&1 & echo $!"
            ).stdout.strip()
        assert self.lateness(monitor) == ["coverage-lost"]
        guest.run("dmguard reload")
        assert monitor.status()["coverage"]["lost"] == ["profile_late"]
        assert "profile_late" in limits(audit(guest, "--settle 0 -- true", status=0))
        guest.run(f"kill {user}; while [ -e /proc/{user}/fd/3 ]; do usleep 10000; done")
        assert monitor.status()["coverage"]["complete"]
        assert self.lateness(monitor) == ["coverage-restored"]
        guest.run("rmmod acme")

    def test_a_load_that_the_audit_cannot_hold_is_not_green(self, guest, monitor):
        guest.run(
            f"""mkfifo /tmp/load /tmp/loaded
            (read _ </tmp/load; kill -STOP {monitor.pid}; insmod /acme.ko; acme_test
             kill -CONT {monitor.pid}; echo >/tmp/loaded) >/dev/null 2>&1 &"""
        )
        report = audit(guest, f"--settle 0 -- sh -c '{UNHELD_LOAD}'", status=2)
        assert list(gaps(report)) == ["profile_late"]
        guest.run("rmmod acme")

    def test_what_the_command_leaves_behind_can_still_load_modules(self, guest, monitor):
        guest.run("mkfifo /tmp/later")
        guest.put(
            "/leave", "(read _ </tmp/later; insmod /acme.ko; echo $? >/tmp/result) >&- 2>&- &"
        )
        audit(guest, "--settle 0 -- sh /leave", status=0)
        assert guest.run("echo >/tmp/later; await /tmp/result; cat /tmp/result").stdout == "0\n"
        guest.run("rmmod acme")
        guest.wait_until(lambda: guest.run("pidof dmguard", check=False).status)


@pytest.mark.once
def test_an_exception_by_fingerprint_lets_one_bug_pass_until_it_expires(guest):
    guest.run("insmod /acme.ko")
    guest.put("/proved.json", guest.read("/acme.json").replace(b'"matched"', b'"run"'))
    with Monitor(guest, None, {}, PROFILE.replace("/acme.json", "/proved.json").split()) as monitor:
        guest.run("acme_test")
        alerts = [one["dmguard"] for one in monitor.alerts()]
        fingerprints = {one["guilty"]["function"]: one["fingerprint"] for one in alerts}

        def run_with(mode, functions, expires):
            exceptions = [
                {"fingerprint": fingerprints[name], "expires": expires, "reason": "Known."}
                for name in functions
            ]
            monitor.set_policy({"mode": mode, "exceptions": exceptions})
            said = guest.run("dmguard reload").stdout
            report = json.loads(
                guest.run("dmguard audit --json --settle 0 -- acme_test", check=False).stdout
            )
            assert gaps(report) == {}
            return said, report

        # acme_submit is in the map stack of acme_discard's bug too.
        _, report = run_with("audit", ["acme_submit"], "2999-01-01")
        assert guilty(report) == BUGS - {"acme_submit"}
        _, report = run_with("contain", sorted(BUGS), "2999-01-01")
        assert (report["result"], report["counters"]["excepted"]) == ("clean", 3)
        assert [one["hits"] for one in monitor.status()["exceptions"]] == [1, 1, 2]
        said, report = run_with("contain", sorted(BUGS), "2020-01-01")
        assert "exception 3 is inactive, since it has expired" in said
        assert report["command"]["signal"] == 9
    guest.run("rmmod acme")


@pytest.mark.once
def test_a_fingerprint_applies_at_once_to_a_process_whose_bug_has_had_its_alert(guest):
    guest.run("insmod /acme.ko")
    with Monitor(guest, policy={}, args=PROFILE.split()) as monitor:
        # The process stops after each round.
        pid = guest.run("acme_test --rounds >/dev/null 2>&1 & echo $!").stdout.strip()

        def records_of_a_round():
            guest.run(f"until grep -q '^State:.T' /proc/{pid}/status; do usleep 10000; done")
            return [one["dmguard"] for one in monitor.records() if "fingerprint" in one["dmguard"]]

        known = {one["fingerprint"] for one in records_of_a_round()}
        assert len(known) == len(BUGS)
        for excepted in (known, set()):
            monitor.set_policy(
                {"exceptions": [{"fingerprint": one, "reason": "Known."} for one in excepted]}
            )
            guest.run(f"dmguard reload && kill -CONT {pid}")
            assert {one["fingerprint"] for one in records_of_a_round()} == known - excepted
        guest.run(f"kill -9 {pid}; while [ -e /proc/{pid}/fd/1 ]; do usleep 10000; done")
    guest.run("rmmod acme")


@pytest.mark.once
def test_an_exception_for_a_function_that_the_kernel_lacks_is_inactive(guest):
    names = ["acme_purge", "acme_pruge", "page_to_pfn"]
    exceptions = [{"function": name, "reason": "Known."} for name in names]
    exceptions.append({"function": "acme_purge", "module": "acme", "reason": "Known."})
    with Monitor(guest, policy={"exceptions": exceptions}) as monitor:
        assert monitor.status()["exceptions"][3]["why_inactive"] == "module acme is not loaded"
        guest.run("insmod /acme.ko")
        listed = monitor.status()["exceptions"]
        assert [one["active"] for one in listed] == [True, False, False, True]
        assert listed[1]["why_inactive"].endswith('did you mean "acme_purge"?')
        for command in ("status", "reload"):
            assert listed[1]["why_inactive"] in guest.run(f"dmguard {command}").stdout
    guest.run("rmmod acme")


@pytest.mark.once
def test_a_mapping_through_a_dma_buf_is_named_by_its_exporter(guest):
    kernel = guest.kernel
    guest.load_modules(kernel.build_module(REPOSITORY / "tests/guest/exporter"))
    guest.put(
        "/bin/map_dma_buf",
        programs.build("map_dma_buf", [REPOSITORY / "tests/guest/map_dma_buf.c"], kernel),
    )
    guest.run("map_dma_buf")
    try:
        findings = audit(guest, status=1)["findings"]
    finally:
        guest.run("killall map_dma_buf")
    assert {(one["device"], one["module"]) for one in findings} == {
        ("dmabuf:leaky", "dmguard_exporter")
    }
