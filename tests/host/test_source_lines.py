# SPDX-License-Identifier: GPL-2.0
"""File and line in a story come from the build that the alert names, or not at all."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from host.command import DMGUARD, as_lines, dmguard, objects_from
from lab import host

SOURCE = Path(__file__).with_name("mock_kernel.c")
MODULE_SOURCE = SOURCE.with_name("mock_module.c")
BUILD = "ab" * 20


def line_of(remark, source=SOURCE):
    return source.read_text().partition(f"/* {remark} */")[0].count("\n") + 1


def write_log(folder, frames, build_ids):
    """A log whose one alert has the id `a`."""
    body = {"free_stack": frames, "build_ids": build_ids}
    log = folder / "log"
    log.write_text(as_lines({"event": {"kind": "alert", "id": "a"}, "dmguard": body}))
    return log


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
        log = write_log(tmp_path, [f"outer+{offset:#x}/{size or offset:#x}"], build_ids)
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
    def story(*arguments, **changes):
        done = dmguard(*show(*arguments, **changes))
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


def test_sections_in_zstd_give_lines_or_the_remedy(show, vmlinux, tmp_path):
    """Which of the two depends on libdw's version."""
    packed = tmp_path / "vmlinux"
    host.run("objcopy", "--compress-debug-sections=zstd", vmlinux, packed)
    if "objcopy --decompress-debug-sections" in dmguard(*show(packed)).stdout:
        host.run("objcopy", "--decompress-debug-sections", packed)
    assert f"{SOURCE}:{line_of('the call')}" in dmguard(*show(packed)).stdout


def test_a_function_of_another_size_or_with_a_namesake_gets_no_line(show, vmlinux, tmp_path):
    assert SOURCE.name not in dmguard(*show(vmlinux, size=None)).stdout
    namesake = tmp_path / "namesake.c"
    namesake.write_text(f'#define main other_main\n#include "{SOURCE}"\n')
    both = build(tmp_path / "vmlinux", BUILD, namesake)
    assert SOURCE.name not in dmguard(*show(both)).stdout


X86, ARM64 = "x86_64-linux-gnu", "aarch64-linux-gnu"
COMPILERS = {
    "gcc": (X86, [f"{X86}-gcc"]),
    "gcc-dwarf4": (X86, [f"{X86}-gcc", "-gdwarf-4"]),
    "gcc-arm64": (ARM64, [f"{ARM64}-gcc"]),
    "clang": (X86, ["clang-19", f"--target={X86}"]),
    "clang-arm64": (ARM64, ["clang-19", f"--target={ARM64}"]),
}
LINKS = {
    "mock.ko": ["-r"],
    "vmlinux": ["--entry=0", "-Ttext=0xffffffff81000000", "--defsym=callee=0xffffffff81000000"],
    # As with CONFIG_RELOCATABLE on arm64.
    "vmlinux-pie": ["--entry=0", "-shared", "-Ttext-segment=0xffff800008000000"],
}
CALLS = {
    "in_text": [("innermost", "the call"), ("middle", "one level"), ("in_text", "two levels")],
    "in_init": [("in_init", "from init")],
    "in_exit": [("innermost", "the call"), ("in_exit", "from exit")],
}


def link(folder, compiler, name):
    """Built as Kbuild does, from a relative path. The code to look up is in the second unit."""
    triplet, command = COMPILERS[compiler]
    first, second, linked = folder / "first.o", folder / "second.o", folder / name
    (folder / "first.c").write_text("int first(int number) { return number + 1; }")
    for source, unit in [(folder / "first.c", first), (f"host/{MODULE_SOURCE.name}", second)]:
        host.run(*command, "-g", "-O2", "-fpic", "-c", "-o", unit, source, cwd=SOURCE.parents[1])
    host.run(f"{triplet}-ld", *LINKS[name], f"--build-id=0x{BUILD}", "-o", linked, first, second)
    return linked


def return_offsets(linked, compiler):
    """For each function, the offset of the instruction after its first call."""
    listing = host.run(f"{COMPILERS[compiler][0]}-objdump", "-d", "--no-show-raw-insn", linked)
    calls = re.findall(r"^(\w+) <(in_\w+)>:.*?\t(?:call|bl)\s.*?\n *(\w+):", listing, re.M | re.S)
    return {name: int(after, 16) - int(start, 16) for start, name, after in calls}


def assert_finds_each_call(linked, offsets, program=DMGUARD, **environment):
    module, suffix = ("mock", " [mock]") if linked.suffix == ".ko" else ("kernel", "")
    frames = {name: f"{name}+{offsets[name]:#x}/0x100{suffix}" for name in CALLS}
    log = write_log(linked.parent, list(frames.values()), [f"{module}={BUILD}"])
    told = subprocess.check_output(
        [program, "alerts", "--json", "--log", log, "--debug-info", linked.parent, "show", "a"],
        env={"PATH": "", **environment},
        timeout=120,
    )
    assert json.loads(told)["story"]["source"] == {
        frames[name]: [
            {"function": one, "file": str(MODULE_SOURCE), "line": line_of(remark, MODULE_SOURCE)}
            for one, remark in levels
        ]
        for name, levels in CALLS.items()
    }


@pytest.mark.parametrize("name", LINKS)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_kind_of_object_gives_its_lines_whole_or_split_and_compressed(
    tmp_path, compiler, name
):
    linked = link(tmp_path, compiler, name)
    has_aranges = ".debug_aranges" in host.run("readelf", "--sections", "--wide", linked)
    assert has_aranges == compiler.startswith("gcc")
    offsets = return_offsets(linked, compiler)
    assert_finds_each_call(linked, offsets)
    objcopy = f"{COMPILERS[compiler][0]}-objcopy"
    host.run(objcopy, "--only-keep-debug", "--compress-debug-sections", linked)
    assert_finds_each_call(linked, offsets)


@pytest.mark.parametrize("compiler", ["gcc", "clang-arm64"])
def test_the_static_program_relocates_a_module(tmp_path, compiler):
    linked = link(tmp_path, compiler, "mock.ko")
    static = DMGUARD.parent / "static/dmguard"
    assert_finds_each_call(linked, return_offsets(linked, compiler), static)


def test_no_debuginfod_server_is_asked_for_a_missing_file(tmp_path):
    linked = link(tmp_path, "gcc", "vmlinux")
    altlink = tmp_path / "altlink"
    altlink.write_bytes(b"missing.debug\0" + bytes.fromhex("cd" * 20))
    host.run(f"{X86}-objcopy", f"--add-section=.gnu_debugaltlink={altlink}", linked)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert_finds_each_call(
            linked,
            return_offsets(linked, "gcc"),
            DEBUGINFOD_URLS=f"http://127.0.0.1:{server.getsockname()[1]}",
            DEBUGINFOD_CACHE_PATH=str(tmp_path / "cache"),
            DEBUGINFOD_TIMEOUT="1",
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_dwarf_that_cannot_be_relocated_is_named(tmp_path):
    linked = link(tmp_path, "gcc", "mock.ko")
    content = bytearray(linked.read_bytes())
    content[18:20] = b"\xff\xff"  # e_machine
    linked.write_bytes(content)
    log = write_log(tmp_path, ["in_init+0x9/0x100 [mock]"], [f"mock={BUILD}"])
    story = dmguard("alerts", "--log", log, "--debug-info", linked, "show", "a").stdout
    assert f"No source lines for mock: cannot read {linked}: " in story
    assert MODULE_SOURCE.name not in story
