# SPDX-License-Identifier: GPL-2.0
"""Options and rules for every test: which kernels, which tests, and no skips."""

import sys

import pytest

from lab import Kernel
from lab.targets import DEFAULT_TARGETS, TARGETS


def pytest_addoption(parser):
    parser.addoption(
        "--kernels",
        default=",".join(DEFAULT_TARGETS),
        help=f"comma-separated, from: {', '.join(TARGETS)}",
    )
    parser.addoption("--all", action="store_true", help="also run the tests marked long")


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    names_its_own = any("kernel" in mark.args[0] for mark in marks)
    if "kernel" in metafunc.fixturenames and not names_its_own:
        # pytest compares parameters by identity, and reboots every guest when they differ.
        names = [sys.intern(name) for name in metafunc.config.getoption("kernels").split(",")]
        metafunc.parametrize("kernel", names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def kernel(request):
    return Kernel(request.param)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("all"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def _fail_if_skipped(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a skip counts as a failure: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    _fail_if_skipped((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    _fail_if_skipped((yield).get_result())


def pytest_unconfigure(config):
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal is None:
        return

    def tests(*outcomes):
        return {report.nodeid for name in outcomes for report in terminal.stats.get(name, [])}

    failed = tests("failed", "error")
    terminal.write_line(f"{len(tests('passed') - failed)} passed, {len(failed)} failed")
