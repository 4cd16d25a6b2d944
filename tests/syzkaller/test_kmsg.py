# SPDX-License-Identifier: GPL-2.0
"""What the kit's policy puts on a real console, read by Syzkaller's rules."""

import pytest

from scenarios.stage import CPU_BUG, DRIVER, IOMMU_BUG, boot, kernels_where
from syzkaller.reports import FRAME, reports_in
from syzkaller.resilient import ResilientMonitor

WORKER_FREES = "worker-frees.vmf_insert_pfn.vmalloc"
SOFTIRQ_FREES = "softirq-frees.remap_pfn_range.pages"
STALE_MAP = "map-free-page.iommu_map.pages"
HARMLESS_EXIT = "free-in-closing-table.gpu_insert.pool"
FIRST_TITLE = "BUG: dmguard: free-before-unmap in buggy_free_in_ioctl"
HOSTILE_NAMES = [
    "BUG: x",
    "\nWARNING: x",
    "kernel BUG at x",
    "panic: x",
    "x Comm: syz.1.2",
    "\r\x1b[2J",
]
DETOUR = f"/sys/module/{DRIVER}/parameters/detour"
WRITES_PER_OPEN_FILE, BYTES_PER_WRITE, PREFIX_BYTES = 10, 960, 32
LOG_SWITCH = "/proc/sys/kernel/printk_devkmsg"
SIGKILL = 9
TIGHTEST_LOG = "amd64-6.1"


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel) as stage:
        yield stage


@pytest.fixture(scope="module")
def monitor(stage):
    with ResilientMonitor(stage) as monitor:
        yield monitor


class Checks:
    def test_a_finding_is_a_crash_with_its_suspect_and_stacks(self, monitor):
        (alert,), (report,) = monitor.play(CPU_BUG, "--name", "syz.2.731")
        assert (report.title, report.program, report.is_whole) == (FIRST_TITLE, (2, 731), True)
        assert report.stack("Call Trace") == alert["free_stack"]
        assert report.stack("Mapped at") == alert["map_stack"]
        assert all(FRAME.match(f" {frame}") for frame in report.stack("Call Trace"))

    def test_a_bug_keeps_its_title_and_another_gets_its_own(self, monitor):
        names = (CPU_BUG, CPU_BUG, WORKER_FREES, STALE_MAP)
        assert [{report.title for report in monitor.play(name)[1]} for name in names] == [
            {FIRST_TITLE},
            {FIRST_TITLE},
            {"BUG: dmguard: free-before-unmap in buggy_free_in_worker"},
            {"BUG: dmguard: map-after-free in buggy_map_by_iommu"},
        ]

    @pytest.mark.parametrize("name", [WORKER_FREES, SOFTIRQ_FREES])
    def test_the_mapper_is_the_suspect_of_a_deferred_free(self, monitor, name):
        (alert,), (report,) = monitor.play(name, "--name", "syz.0.9")
        assert f"PID: {alert['holder']['pid']} Comm: syz.0.9 " in report.lines[0]

    def test_a_harmless_exit_and_a_control_are_no_crash(self, monitor):
        alerts, reports = monitor.play(HARMLESS_EXIT)
        assert ([alert["severity"] for alert in alerts], reports) == (["low"], [])
        assert monitor.play(CPU_BUG, "--control") == ([], [])

    def test_a_hostile_name_changes_nothing(self, monitor):
        for name in HOSTILE_NAMES:
            _, (report,) = monitor.play(CPU_BUG, "--name", name)
            assert (report.title, report.program, report.is_whole) == (FIRST_TITLE, None, True)
            assert all(line.isprintable() for line in report.lines)
        assert reports_in(monitor.stderr()) == []

    def test_the_longest_stacks_arrive_whole(self, stage, monitor):
        stage.guest.run(f"echo 40 >{DETOUR}")
        try:
            (stale, *_), (first, *_) = monitor.play(STALE_MAP)
            (early,), (second,) = monitor.play(IOMMU_BUG)
        finally:
            stage.guest.run(f"echo 0 >{DETOUR}")
        assert first.stack("Call Trace") == stale["map_stack"]
        assert first.stack("Freed at") == stale["free_stack"]
        assert first.stack("Allocated at") == stale["alloc_stack"]
        assert second.stack("Call Trace") == early["free_stack"]
        assert first.is_whole and second.is_whole
        assert sum(len(line) + PREFIX_BYTES for line in second.lines) > 5 * BYTES_PER_WRITE

    def test_a_burst_is_not_cut_by_the_kernels_rate_limit(self, monitor):
        alerts, reports = monitor.play(CPU_BUG, "--repeat", WRITES_PER_OPEN_FILE + 2)
        assert len(alerts) == WRITES_PER_OPEN_FILE + 2
        assert [report.is_whole for report in reports] == [True] * len(alerts)

    def test_no_stray_signal_ends_the_daemon(self, stage, monitor):
        daemon = monitor.status()["pid"]
        numbers = " ".join(str(number) for number in range(64, 0, -1) if number != SIGKILL)
        # SIGSTOP comes once more at the end, with no SIGCONT after it.
        stage.guest.run(f"for n in {numbers} STOP; do kill -$n {monitor.pid} {daemon}; done")
        stage.guest.run("until dmguard status 2>/dev/null; do sleep 0.5; done")
        assert monitor.status()["pid"] == daemon
        assert [report.title for report in monitor.play(CPU_BUG)[1]] == [FIRST_TITLE]

    def test_an_error_message_never_reads_as_a_crash(self, stage):
        ended = stage.guest.run("dmguardd --policy '/BUG: kernel BUG, fatal error: x'", check=False)
        assert "fatal" in ended.stderr
        assert reports_in(ended.stderr) == []

    def test_a_kernel_log_that_is_switched_off_is_refused(self, stage):
        ended = stage.guest.run(
            f"echo off >{LOG_SWITCH}; dmguardd --kmsg; echo $?; echo ratelimit >{LOG_SWITCH}"
        )
        assert ended.stdout == "1\n"
        assert "printk_devkmsg" in ended.stderr


@pytest.mark.kernels(TIGHTEST_LOG)
class TestOnTheTightestLog(Checks):
    pass


@pytest.mark.long
@kernels_where(lambda target: target.name != TIGHTEST_LOG)
class TestElsewhere(Checks):
    pass
