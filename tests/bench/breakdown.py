# SPDX-License-Identifier: GPL-2.0
"""Where the instructions go that the monitor adds."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from bench import applications, operations, side_by_side
from bench.profiler import USER_SPACE, Profiler
from bench.silence import check_silence
from bench.work import SETTLE_SECONDS, Work
from lab import Guest, Kernel, host
from lab.built_kernel import BUILT_NAME, kernel_named
from lab.monitor import Json, Monitor

# Each of LMBench's tests runs for a set time, so this stands in for its pipe bandwidth.
PIPE = Work(
    "pipe", "64 MiB through a pipe", "dd if=/dev/zero bs=64k count=1k | dd of=/dev/null bs=64k"
)
PROFILED = (
    *operations.PATHS,
    PIPE,
    *operations.DEVICES,
    side_by_side.kmalloc_loop(4096, 1024),
    side_by_side.kmalloc_loop(16384, 1),
    *applications.APPLICATIONS[:3],
)

# Patterns for the kernel's object files. Of two that match, the later wins.
OBJECTS = {
    "calling": ("kernel/trace/*", "kernel/bpf/trampoline", "arch/x86/kernel/ftrace*"),
    "tables": ("kernel/bpf/hashtab", "kernel/bpf/memalloc", "kernel/bpf/bpf_lru_list"),
    "reading": ("mm/maccess", "arch/x86/mm/maccess"),
    "unwinding": (
        *("arch/x86/kernel/unwind_*", "arch/x86/kernel/dumpstack*", "kernel/extable"),
        *("kernel/events/callchain", "kernel/bpf/stackmap"),
    ),
    "verifying": (
        *("kernel/bpf/verifier", "kernel/bpf/btf", "kernel/bpf/tnum", "kernel/bpf/core"),
        "arch/x86/net/*",
    ),
}
NAMES = {
    "programs": r"bpf_prog_\w* \[bpf\]|.* \[dmguard_gate\]",
    "calling": r"bpf_trampoline.*|.*ftrace\]|__bpf_trace_.*|__rcu_read_.*|migrate_(en|dis)able",
    "reading": r"bpf_probe_read_kernel.*",
    "unwinding": r"ftrace_ops_trampoline|bpf_ksym_find|perf_callchain_kernel",
    "user space": re.escape(USER_SPACE),
}
ELSEWHERE = "elsewhere"


def _parts_of_functions(kernel: Kernel) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part, patterns in OBJECTS.items():
        files = [path for one in patterns for path in kernel.headers.glob(f"{one}.o")]
        listing = host.run("nm", "--defined-only", *files)
        parts |= dict.fromkeys(re.findall(r" [tTW] ([^\s.]+)", listing), part)
    return parts


def _by_part(functions: Counter[str], parts: dict[str, str]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for name, count in functions.items():
        named = (part for part, pattern in NAMES.items() if re.fullmatch(pattern, name))
        totals[next(named, parts.get(name, ELSEWHERE))] += count
    return totals


def _profile(profiler: Profiler, guest: Guest, work: Work) -> Counter[str]:
    guest.run(work.command)
    with profiler.counting(guest) as functions:
        guest.run(work.command)
    if work.spins:
        del functions[USER_SPACE]
    return functions


def measure() -> Json:
    """Instructions by part: without the monitor, with it in audit mode, and for its start."""
    kernel = kernel_named(BUILT_NAME)
    parts = _parts_of_functions(kernel)
    with tempfile.TemporaryDirectory() as scratch:
        profiler = Profiler(kernel, Path(scratch))
        with side_by_side.boot(qemu_args=profiler.qemu_args) as guest:

            def profile_all() -> Json:
                guest.run(f"sleep {SETTLE_SECONDS}")
                return {
                    work.title: _by_part(_profile(profiler, guest, work), parts)
                    for work in PROFILED
                }

            off = profile_all()
            with profiler.counting(guest) as start:
                monitor = Monitor(guest).__enter__()
            on = profile_all()
            check_silence(monitor)
            monitor.stop()
    return {"off": off, "on": on, "start": _by_part(start, parts)}
