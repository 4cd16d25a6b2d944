# SPDX-License-Identifier: GPL-2.0
"""Sorts the functions of a profile into the parts of the monitor's cost."""

import re
from collections import Counter

from bench.profiler import USER_SPACE
from lab import Kernel, host

# Patterns for the kernel's object files. Of two that match, the later wins.
OBJECTS = {
    "calling": (
        *("kernel/trace/*", "kernel/bpf/trampoline"),
        *("arch/x86/kernel/ftrace*", "arch/x86/kernel/alternative"),
    ),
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


def parts_of_functions(kernel: Kernel) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part, patterns in OBJECTS.items():
        files = [path for one in patterns for path in kernel.headers.glob(f"{one}.o")]
        listing = host.run("nm", "--defined-only", *files)
        parts |= dict.fromkeys(re.findall(r" [tTW] ([^\s.]+)", listing), part)
    return parts


def by_part(functions: Counter[str], parts: dict[str, str]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for name, count in functions.items():
        named = (part for part, pattern in NAMES.items() if re.fullmatch(pattern, name))
        totals[next(named, parts.get(name, ELSEWHERE))] += count
    return totals
