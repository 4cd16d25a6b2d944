# SPDX-License-Identifier: GPL-2.0
"""`dmguard audit`: the walk of the page tables, and the watch. The short tests share one guest."""

import json
import re
from collections import Counter

import pytest

from guest import altered_btf
from guest.auditing import audit, end_holders, gaps, holding, leaving_nothing, limits
from lab.monitor import STATUS_SOCKET, Monitor
from scenarios.stage import (
    BYSTANDER_FREES,
    CPU_BUG,
    DRIVER,
    DRIVER_SOURCE,
    IOMMU_BUG,
    PROFILE,
    boot,
)

pytestmark = pytest.mark.once

MINOR_BUG = "free-in-closing-table.gpu_insert.pages"
CORRECT = [
    "remap pages 4 kept",
    "remap non-compound 8 kept",
    "pfn compound 8 kept",
    "mixed vmalloc 4 kept",
    "page pages 4 kept",
    "remap non-compound 4 kept private",
    "remap pinned 4 kept",
    "pfn referenced 4 kept",
    "remap pages 4 kept unmovable forked",
    "remap bar 4 kept",
]
# Not vmalloc's pages: they go back to the kernel's own list, and to owners that leave no mark.
DANGLING = [
    "remap pages 4",
    "remap compound 8",
    "pfn non-compound 8",
    "mixed pages 3",
    "apply pages 5",
    "remap pages 4 inaccessible",
    "remap pages 4 headless",
    "remap pages 4 locked",
]


def thorough(test):
    return pytest.mark.long(pytest.mark.everywhere(test))


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel, modules=[kernel.build_module(DRIVER_SOURCE / "neighbour")]) as stage:
        yield stage


@pytest.fixture
def guest(stage):
    return stage.guest


def findings_of(report, pid):
    return [one for one in report["findings"] if one["process"]["pid"] == pid]


def frames_of(report, pid):
    return [pfn for one in findings_of(report, pid) for pfn in one["pfns"]]


def states_of(report, pid):
    states = Counter()
    for one in findings_of(report, pid):
        states[one["page_state"]] += one["pages"]
    return states


def of_alerts(records, field):
    """A violation of several pages also has a record that counts the further ones."""
    return [one["dmguard"][field] for one in records if one["event"]["kind"] == "alert"]


