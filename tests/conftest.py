# SPDX-License-Identifier: GPL-2.0
"""Options and rules for every test: which kernels, which tests, and no skips."""

import sys
from pathlib import Path

import pytest

from lab.built_kernel import BUILT_NAME, KERNEL_NAMES, kernel_named
from lab.targets import DEFAULT_TARGETS, SHORT_TARGETS

pytest_plugins = ["lab.time_report"]

# Their tests boot no guest and build no package, unless they take a kernel.
QUICK_FOLDERS = ("fuzz", "host", "model")


def pytest_addoption(parser):
    parser.addoption("--kernels", help=f"only these, comma-separated: {', '.join(KERNEL_NAMES)}")
    parser.addoption("--all", action="store_true", help="every kernel, and the tests marked long")
    parser.addoption("--quick", action="store_true", help="host tests, short ones on one kernel")
    parser.addoption("--part", help="only this part of --all")
    parser.addoption("--list-parts", action="store_true", help="with --collect-only, name them")


def _named_kernels(config):
    names = config.getoption("kernels")
    return names.split(",") if names else []


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        # pytest compares parameters by identity, and reboots every guest when they differ.
        names = [sys.intern(name) for name in KERNEL_NAMES]
        metafunc.parametrize("kernel", names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def kernel(request):
    return kernel_named(request.param)


def _kernel_of(item):
    return item.callspec.params.get("kernel") if hasattr(item, "callspec") else None


def _part_of(item):
    return (_kernel_of(item) or "host") + ("-long" if item.get_closest_marker("long") else "")


def _is_quick(item, config):
    if (kernel := _kernel_of(item)) is None:
        return item.path.relative_to(Path(__file__).parent).parts[0] in QUICK_FOLDERS
    kernels = _named_kernels(config) or DEFAULT_TARGETS[-1:]
    return kernel in kernels and item.get_closest_marker("short")


def _is_wanted(item, config):
    if config.getoption("part") not in (None, _part_of(item)):
        return False
    if config.getoption("quick") and not _is_quick(item, config):
        return False
    return _suits_its_kernel(item, config)


def _suits_its_kernel(item, config):
    kernel, everything = _kernel_of(item), config.getoption("all")
    is_long, only = item.get_closest_marker("long"), item.get_closest_marker("kernels")
    if (is_long and not everything) or (only and kernel not in only.args):
        return False
    # It has few drivers, so it gets only the tests that ask for it.
    if kernel == BUILT_NAME and not only:
        return False
    if named := _named_kernels(config):
        return kernel is None or kernel in named
    if item.get_closest_marker("once") and not everything:
        return kernel == DEFAULT_TARGETS[-1]
    if kernel is None or kernel in DEFAULT_TARGETS:
        return True
    if kernel == BUILT_NAME:
        return everything
    if everything:
        return not is_long or item.get_closest_marker("everywhere")
    return kernel in SHORT_TARGETS and (
        item.get_closest_marker("short") or item.get_closest_marker("newest")
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if unknown := set(_named_kernels(config)) - set(KERNEL_NAMES):
        raise pytest.UsageError(f"no kernel is named {', '.join(sorted(unknown))}")
    config.hook.pytest_deselected(items=[item for item in items if not _is_wanted(item, config)])
    items[:] = [item for item in items if _is_wanted(item, config)]
    # Tests that share a guest have to stay in one process.
    for item in items:
        item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{_kernel_of(item)}"))


def pytest_report_collectionfinish(config, items):
    parts = sorted(set(map(_part_of, items)), key=lambda part: (part.endswith("-long"), part))
    return [f"part {part}" for part in parts] if config.getoption("list_parts") else []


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
    if terminal is None or hasattr(config, "workerinput"):
        return

    def tests(*outcomes):
        return {report.nodeid for name in outcomes for report in terminal.stats.get(name, [])}

    failed = tests("failed", "error")
    terminal.write_line(f"{len(tests('passed') - failed)} passed, {len(failed)} failed")
