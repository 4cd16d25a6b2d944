# SPDX-License-Identifier: GPL-2.0
"""scripts/check-layers finds each kind of fault, and the programs keep to their folders."""

import subprocess

import pytest

from lab import REPOSITORY, host

SOUND = {
    "src/base/log.h": "",
    "src/alert/record.h": '#include "base/log.h"',
    "src/cli/commands.h": '#include "alert/record.h"',
    "src/daemon/daemon.h": "",
    "bpf/lib/task.h": "",
    "bpf/core/free.h": '#include "lib/task.h"',
    "tests/lab/guest.py": "",
    "tests/guest/test_one.py": "from lab import guest",
}


def check_layers(tree, files):
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    command = [REPOSITORY / "scripts/check-layers", tree]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_sound_tree_passes(tmp_path):
    assert check_layers(tmp_path, SOUND).returncode == 0


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"src/base/text.c": '#include "alert/record.h"'}, "may not use src/alert/record.h"),
        ({"src/base/text.c": '#include "../alert/record.h"'}, "may not use src/alert/record.h"),
        ({"src/dmguardd.c": '#include "cli/commands.h"'}, "may not use src/cli/commands.h"),
        ({"src/ship/main.c": '#include "daemon/daemon.h"'}, "may not use src/daemon/daemon.h"),
        ({"bpf/lib/arch.h": '#include "core/free.h"'}, "may not use bpf/core/free.h"),
        ({"tests/lab/qemu.py": "import guest.test_one"}, "may not use tests/guest/test_one.py"),
        ({"src/misc/odd.c": ""}, "src/misc/odd.c is in no layer"),
        (
            {"src/base/log.c": '#include "base/text.h"', "src/base/text.h": '#include "log.h"'},
            "a circle",
        ),
    ],
)
def test_a_fault_is_named(tmp_path, files, fault):
    checked = check_layers(tmp_path, SOUND | files)
    assert checked.returncode == 1
    assert fault in checked.stderr


def test_the_daemon_links_no_code_of_the_other_programs():
    listed = host.run("nm", "--line-numbers", "--defined-only", REPOSITORY / "build/dmguardd")
    folders = ("daemon", "cli", "audit", "heap", "ship")
    assert [one for one in folders if f"{REPOSITORY}/src/{one}/" in listed] == ["daemon"]
