# SPDX-License-Identifier: GPL-2.0
"""`dmguard profile init` and `check`, and the profiles' schema."""

import json
import re
import struct

import jsonschema
import pytest

from host.command import FORMATS, dmguard
from lab import REPOSITORY, host
from lab.check_driver import TRACEABLE_FLAGS

SCHEMA = json.loads((REPOSITORY / "schemas/profile.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
SOURCE = """
const char info[] __attribute__((section(".modinfo"), used)) = "name=toy";
struct page;
struct toy_shelf { struct page *top; long calls; };
struct toy_shelf shelf, *other;
void __free_pages(struct page *page, unsigned int order);

static void inlined(struct toy_shelf *vm) { vm->calls++; }
static __attribute__((noinline)) void cloned(struct toy_shelf *vm, long step) { vm->calls += step; }
void copied(struct toy_shelf *vm) { vm->calls--; }
void differs(struct toy_shelf *vm, int more) { vm->calls = more; }
void caller(void) { inlined(other); cloned(other, 3); cloned(other, 3); copied(other); }

struct page *toy_take(struct toy_shelf *from) { return from->top; }
void toy_give(struct toy_shelf *to, struct page *page) { to->top = page; }
static __attribute__((noinline)) void drop(struct page *page) { __free_pages(page, 0); }
void toy_release(struct toy_shelf *to, struct page *page) { drop(page); to->calls++; }
"""
PROTOTYPES = [
    "void inlined(struct toy_shelf *vm)",
    "void cloned(struct toy_shelf *vm, long step)",
    'void __attribute__((cold, section(".x"))) copied(struct toy_shelf *vm) __must_hold(vm);',
    "void differs(struct toy_shelf *vm)",
    "void difers(struct toy_shelf *vm)",
]


def build(folder, flags):
    (folder / "toy.c").write_text(SOURCE)
    host.run("gcc", "-c", "-O2", *flags.split(), "-o", folder / "toy.ko", folder / "toy.c")
    return folder / "toy.ko"


def check(folder, module, prototypes=PROTOTYPES):
    functions = [{"prototype": one, "event": "end", "space": "vm"} for one in prototypes]
    profile = {"version": 1, "name": "toy", "module": "toy", "functions": functions}
    (folder / "toy.json").write_text(json.dumps(profile))
    done = dmguard(
        "profile", "check", "--json", folder / "toy.json", "--module-btf", f"toy={module}"
    )
    return done, json.loads(done.stdout)


def events_of(profile):
    return {
        re.search(r"(\w+)\(", one["prototype"])[1]: one["event"] for one in profile["functions"]
    }


def test_check_reports_every_function_with_its_cause_and_a_remedy_that_works(tmp_path):
    done, verdict = check(tmp_path, build(tmp_path, "-g"))
    states = {one["name"]: one["state"] for one in verdict["unfit"]}
    assert done.returncode == 1
    assert states == {
        "inlined": "inlined",
        "cloned": "cloned",
        "differs": "differs",
        "difers": "missing",
    }
    for said in (
        "inlined it into caller",
        "as cloned.constprop.0",
        'did you mean "differs"',
        "copied has a copy in caller",
        TRACEABLE_FLAGS,
    ):
        assert said in done.stderr

    done, verdict = check(tmp_path, build(tmp_path, verdict["compiler_flags"]), PROTOTYPES[:3])
    assert (done.returncode, done.stderr, len(verdict["functions"])) == (0, "", 3)


def test_check_claims_no_more_than_it_knows(tmp_path):
    module = build(tmp_path, "-g")
    host.run("pahole", "-J", module)
    host.run("strip", "-g", module)
    states = {one["name"]: one["state"] for one in check(tmp_path, module)[1]["unfit"]}
    assert (states["inlined"], states["difers"], states["cloned"]) == ("absent", "absent", "cloned")
    assert "neither BTF nor DWARF" in check(tmp_path, build(tmp_path, "-g0"))[1]["reason"]


def test_init_tells_a_pool_by_its_callees(tmp_path):
    guessed = dmguard("profile", "init", build(tmp_path, TRACEABLE_FLAGS))
    profile = json.loads(guessed.stdout)
    assert events_of(profile) == {"toy_take": "alloc", "toy_give": "free"}
    assert profile["proof"] != "run"
    assert all(one["guess"] for one in profile["functions"])


def test_init_names_what_is_wrong_with_its_input(tmp_path):
    (tmp_path / "empty.ko").touch()
    (tmp_path / "torn.ko.xz").write_bytes(b"\xfd7zXZ\0torn")
    for subject, complaint in [
        (tmp_path / "absent.ko", "No such file"),
        (tmp_path, "no regular file"),
        (tmp_path / "empty.ko", "no kernel module"),
        (tmp_path / "torn.ko.xz", "cannot unpack"),
        (REPOSITORY / "build/dmguard", "no kernel module"),
    ]:
        done = dmguard("profile", "init", subject)
        assert (done.returncode, done.stdout, complaint in done.stderr) == (2, "", True), (
            done.stderr
        )


def test_a_struct_that_contains_itself_does_not_hang(tmp_path):
    names, members = b"\0toy\0toy_map\0vm\0", 60
    types = struct.pack("<III", 1, 4 << 24 | members, 8) + struct.pack("<III", 0, 1, 0) * members
    types += struct.pack("<III", 0, 2 << 24, 1)  # a pointer to it
    types += struct.pack("<IIIII", 0, 13 << 24 | 1, 0, 13, 2)  # void (struct toy *vm)
    types += struct.pack("<III", 5, 12 << 24, 3)
    header = struct.pack("<HBBIIIII", 0xEB9F, 1, 0, 24, 0, len(types), len(types), len(names))
    (tmp_path / "btf").write_bytes(header + types + names)
    assert dmguard("profile", "init", "toy", "--module-btf", f"toy={tmp_path}/btf").returncode == 1


@pytest.mark.newest
@pytest.mark.parametrize("name", ["ttm", "virtio-gpu"])
def test_init_proposes_what_the_built_in_profile_uses(kernel, tmp_path, name):
    module = kernel.module_file(name)
    elsewhere = ("--btf", kernel.image, "--module-btf", f"{name}={module}")
    built_in = json.loads(dmguard("profile", "check", "--json", name, *elsewhere).stdout)
    guessed = dmguard("profile", "init", module, "--btf", kernel.image)
    profile = json.loads(guessed.stdout)
    assert built_in["fits"]
    assert {one["name"]: one["event"] for one in built_in["functions"]}.items() <= events_of(
        profile
    ).items()
    VALIDATOR.validate(profile)
    (tmp_path / "guessed.json").write_text(guessed.stdout)
    assert dmguard("profile", "check", tmp_path / "guessed.json", *elsewhere).returncode == 0

    without_image = dmguard("profile", "check", name, *elsewhere[2:])
    assert without_image.returncode == 1
    assert f"Linux {kernel.release}: name that kernel's image with --btf" in without_image.stderr


def test_the_schema_takes_every_profile_of_the_project_and_has_the_manuals_keys():
    VALIDATOR.check_schema(SCHEMA)
    manual = (REPOSITORY / "docs/profiles.md").read_text()
    files = [*(REPOSITORY / "profiles").glob("*.json"), REPOSITORY / "tests/driver/profile.json"]
    for file in [*files, FORMATS / "profile-0.1.0.json"]:
        VALIDATOR.validate(json.loads(file.read_text()))
    tables = (
        manual[manual.index("## Keys") : manual.index("| Event |")]
        + manual[manual.index("| Key of `pages`") :]
    )
    documented = {
        key.removeprefix("pool.")
        for row in re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
        for key in re.findall(r"`(.+?)`", row)
    }
    parts = (
        SCHEMA,
        SCHEMA["properties"]["pool"],
        SCHEMA["$defs"]["function"],
        SCHEMA["$defs"]["pages"],
    )
    assert documented | {"pool"} == {key for part in parts for key in part["properties"]}


@pytest.mark.parametrize(
    "change",
    [
        {"event": "finish"},
        {"count": "2"},
        {"event": "unmap"},
        {"spce": "vm"},
        {"guess": True},
        {"event": "map", "address": "0", "pages": {}},
        {"event": "map", "address": "0", "pages": {"run": "vm", "array": "vm"}},
        {"event": "map", "address": "0", "pages": {"run": "vm"}, "at": "exit"},
    ],
)
def test_the_schema_and_the_parser_refuse_the_same(tmp_path, change):
    end = {"prototype": "void a(void *vm)", "event": "end", "space": "vm"}
    profile = {
        "version": 1,
        "name": "toy",
        "functions": [end, end | {"prototype": "void b(void *vm)"}],
    }
    VALIDATOR.validate(profile)
    profile["functions"][1] |= change
    (tmp_path / "toy.json").write_text(json.dumps(profile))
    assert not VALIDATOR.is_valid(profile)
    assert dmguard("profile", "check", tmp_path / "toy.json").returncode == 2