class TestWalk:
    def test_correct_mappings_are_clean_and_nothing_stays(self, guest):
        with holding(guest, *CORRECT), leaving_nothing(guest):
            report = audit(guest, status=0)
        assert (report["schema"], report["result"], report["findings"]) == (1, "clean", [])
        assert report["examined"]["processes"] > len(CORRECT)
        assert report["examined"]["raw_pages"] >= 40
        assert report["examined"]["device_pages"] >= 4
        assert limits(report) >= {"device_tables", "no_history", "device_memory"}

    def test_each_dangling_mapping_is_named(self, guest):
        with holding(guest, *DANGLING, *CORRECT) as holders:
            report = audit(guest, status=1)
        guilty = holders[: len(DANGLING)]
        assert {one["process"]["pid"] for one in report["findings"]} == {h["pid"] for h in guilty}
        for holder in guilty:
            first = findings_of(report, holder["pid"])[0]
            assert frames_of(report, holder["pid"]) == holder["pfns"]
            assert (first["address"], first["process"]["name"]) == (holder["address"], "dangle")
            assert (first["device"], first["module"]) == (f"/dev/{DRIVER}", DRIVER)

    def test_a_terminal_gets_progress_and_no_codes_from_a_process(self, guest):
        guest.run("mkdir -p /dev/pts && mount -t devpts none /dev/pts")
        with holding(guest, "remap pages 1 renamed") as (holder,):
            shown = guest.run("on_terminal dmguard audit", check=False)
        assert shown.status == 1
        assert re.search(r"\rWalking address space 1 of \d+", shown.stdout)
        assert re.search(rf"Process {holder['pid']} \(\S+2Jgone\) maps", shown.stdout)
        assert "\x1b[2J" not in shown.stdout
        assert holder["address"] in shown.stdout
        assert "Not examined:" in shown.stdout

    def test_it_needs_root(self, guest):
        guest.run("grep -q ^visitor /etc/passwd || echo visitor:x:77:77::/:/bin/sh >>/etc/passwd")
        done = guest.run("su visitor -c 'dmguard audit'", check=False)
        assert (done.status, done.stdout) == (2, "")
        assert "not root" in done.stderr

    @thorough
    def test_a_huge_entry_and_a_private_copy(self, guest):
        huge = guest.kernel.target.page_size // 8
        mappings = f"huge compound {huge}", "remap non-compound 4 private"
        with holding(guest, *mappings) as (large, private):
            report = audit(guest, status=1)
        assert states_of(report, large["pid"]).total() == huge
        assert frames_of(report, private["pid"]) == private["pfns"][1:]

    @thorough
    def test_every_process_that_has_the_mapping_is_named(self, guest):
        with holding(guest, "remap pages 2 forked", "remap pages 2 shared") as (forked, shared):
            report = audit(guest, status=1, through="unshare -pf")
        assert frames_of(report, forked["pid"]) == forked["pfns"]
        assert frames_of(report, forked["other"]) == forked["pfns"]
        assert findings_of(report, shared["pid"])[0]["shared_with"] == [shared["other"]]

    @thorough
    def test_pages_with_a_new_owner(self, stage):
        owners = {
            "map-page-table.remap_pfn_range.pages": "page-table",
            "map-anonymous-page.remap_pfn_range.pages": "anonymous",
            "map-anonymous-page.vmf_insert_mixed.pages": "anonymous",
            "map-slab.vmf_insert_pfn.pages": "slab",
            "map-page-cache.remap_pfn_range.pages": "page-cache",
            "map-pipe-buffer.remap_pfn_range.pages": "pipe",
        }
        rightful = [
            "pin-page-cache.remap_pfn_range.pinned",
            "import-other-drivers-page.vmf_insert_pfn.imported",
            "back-from-a-pipe.remap_pfn_range.vmalloc",
        ]
        paused = []
        try:
            paused += (stage.pause(name, "dangling") for name in [*owners, *rightful])
            report = audit(stage.guest, status=1)
        finally:
            played = [one.finish() for one in paused]
        assert sorted(
            (one["process"]["uid"], one["address"], one["pfn"], one["page_state"])
            for one in report["findings"]
        ) == [
            (one["uid"], one["address"], one["pfn"], owners[one["name"]])
            for one in played[: len(owners)]
        ]

    @thorough
    def test_pages_that_became_kernel_stacks(self, guest):
        found = Counter()
        # A stack is made of single pages, or on 7.x of one block, which a slab may get first.
        for buffer in ["pages 60", *["compound 4"] * 8]:
            with holding(guest, f"remap {buffer} unmovable kernel-stack") as (holder,):
                done = guest.run("dmguard audit --json", check=False)
            found += states_of(json.loads(done.stdout), holder["pid"])
            if found["kernel-stack"]:
                break
        assert found["kernel-stack"] > 0, found

    @thorough
    def test_pages_that_became_tables_of_each_level(self, guest):
        with holding(guest, "remap pages 60 unmovable page-table") as (holder,):
            states = states_of(audit(guest, status=1), holder["pid"])
        assert states["page-table"] > 0
        # A third of the tables are of an upper level, which an older kernel does not mark.
        assert states.total() > 50, states

    @thorough
    def test_its_own_start_hides_few_pages(self, guest):
        found = Counter()
        for _ in range(5):
            with holding(guest, "remap pages 32 unmovable") as (holder,):
                found += states_of(audit(guest, status=1, through="taskset 1"), holder["pid"])
        print(f"of {5 * 32} pages: {found}")
        assert found.total() > 5 * 32 * 0.8

    @thorough
    def test_a_flood_hides_no_other_process(self, guest):
        with holding(guest, "remap pages 4", "remap pages 1 scattered") as (quiet, flooding):
            report = audit(guest, status=1)
        assert frames_of(report, quiet["pid"]) == quiet["pfns"]
        assert len(findings_of(report, flooding["pid"])) == 256
        assert gaps(report)["too_many"].startswith("44 further")

    @thorough
    def test_without_the_kernels_btf(self, guest):
        with altered_btf.hidden(guest) as btf, holding(guest, "remap pages 2") as (holder,):
            assert "BTF" in gaps(audit(guest, status=2))["cannot_audit"]
            assert frames_of(audit(guest, f"--btf {btf}", status=1), holder["pid"])


