# SPDX-License-Identifier: GPL-2.0
"""File and line in a story come from the build that the alert names, or not at all."""

import shutil
from pathlib import Path

import pytest

from host.command import as_lines, dmguard, objects_from
from lab import host

SOURCE = Path(__file__).with_name("mock_kernel.c")
BUILD = "ab" * 20


def line_of(remark):
    return SOURCE.read_text().partition(f"/* {remark} */")[0].count("\n") + 1


def build(path, build_id=BUILD, *more):
    path.parent.mkdir(parents=True, exist_ok=True)
    host.run("gcc", "-g", "-no-pie", f"-Wl,--build-id=0x{build_id}", "-o", path, SOURCE, *more)
    return path


@pytest.fixture(scope="module")
def vmlinux(tmp_path_factory):
    return build(tmp_path_factory.mktemp("debug") / "boot/vmlinux-1.0")


@pytest.fixture
def show(vmlinux, tmp_path):
    """The arguments that tell the story of an alert with one frame."""
    offset = int(host.run(vmlinux))

    def arguments(debug_info, size=0x100, build_ids=(f"kernel={BUILD}",)):
        body = {"free_stack": [f"outer+{offset:#x}/{size or offset:#x}"], "build_ids": build_ids}
        log = tmp_path / "log"
        log.write_text(as_lines({"event": {"kind": "alert", "id": "a"}, "dmguard": body}))
        return ["alerts", "--log", log, "--debug-info", debug_info, "show", "a"]

    return arguments


def test_a_frame_gets_the_line_of_its_call_and_of_what_was_inlined(show, vmlinux, tmp_path):
    by_id = tmp_path / f"split/.build-id/{BUILD[:2]}/{BUILD[2:]}.debug"
    by_id.parent.mkdir(parents=True)
    host.run("objcopy", "--only-keep-debug", "--compress-debug-sections", vmlinux, by_id)
    renamed = shutil.copy(vmlinux, tmp_path / "any name; $(true)")
    for place in (vmlinux.parents[1], tmp_path / "split", renamed):
        assert dmguard(*show(place)).stdout.splitlines()[-2:] == [
            f"        {SOURCE}:{line_of('the call')} in inlined inner",
            f"        {SOURCE}:{line_of('the inlining')}",
        ]
    (alert,) = objects_from(*show(vmlinux))
    (places,) = alert["story"]["source"].values()
    assert places[1] == {"function": "outer", "file": str(SOURCE), "line": line_of("the inlining")}


def test_what_stands_in_the_way_of_lines_is_named(show, vmlinux, tmp_path):
    def story(*arguments, env=None, **changes):
        done = dmguard(*show(*arguments, **changes), env=env)
        assert done.returncode == 0
        assert SOURCE.name not in done.stdout
        return done.stdout

    other = build(tmp_path / "other/vmlinux", "cd" * 20)
    stripped = build(tmp_path / "stripped/vmlinux", BUILD, "-s")
    cut = tmp_path / "vmlinux-cut"
    cut.write_bytes(vmlinux.read_bytes()[:2000])
    assert f"{other} is of another build" in story(other.parent)
    assert f"{stripped} has no debug info" in story(stripped.parent)
    assert "No source lines for kernel" in story(cut)
    assert "does not name its build" in story(vmlinux, build_ids=[])
    assert "does not name its build" in story(vmlinux, build_ids=["kernel=../../x"])
    assert "install binutils" in story(vmlinux, env={"PATH": str(tmp_path)})


def test_a_function_of_another_size_or_with_a_namesake_gets_no_line(show, vmlinux, tmp_path):
    assert SOURCE.name not in dmguard(*show(vmlinux, size=None)).stdout
    twin = tmp_path / "twin.c"
    twin.write_text(f'#define main twin\n#include "{SOURCE}"\n')
    twins = build(tmp_path / "vmlinux", BUILD, twin)
    assert SOURCE.name not in dmguard(*show(twins)).stdout
