# SPDX-License-Identifier: GPL-2.0
"""A wrong command line of `dmguard audit` is explained before anything is loaded."""

import pytest

from host.command import dmguard


@pytest.mark.parametrize(
    ("arguments", "explanation"),
    [
        ("--wacth 1", 'unknown option "--wacth"'),
        ("--watch", "--watch needs a value"),
        ("--watch 5m", 'not "5m"'),
        ("--watch -1", 'not "-1"'),
        ("--watch nan", 'not "nan"'),
        ("--watch 99999999999", "up to"),
        ("--watch 1 --fail-on critical", "low, medium or high"),
        ("--watch 1 --mode off", "audit, contain or block"),
        ("--fail-on low", "--fail-on needs --watch"),
        ("--settle 7", "--settle needs --watch"),
        ("--mode audit", "--mode needs --watch"),
        ("--policy p.json", "--policy needs --watch"),
        ("--profile p.json", "--profile needs --watch"),
        ("--module-btf m=m.btf", "--module-btf needs --watch"),
        ("--kprobes", "--kprobes needs --watch"),
        ("--watch 1 -- true", "not both"),
        ("--heap --watch 1", "neither"),
        ("./tests", "put -- before a command"),
        ("--", "needs a command"),
    ],
)
def test_a_wrong_command_line(arguments, explanation):
    done = dmguard("audit", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert explanation in done.stderr
