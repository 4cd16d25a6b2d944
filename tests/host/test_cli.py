# SPDX-License-Identifier: GPL-2.0
"""What the commands do before they need a kernel. Nothing here attaches."""

import json
import re
import subprocess

import pytest

from host.command import FORMATS, dmguard
from lab import REPOSITORY


def test_every_command_explains_itself():
    commands = set(re.findall(r"^  dmguard (\w+)", dmguard("--help").stdout, re.MULTILINE))
    assert {"alerts", "policy", "probe", "profile", "selftest", "status"} <= commands
    for command in commands:
        explained = dmguard(command, "--help", "anything")
        assert explained.returncode == 0
        assert explained.stdout.startswith(f"Usage: dmguard {command} ")
        assert re.search(r"^ +--json +\w", explained.stdout, re.MULTILINE), command


def test_help_after_two_dashes_is_not_for_dmguard():
    done = dmguard("alerts", "--", "--help")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("arguments", [[], ["frobnicate"]])
def test_a_missing_or_unknown_command_exits_2(arguments):
    done = dmguard(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--help" in done.stderr


def run(line):
    program, *arguments = line.split()
    command = [REPOSITORY / "build" / program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)


@pytest.mark.parametrize(
    ("program", "arguments", "complaint"),
    [
        ("dmguardd", "--mode off", '--mode takes audit, contain or block, not "off"'),
        ("dmguardd", "--ver", 'ambiguous option "--ver"'),
        ("dmguardd", "policy.json", 'unexpected argument "policy.json"'),
        ("dmguard-ship", "a:secret@b", "unexpected argument; sinks go in the --config file"),
        ("dmguard-ship", "--config", "--config needs a value"),
        ("dmguard-ship", "--check --once", "give only one of --check, --test and --once"),
        ("dmguard status", "--json --prometheus", "give only one of --json and --prometheus"),
        ("dmguard reload", "--json=yes", "--json takes no value"),
        ("dmguard probe", "-j", 'unknown option "-j"'),
        ("dmguard policy", "check", "expected `check FILE`"),
        ("dmguard policy", "check a b", 'unexpected argument "b"'),
        (
            "dmguard profile",
            "lsit",
            "expected `list`, `init MODULE|FILE`, `check FILE|NAME` or `trace [NAME]`",
        ),
        ("dmguard profile", "list --btf x", "--btf and --module-btf go with init and check"),
    ],
)
def test_every_program_names_a_mistake_in_the_same_way(program, arguments, complaint):
    done = run(f"{program} {arguments}")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"{program.split()[0]}: {complaint}: see {program} --help\n"


@pytest.mark.parametrize("program", ["dmguardd", "dmguard-ship"])
def test_a_daemon_gives_its_version_or_help_and_does_not_start(program):
    version, usage = run(f"{program} --version"), run(f"{program} -h")
    assert (version.returncode, version.stderr, usage.returncode, usage.stderr) == (0, "", 0, "")
    assert re.fullmatch(rf"{program} [\d.]+\n", version.stdout)
    assert usage.stdout.startswith(f"Usage: {program} ")


def test_every_built_in_profile_is_well_formed_and_says_how_far_it_is_proved():
    listed = [json.loads(line) for line in dmguard("profile", "list", "--json").stdout.splitlines()]
    built_in = {one["name"]: one for one in listed if one["source"] == "built-in"}
    assert set(built_in) == {path.stem for path in (REPOSITORY / "profiles").glob("*.json")}
    assert {one["proof"] for one in built_in.values()} <= {"run", "matched", "source"}


def test_profile_check_tells_a_malformed_profile_from_one_that_it_cannot_match(tmp_path):
    profile = json.loads((REPOSITORY / "tests/driver/profile.json").read_text())
    path = tmp_path / "profile.json"
    path.write_text(json.dumps(profile))
    unmatched = dmguard("profile", "check", path, "--module-btf", f"dmguard_buggy={path}")
    assert (unmatched.returncode, "neither BTF nor DWARF" in unmatched.stderr) == (1, True)

    path.write_text(json.dumps(profile | {"\x1b[2J": 1}))
    malformed = dmguard("profile", "check", path)
    assert (malformed.returncode, 'unknown key "\\x1b[2J"' in malformed.stderr) == (2, True)
    assert "MODULE=FILE" in dmguard("profile", "check", path, "--module-btf", "x").stderr


def test_profile_check_gives_its_verdict_as_json(tmp_path):
    released = FORMATS / "profile-0.1.0.json"
    broken = tmp_path / "broken.json"
    broken.write_text("{")
    for path, status, well_formed in [(released, 1, True), (broken, 2, False)]:
        done = dmguard("profile", "check", "--json", path, "--module-btf", f"dmguard_buggy={path}")
        verdict = json.loads(done.stdout)
        assert done.returncode == status
        assert (verdict["well_formed"], verdict["fits"]) == (well_formed, False)
        assert verdict["reason"] in done.stderr
