# SPDX-License-Identifier: GPL-2.0
"""The script that replaces the gate, among stand-ins for sysfs and the module tools."""

import subprocess

import pytest

from lab import REPOSITORY


@pytest.mark.parametrize(
    ("text", "mode", "complaint"),
    [
        ("{}", 0o644, None),
        ('{"require": ["profile:of-another-machine"]}', 0o644, None),
        ('{"mode": "blok"}', 0o644, "did you mean"),
        ("{}", 0o664, "others can write it"),
    ],
)
def test_it_detaches_only_for_a_policy_that_the_daemon_takes(tmp_path, text, mode, complaint):
    gate, policy, calls = tmp_path / "dmguard_gate", tmp_path / "policy.json", tmp_path / "calls"
    gate.mkdir()
    for name, value in {"version": "old", "srcversion": "old", "refcnt": "1"}.items():
        (gate / name).write_text(value)
    policy.write_text(text)
    policy.chmod(mode)
    calls.touch()
    stand_ins = f"""
        modinfo() {{ echo new; }}
        rmmod() {{ echo rmmod >>{calls}; }}
        modprobe() {{ echo modprobe >>{calls}; }}
        dmguard() {{
            case $1 in
            policy) {REPOSITORY}/build/dmguard "$@" ;;
            *) echo "$1" >>{calls}; echo 0 >{gate}/refcnt ;;
            esac
        }}
    """
    script = (REPOSITORY / "systemd/load-gate").read_text().replace("/usr/local/bin/", "")
    script = script.replace("/sys/module", str(tmp_path)).replace("/etc/dmguard", str(tmp_path))
    done = subprocess.run(
        ["sh", "-c", stand_ins + script], capture_output=True, text=True, check=False, timeout=30
    )
    assert calls.read_text().split() == ([] if complaint else ["detach", "rmmod", "modprobe"])
    assert (done.returncode != 0) == bool(complaint)
    assert not complaint or complaint in done.stderr
