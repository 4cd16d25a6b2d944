# SPDX-License-Identifier: GPL-2.0
"""The daemon outlives what a fuzzer does to a machine, and says so when it has gone blind."""

import pytest

from lab.fuzzing_kernels import FUZZING
from scenarios.stage import CPU_BUG, boot
from syzkaller.resilient import POLICY, ResilientMonitor

pytestmark = pytest.mark.long

FINDING = "BUG: dmguard: free-before-unmap in buggy_free_in_ioctl"
FAULTS = ("failslab", "fail_page_alloc", "fail_usercopy")
HOG = "dd if=/dev/zero bs=300M count=1"
DEBUG = "/sys/kernel/debug"


@pytest.fixture(scope="module")
def stage():
    with boot(FUZZING, memory_mib=512, timeout=200) as stage:
        yield stage


def titles(reports):
    return [report.title for report in reports]


def await_crash(monitor, title):
    monitor.guest.wait_until(lambda: f"] BUG: dmguard: {title}\n" in monitor.unseen_console())
    assert set(titles(monitor.crashes())) == {f"BUG: dmguard: {title}"}


class TestSurvival:
    @pytest.fixture(scope="class")
    def monitor(self, stage):
        with ResilientMonitor(stage) as monitor:
            yield monitor

    def test_a_killed_daemon_returns_and_misses_nothing(self, stage, monitor):
        daemon = monitor.status()["pid"]
        mapped = stage.pause(CPU_BUG, "mapped")
        stage.guest.run(f"kill -KILL {daemon}")
        mapped.finish()
        assert monitor.await_daemon_after(daemon)["resumed"] == "kept"
        assert titles(monitor.crashes()) == [FINDING]

    def test_the_oom_killer_passes_it_by(self, stage, monitor):
        daemon = monitor.status()["pid"]
        stage.guest.run(
            f"echo 0 >/proc/self/oom_score_adj; {HOG} | {{ head -c 1; {HOG}; }} >/dev/null",
            check=False,
        )
        assert "Out of memory: Killed process" in stage.guest.run("dmesg").stdout
        for pid in (monitor.pid, daemon):
            assert stage.guest.read(f"/proc/{pid}/oom_score_adj") == b"-1000\n"
        assert titles(monitor.play(CPU_BUG)[1]) == [FINDING]

    def test_injected_faults_do_not_end_it(self, stage, monitor):
        def set_faults(**settings):
            return "\n".join(
                f"echo {value} >{DEBUG}/{fault}/{name.replace('_', '-')}"
                for name, value in settings.items()
                for fault in FAULTS
            )

        budget = 100_000
        spent = stage.guest.run(
            f"""mountpoint -q {DEBUG} || mount -t debugfs debug {DEBUG}
            echo 0 | tee {DEBUG}/fail*/ignore-gfp-wait {DEBUG}/fail_page_alloc/min-order >/dev/null
            echo 1 | tee /proc/{monitor.pid}/make-it-fail \\
                /proc/{monitor.status()["pid"]}/make-it-fail >/dev/null
            {set_faults(verbose=0, task_filter=1, times=budget, probability=10)}
            for round in $(seq 10); do {stage.command(CPU_BUG)}; dmguard status; done >/dev/null
            {set_faults(probability=0)}
            until dmguard status >/dev/null; do sleep 0.5; done
            cat {DEBUG}/failslab/times"""
        )
        assert budget - int(spent.stdout) > 10
        monitor.records()
        assert set(titles(monitor.crashes())) == {FINDING}
        assert titles(monitor.play(CPU_BUG)[1]) == [FINDING]


def test_a_full_table_is_a_crash(stage):
    cramped = POLICY.read_text().replace('"limits": {', '"limits": { "mapped_pages": 2048,')
    with ResilientMonitor(stage, cramped) as monitor:
        stage.play(CPU_BUG, "--control", "--pages", 4096)
        await_crash(monitor, "coverage lost: table_full")
    monitor.crashes()


def test_a_killed_supervisor_is_a_crash(stage):
    with ResilientMonitor(stage) as monitor:
        stage.guest.run(f"kill -KILL {monitor.pid}")
        monitor.wait()
        await_crash(monitor, "supervisor died")
        stage.guest.run("dmguard detach")
