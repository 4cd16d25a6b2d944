# SPDX-License-Identifier: GPL-2.0
"""A pytest plugin: with --durations, it also names the slowest files and steps of the lab."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pytest

from lab import accelerator, timing
from lab.targets import HOST


def pytest_report_header() -> str:
    return f"guests: {'on KVM where they can be' if accelerator.has_kvm(HOST) else 'emulated'}"


def pytest_sessionfinish(session: pytest.Session) -> None:
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["lab_steps"] = timing.steps


def pytest_testnodedown(node: Any) -> None:
    timing.steps += getattr(node, "workeroutput", {}).get("lab_steps", [])


def _slowest_first(timings: Iterable[tuple[str, float]]) -> list[tuple[str, list[float]]]:
    by_name = defaultdict(list)
    for name, seconds in timings:
        by_name[name].append(seconds)
    return sorted(by_name.items(), key=lambda entry: -sum(entry[1]))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if (count := config.getoption("durations")) is None:
        return
    reports = [one for some in terminalreporter.stats.values() for one in some]
    # xdist puts a test's group, which is its file and kernel, after an @.
    files = _slowest_first(
        (one.nodeid.rpartition("@")[2].partition("::")[0], one.duration)
        for one in reports
        if isinstance(one, pytest.TestReport)
    )
    terminalreporter.section("slowest files")
    for name, seconds in files[: count or None]:
        terminalreporter.line(f"{sum(seconds):6.0f} s  {name}")
    terminalreporter.section("the lab's steps")
    for name, seconds in _slowest_first(timing.steps):
        terminalreporter.line(f"{sum(seconds):6.0f} s  {len(seconds):3} times  {name}")