class TestOwnMonitor:
    def test_a_late_free_is_found_and_nothing_stays(self, guest):
        with leaving_nothing(guest):
            report = audit(guest, "-- sh -c 'dangle remap pages 1 delayed; exit 7'", status=1)
            end_holders(guest)
        assert (report["monitor"], report["command"]) == ("own", {"exit_status": 7})
        assert of_alerts(report["findings"], "kind") == ["free-before-unmap"]

    @thorough
    def test_a_correct_driver_is_clean(self, stage):
        controls = "; ".join(stage.command(name, "--control") for name in (CPU_BUG, IOMMU_BUG))
        report = audit(stage.guest, f"-- sh -ec '{controls}'", status=0)
        assert (report["result"], report["findings"]) == ("clean", [])
        assert report["counters"]["cpu_pages_mapped"] > 0
        assert report["counters"]["iommu_pages_mapped"] > 0

    @thorough
    def test_a_free_that_an_idle_cpu_puts_off(self, guest):
        report = audit(guest, "--settle 0 -- dangle remap pinned 1 batched", status=1)
        end_holders(guest)
        assert of_alerts(report["findings"], "kind") == ["free-before-unmap"]

    @thorough
    def test_a_watch_tells_of_another_process_and_ends_on_a_signal(self, stage):
        done = stage.guest.run(
            f"""dmguard audit --watch 3600 & audit=$!
            until await {STATUS_SOCKET} && dmguard status >/dev/null 2>&1; do usleep 10000; done
            dmguard audit -- true; echo second $?
            {stage.command(IOMMU_BUG)} >/dev/null
            kill $audit; wait $audit""",
            check=False,
        )
        assert done.status == 1
        assert "free-before-unmap" in done.stdout
        assert "Alerts: 1," in done.stdout
        assert "cut short by SIGTERM" in done.stderr
        assert "second 2" in done.stdout
        assert "wait for the other audit" in done.stderr

    @thorough
    def test_a_killed_audit_leaves_nothing(self, guest):
        with leaving_nothing(guest):
            assert guest.run("dmguard audit -- sh -c 'kill -9 $PPID'", check=False).status

    @thorough
    def test_fail_on(self, stage):
        options = " ".join(["--fail-on Medium --settle 0", *stage.profile_arguments()])
        report = audit(stage.guest, f"{options} -- {stage.command(MINOR_BUG)}", status=0)
        assert report["findings"] == []
        assert of_alerts(report["below_threshold"], "rule") == ["closing-table"]
        (profile,) = report["profiles"]
        assert profile["state"] == "live"
        assert sum(function["pages"] for function in profile["functions"]) > 0

    @thorough
    def test_block_mode(self, stage):
        stage.guest.load_modules(stage.guest.kernel.build_gate())
        report = audit(stage.guest, f"--mode block -- {stage.command(CPU_BUG)}", status=1)
        assert of_alerts(report["findings"], "response") == ["blocked"]

    @thorough
    def test_a_named_profile_that_never_attaches_is_not_clean(self, stage):
        options = " ".join(stage.profile_arguments(module="dmguard_bugy"))
        report = audit(stage.guest, f"--settle 0 {options} -- true", status=2)
        assert "dmguard_bugy" in gaps(report)["profile_unattached"]
        assert [(one["name"], one["state"]) for one in report["profiles"]] == [(PROFILE, "waiting")]

    def test_nothing_runs_without_a_monitor(self, guest):
        report = audit(guest, "--policy /absent -- touch /tmp/ran", status=2)
        assert "/absent" in gaps(report)["cannot_audit"]
        guest.run("[ ! -e /tmp/ran ]")


