# SPDX-License-Identifier: GPL-2.0
"""What make install and make deb produce. Nothing here is run as a service."""

import re
import subprocess

import pytest

from lab import REPOSITORY, Guest, host
from lab.monitor import Monitor
from system import packages

MOST_EXPOSURE = "30"  # in tenths


def make(*arguments, tree=REPOSITORY):
    return host.run("make", "-C", tree, *arguments, env={"MAKEFLAGS": ""})


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("packages")
    for package in (packages.current().monitor, packages.current().gate):
        host.run("dpkg", "--extract", package, root)
    return root


@pytest.mark.parametrize(
    ("prefix", "policy"),
    [("/usr/local", "/etc/dmguard/policy.json"), ("/opt/g", "/opt/g/etc/dmguard/policy.json")],
)
def test_install_follows_destdir_and_prefix_and_uninstall_undoes_it(tmp_path, prefix, policy):
    root = tmp_path / "with space"
    settings = (f"DESTDIR={root}", f"PREFIX={prefix}")
    make("install", "install-gate", *settings)
    assert {name for name in files_under(root) if not name.startswith(prefix[1:])} <= {policy[1:]}
    assert f"{prefix[1:]}/share/dmguard/schemas/policy.schema.json" in files_under(root)
    host.run(f"{root}{prefix}/bin/dmguard", "policy", "check", f"{root}{policy}")

    links = [
        page.parent / target
        for page in root.glob(f"{prefix[1:]}/share/doc/dmguard/**/*.md")
        for target in re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []

    units = "".join(unit.read_text() for unit in root.glob(f"{prefix[1:]}/lib/systemd/system/*"))
    commands = re.findall(r"^Exec\w+=[-+]*(\S+)", units, re.MULTILINE)
    assert f"{prefix}/sbin/dmguardd" in commands and f"--policy {policy} " in units
    assert [one for one in commands if "dmguard" in one and not (root / one[1:]).exists()] == []

    (root / policy[1:]).write_text('{"mode": "block"}')
    make("install", *settings)
    make("uninstall", *settings)
    assert files_under(root) == {policy[1:]}
    assert (root / policy[1:]).read_text() == '{"mode": "block"}'


@pytest.mark.parametrize("prefix", ["relative", "/with space"])
def test_a_prefix_that_no_unit_could_name_is_refused(tmp_path, prefix):
    with pytest.raises(host.LabError, match="needs an absolute path"):
        make("install", f"DESTDIR={tmp_path}/", f"PREFIX={prefix}")
    assert files_under(tmp_path) == set()


def test_the_buggy_driver_is_neither_installed_nor_packaged(tmp_path, unpacked):
    make("install", "install-gate", f"DESTDIR={tmp_path}")
    driver = {file.read_bytes() for file in (REPOSITORY / "tests/driver").rglob("*.*")}
    for root in (tmp_path, unpacked):
        names = files_under(root)
        assert any(name.endswith("/quarantine.c") for name in names)
        for name in names:
            content = (root / name).read_bytes()
            assert content not in driver and not name.endswith(".ko"), name
            assert name.endswith(".md") or b"dmguard_buggy" not in content, name


def test_lintian_finds_nothing():
    command = ["lintian", "--fail-on", "error,warning", packages.current().changes]
    assert host.run(*command) == ""


@pytest.mark.parametrize("unit", ["dmguardd", "dmguard-ship"])
def test_exposure_is_at_most_3(unpacked, unit):
    file = unpacked / f"lib/systemd/system/{unit}.service"
    host.run("systemd-analyze", "security", "--offline=true", f"--threshold={MOST_EXPOSURE}", file)


def test_the_unit_lets_a_resilient_daemon_raise_its_priority():
    unit = (REPOSITORY / "systemd/dmguardd.service").read_text()
    after_the_ban = unit.partition("@resources")[2]
    assert re.search(r"^SystemCallFilter=[^~\n]*\bsetpriority\b", after_the_ban, re.MULTILINE)
    assert "LimitNICE=-20" in unit.splitlines()


def test_systemd_understands_every_line_of_the_units(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    units = sorted(tmp_path.glob("lib/systemd/system/*.service"))
    done = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", *units],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr, len(units)) == (0, "", 4)


@pytest.mark.long
@pytest.mark.kernels("amd64-6.12")
def test_a_fresh_clone_builds_installs_and_runs_without_the_checkout(tmp_path, kernel):
    clone, root = tmp_path / "clone", tmp_path / "root"
    host.run("git", "clone", REPOSITORY.as_uri(), clone)
    make("install", f"DESTDIR={root}", "PREFIX=/opt/g", tree=clone)
    assert host.run("git", "status", "--porcelain", "--ignored", cwd=clone) == "!! build/\n"
    assert sorted(tmp_path.iterdir()) == [clone, root]
    host.run("rm", "-rf", clone)

    profiles = host.run(root / "opt/g/bin/dmguard", "profile", "list", "--json", cwd=root)
    assert "mali-kbase" in profiles
    host.run(root / "opt/g/bin/dmguard-ship", "--version", cwd=root)

    installed = [root / "opt/g/sbin/dmguardd", root / "opt/g/bin/dmguard"]
    policy = (root / "opt/g/etc/dmguard/policy.json").read_text()
    with Guest(kernel, programs=installed) as guest, Monitor(guest, None, policy) as monitor:
        assert guest.read("/bin/dmguardd") == installed[0].read_bytes()
        assert monitor.status()["live"]
