# SPDX-License-Identifier: GPL-2.0
"""An unmodified syz-manager files the test driver's bugs, and nothing of its control."""

import json
import os
import shlex
import shutil
import time
from pathlib import Path

import pytest

from lab import REPOSITORY
from lab.fuzzing_kernels import FUZZING
from syzkaller import images
from syzkaller.machine import boot
from syzkaller.manager import fuzz
from syzkaller.reports import FRAME

KINDS = ("free-before-unmap", "map-after-free")
SEARCH_SECONDS = 3 * 3600
QUIET_SECONDS = 15 * 60
# The IOMMU core warns when the fuzzer fails an allocation in a detach, which must not fail.
INJECTED_FAULT = "WARNING in iommu_detach_device"
EXECPROG = "/syz-execprog -executor=/syz-executor -procs=1 -slowdown=10 -repeat=5"


@pytest.fixture(scope="module")
def syzkaller():
    folder = Path(os.environ["SYZKALLER"])
    for program in ("syz-manager", "linux_amd64/syz-executor", "linux_amd64/syz-execprog"):
        assert (folder / "bin" / program).exists(), f"{folder} lacks bin/{program}"
    assert b"BUGGY_ALLOC" in (folder / "bin/linux_amd64/syz-executor").read_bytes(), (
        "this Syzkaller was built without the test driver's descriptions: see docs/syzkaller.md"
    )
    return folder


def fresh_folder(name):
    """It stays, for whoever wants to read the crashes."""
    folder = REPOSITORY / "build/syzkaller" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def first_of_each_kind(crashes):
    return {
        kind: crash
        for crash in reversed(crashes)
        for kind in KINDS
        if crash.title.startswith(f"BUG: dmguard: {kind} in buggy_") and crash.suspect
    }


def replayed_titles(machine, program):
    machine.run(f"printf %s {shlex.quote(program)} >/program")
    report = json.loads(machine.run(f"dmguard audit --json -- {EXECPROG} /program; [ $? = 1 ]"))
    findings = [one["dmguard"] for one in report["findings"] if one["event"]["kind"] == "alert"]
    return {f"BUG: dmguard: {one['kind']} in {one['guilty']['function']}" for one in findings}


def test_both_kinds_are_filed_with_their_programs(syzkaller):
    folder = fresh_folder("bugs")
    image = images.with_dmguard("busybox", FUZZING, folder / "image", ["fuzzed=1"])
    began = time.monotonic()
    with fuzz(syzkaller, FUZZING, image, folder) as manager:
        while len(first_of_each_kind(manager.crashes())) < len(KINDS):
            assert time.monotonic() < began + SEARCH_SECONDS, manager.titles()
            manager.output()
            time.sleep(5)
        crashes, output = manager.crashes(), manager.output()
        print(f"\n{manager.programs_run()} programs in {time.monotonic() - began:.0f} s")
    for crash in crashes:
        print(crash.title, "with its program" if crash.suspect else "without a program")
    ours = [crash for crash in crashes if crash.title.startswith("BUG: dmguard: ")]
    assert [
        line for line in output.splitlines() if "dmguard" in line and "[corrupted]" in line
    ] == []
    for crash in ours:
        assert "\nEnd of dmguard alert " in crash.report
        assert FRAME.search(crash.report.split("Call Trace:\n")[1])

    tools = syzkaller / "bin/linux_amd64"
    image.put({name: tools / name for name in ("syz-execprog", "syz-executor")})
    for crash in first_of_each_kind(crashes).values():
        # A dangling mapping may have damaged the last machine.
        with boot(FUZZING, image, folder) as machine:
            assert machine.await_ssh(), machine.console()
            assert crash.title in replayed_titles(machine, crash.suspect)
        print(f"{crash.title} comes again from\n{crash.suspect}")


def test_the_control_files_nothing(syzkaller):
    folder = fresh_folder("control")
    image = images.with_dmguard("busybox", FUZZING, folder / "image", ["correct=1"])
    deadline, fuzzed_seconds, programs = time.monotonic() + SEARCH_SECONDS, 0, 0
    with fuzz(syzkaller, FUZZING, image, folder) as manager:
        # Only the time in which programs run counts. The manager tells their number every 10 s.
        while fuzzed_seconds < QUIET_SECONDS:
            assert time.monotonic() < deadline, manager.output()[-4000:]
            time.sleep(10)
            before, programs = programs, manager.programs_run()
            fuzzed_seconds += 10 * (programs > before)
            assert [title for title in manager.titles() if "dmguard" in title] == []
        print(f"\n{programs} programs in {fuzzed_seconds} s; other crashes: {manager.titles()}")
        print(f"coverage: {manager.statistic('coverage')}, corpus: {manager.statistic('corpus')}")
        assert manager.statistic("coverage") > 0
        status = manager.monitor_status()
    # Silence only counts if the monitor was looking.
    counters = status["counters"]
    print(counters)
    assert status["live"]
    assert all(counters[f"{domain}_pages_mapped"] for domain in ("cpu", "iommu", "gpu"))
    assert set(manager.titles()) <= {INJECTED_FAULT}