class TestBesideADaemon:
    @pytest.fixture(scope="class", autouse=True)
    def monitor(self, stage):
        with stage.monitor(policy={"limits": {"mapped_pages": 2048}}) as monitor:
            yield monitor

    def test_only_what_happens_during_the_watch_counts(self, stage):
        stage.play(CPU_BUG)
        assert audit(stage.guest, "--watch 0.2 --settle 0", status=0)["monitor"] == "daemon"
        report = audit(stage.guest, f"--settle 0 -- {stage.command(IOMMU_BUG)}", status=1)
        assert of_alerts(report["findings"], "domain") == ["iommu"]

    def test_a_bug_that_the_daemon_knows_fails_again(self, stage):
        command = stage.command(CPU_BUG, "--repeat", 3)
        for _ in range(2):
            report = audit(stage.guest, f"--settle 0 --fail-on high -- {command}", status=1)
            assert report["counters"]["alerts"] + report["counters"]["repeats"] == 3

    def test_the_threshold(self, stage):
        audit(stage.guest, f"--settle 0 -- {stage.command(MINOR_BUG)}", status=1)
        report = audit(
            stage.guest, f"--settle 0 --fail-on medium -- {stage.command(MINOR_BUG)}", status=0
        )
        assert of_alerts(report["below_threshold"], "rule") == ["closing-table"]

    @pytest.mark.parametrize(
        ("command", "status"),
        [("sh -c 'exit 9'", 9), ("sh -c 'kill -9 $$'", 137), ("/absent", 127), ("/etc", 126)],
    )
    def test_a_failed_command_fails_the_audit(self, guest, command, status):
        report = audit(guest, f"--settle 0 -- {command}", status=status)
        assert (report["result"], report["command"]["exit_status"]) == ("command-failed", status)

    def test_the_command_keeps_its_input_and_output(self, guest):
        assert guest.run("dmguard audit --settle 0 -- cat", stdin=b"x\n").stdout.startswith("x\n")
        done = guest.run("dmguard audit --json --settle 0 -- echo x")
        assert (json.loads(done.stdout)["result"], done.stderr) == ("clean", "x\n")

    @pytest.mark.parametrize("option", ["--mode block", "--kprobes"])
    def test_an_option_that_the_daemon_would_ignore_is_refused(self, guest, option):
        assert "stop it" in gaps(audit(guest, f"{option} -- true", status=2))["cannot_audit"]

    def test_a_log_that_is_not_the_daemons_is_not_clean(self, stage, monitor):
        folder = monitor.log_path.rpartition("/")[0]
        stage.guest.put(
            "/tmp/elsewhere", f'mount -t tmpfs none {folder} && touch {monitor.log_path} && "$@"'
        )
        arguments = f"--settle 0 -- {stage.command(BYSTANDER_FREES)}"
        # The second time there is no alert, only a repeat.
        for _ in range(2):
            report = audit(stage.guest, arguments, status=2, through="unshare -m sh /tmp/elsewhere")
            assert "not in its log" in gaps(report)["log_unreadable"]

    def test_further_pages_of_a_violation_are_no_finding_of_their_own(self, stage):
        report = audit(
            stage.guest, f"--settle 0 -- {stage.command(CPU_BUG, '--pages', 10)}", status=1
        )
        (alert,) = report["findings"]
        assert (alert["dmguard"]["pages"], alert["story"]["more_pages"]) == (1, 7)

    def test_lost_coverage_exits_2(self, stage):
        hog = stage.command(CPU_BUG, "--control", "--pages", 4096)
        report = audit(stage.guest, f"--settle 0 -- {hog}", status=2)
        assert (report["result"], report["command"]["exit_status"]) == ("incomplete", 0)
        assert "table_full" in gaps(report)


@thorough
def test_a_daemon_that_dies_and_the_monitor_that_it_leaves(guest):
    with Monitor(guest, "block") as monitor:
        with holding(guest, "remap pages 2") as (holder,):
            assert states_of(audit(guest, status=1), holder["pid"]) == {"quarantined": 2}
        assert "monitor_ended" in gaps(audit(guest, f"-- kill -9 {monitor.pid}", status=2))
        monitor.wait()
    try:
        assert "dmguard detach" in gaps(audit(guest, "-- true", status=2))["cannot_audit"]
    finally:
        guest.run("dmguard detach")
