# SPDX-License-Identifier: GPL-2.0
"""The manuals and the completion keep up with what the programs say of themselves."""

import json
import re
import subprocess

import pytest

from lab import REPOSITORY, host

BUILD = REPOSITORY / "build"
COMPLETE = """
    source "$0" && COMP_WORDS=("$@") && COMP_CWORD=$(($# - 1))
    _dmguard "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[@]}"
"""


def manual(name):
    return (REPOSITORY / "man" / name).read_text().replace("\\-", "-")


def help_of(program, *command):
    return host.run(BUILD / program, *command, "--help")


def commands():
    return re.findall(r"^  dmguard ([a-z-]+)", help_of("dmguard"), re.MULTILINE)


def flags(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


def dotted_keys(schema, prefix=""):
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield from list(dotted_keys(inner, f"{prefix}{name}.")) or [prefix + name]


def completions(line):
    program, *words = line.split(" ")
    script = REPOSITORY / "packaging/completion.bash"
    return host.run("bash", "-c", COMPLETE, script, BUILD / program, *words).split()


@pytest.mark.parametrize("program", ["dmguardd", "dmguard-ship"])
def test_a_daemon_has_the_flags_of_its_manual(program):
    assert flags(manual(f"{program}.8")) == flags(help_of(program))


def test_each_command_has_a_section_with_its_flags():
    parts = re.findall(r"^\.SS dmguard (\S+)\n(.*?)(?=^\.S[SH])", manual("dmguard.1"), re.M | re.S)
    sections = dict(parts)
    assert "status" in commands()
    for command in commands():
        assert flags(sections[command]) >= flags(help_of("dmguard", command)) - {"--json"}, command


def test_each_key_of_the_policy_is_in_its_manual():
    schema = json.loads((REPOSITORY / "schemas/policy.schema.json").read_text())
    described = re.findall(r"^\.TP\n\.BR? (\S+)", manual("dmguard-policy.5"), re.MULTILINE)
    assert set(described) - {"modes", "exceptions"} == set(dotted_keys(schema))


def test_groff_has_no_complaint():
    pages = sorted((REPOSITORY / "man").iterdir())
    done = subprocess.run(["groff", "-man", "-ww", "-z", *pages], capture_output=True, check=True)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("dmguard pro", "probe profile"),
        ("dmguard profile ", "check init list trace"),
        ("dmguard policy ", "check"),
        ("dmguard alerts s", "show"),
        ("dmguard status --p", "--prometheus"),
        ("dmguard alerts --domain ", "cpu gpu iommu kernel kvm"),
        ("dmguard alerts --severity ", "high low medium"),
        ("dmguardd --mode ", "audit block contain"),
        ("dmguard-ship --c", "--check --config"),
        # With no word, bash offers files.
        ("dmguard policy check ", ""),
        ("dmguardd --policy ", ""),
    ],
)
def test_completion(line, expected):
    assert completions(line) == expected.split()
