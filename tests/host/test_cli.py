# SPDX-License-Identifier: GPL-2.0
"""What the commands do before they need a kernel. Nothing here attaches."""

import json
import re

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


@pytest.mark.parametrize(
    "arguments", [[], ["frobnicate"], ["status", "--json", "--prometheus"], ["profile", "lsit"]]
)
def test_a_bad_command_line_exits_2(arguments):
    done = dmguard(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "dmguard" in done.stderr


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
    assert (unmatched.returncode, "holds no BTF" in unmatched.stderr) == (1, True)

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
