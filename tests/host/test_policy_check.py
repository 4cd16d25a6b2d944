# SPDX-License-Identifier: GPL-2.0
"""`dmguard policy check` and the policy's schema. Nothing here needs a kernel."""

import codecs
import json
import os
import re
import subprocess

import jsonschema
import pytest

from lab import REPOSITORY

POLICIES = REPOSITORY / "tests/formats/policy"
SCHEMA = json.loads((REPOSITORY / "schemas/policy.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
EVERY_KEY = (POLICIES / "every-key.json").read_text(encoding="utf-8")


def run_check(*arguments, stdin=None, program="build/dmguard"):
    command = [REPOSITORY / program, "policy", "check", *arguments]
    return subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", check=False, timeout=30
    )


@pytest.fixture
def check(tmp_path):
    def check_content(content, **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / "policy.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o644)
        return run_check(path, **options)

    return check_content


def effective(checked):
    assert (checked.returncode, checked.stderr) == (0, "")
    return json.loads(checked.stdout)


def excepting(**fields):
    return {"exceptions": [{"reason": "why", **fields}]}


def leaves(policy, prefix=""):
    """Dotted path -> value. The items of a list of objects share their paths."""
    found = {}
    for key, value in policy.items():
        items = value if isinstance(value, list) else [value]
        objects = [item for item in items if isinstance(item, dict)]
        for item in objects:
            found |= leaves(item, f"{prefix}{key}.")
        if not objects:
            found[prefix + key] = value
    return found


def schema_leaves(schema=SCHEMA, prefix=""):
    found = {}
    for key, value in schema["properties"].items():
        inner = value.get("items", value)
        if "properties" in inner:
            found |= schema_leaves(inner, f"{prefix}{key}.")
        else:
            found[prefix + key] = value
    return found


def nested(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


GOOD = [
    {},
    {"mode": "BLOCK"},
    {"modes": [{"driver": "kernel", "mode": "Audit"}]},
    {"modes": [{"kind": "Map-After-Free", "mode": "block"}] * 32},
    {"exceptions": [{"user": 0, "reason": "x" * 511}] * 64},
    excepting(module="mali-kbase"),
    excepting(function="_put.isra.0"),
    excepting(user=4294967294),
    excepting(user="build.bot@lab"),
    excepting(cgroup="/a" * 16),
    excepting(cgroup="/user.slice/.hidden/"),
    {"require": ["CPU", "cpu", "Profile:ttm"]},
    {"limits": {"alert_burst": 1e3}},
    {"outputs": {"log": {"path": "-"}, "kmsg": {"severity": "Low"}}},
]

BAD = [
    ([], "a policy is a JSON object"),
    ({"version": 2, "novelty": 1}, "for a newer dmguard"),
    ({"version": True}, '"version" must be'),
    ({"$schema": 1}, "must be a string"),
    ({"mdoe": "audit"}, 'unknown key "mdoe"; did you mean "mode"?'),
    ({"Mode": "audit"}, 'did you mean "mode"?'),
    ({"exception": []}, 'did you mean "exceptions"?'),
    ({"limits": {"alert-burst": 1}}, '"limits.alert-burst"; did you mean "alert_burst"?'),
    ({"outputs": {"heartbeat": 1}}, 'did you mean "heartbeat_seconds"?'),
    ({"keep": 1}, '"keep" belongs in the object "outputs.log"'),
    ({"limits.alert_burst": 1}, '"alert_burst" belongs in the object "limits"'),
    ({"limits": {"mode": "block"}}, '"mode" belongs at the top'),
    ({"mode": "blok"}, 'not "blok"; did you mean "block"?'),
    ({"mode": None}, "not null"),
    ({"modes": {}}, '"modes" must be a list'),
    ({"modes": ["block"]}, 'item 1 of "modes": not a JSON object'),
    ({"modes": [{"mode": "block"}]}, 'needs a "driver"'),
    ({"modes": [{"domain": "cpu", "kind": "map-after-free"}]}, '"mode" is missing'),
    ({"modes": [{"driver": "", "mode": "block"}]}, '"driver" must be a name'),
    ({"modes": [{"domain": "iomu", "mode": "block"}]}, 'did you mean "iommu"?'),
    ({"modes": [{"kind": "map_after_free", "mode": "block"}]}, 'mean "map-after-free"?'),
    ({"modes": [{"domain": "cpu", "mode": "block"}] * 33}, "more than 32"),
    ({"exceptions": [{"user": 0, "reason": "why"}] * 65}, "more than 64"),
    (excepting(expires="2027-01-01"), 'it needs a "module"'),
    (excepting(user=0, expires="2027-13-01"), "must be a date"),
    (excepting(user=0, expires="1.1.2027"), "must be a date"),
    (excepting(fingerprint="57405403"), "all 16 hexadecimal digits"),
    (excepting(fingerprint="57405403f5c5ffd9", user=0), "goes only with"),
    ({"exceptions": [{"user": 0, "module": "a"}]}, '"reason" is missing'),
    (excepting(), 'needs a "module"'),
    (excepting(user=0, reason="  "), "must say why"),
    (excepting(user=0, reason=""), "must say why"),
    (excepting(user=0, reason="x" * 512), "longer than 511 bytes"),
    (excepting(user=0, reason="a\x9b2J"), "without control characters"),
    (excepting(user=0, reason="a\0b"), '"reason" must be a string'),
    (excepting(name="Xorg"), "a process name never grants an exception"),
    (excepting(comm="Xorg", user=0), "a process name never grants an exception"),
    (excepting(process="Xorg"), "a process name never grants an exception"),
    (excepting(exe="/bin/x"), 'did you mean "executable"?'),
    (excepting(executable="Xorg"), "absolute path"),
    (excepting(executable="/usr/bin/"), "absolute path of a file"),
    (excepting(executable=""), "absolute path"),
    (excepting(executable="/opt/acme/*"), "no patterns"),
    (excepting(cgroup="/system.slice/acme@*.service"), "no patterns"),
    (excepting(cgroup="/sys/fs/cgroup"), "from the root"),
    (excepting(module=""), '"module" must be a name'),
    (excepting(module="acme.ko"), '"module" must be a name'),
    (excepting(function=""), "a function's name"),
    (excepting(function="acme_*"), "without an offset or a pattern"),
    (excepting(function="acme_put+0x10"), "without an offset or a pattern"),
    (excepting(user=""), "of a user"),
    (excepting(user=-1), '"user" must be'),
    (excepting(user="-1"), "of a user"),
    (excepting(user=4294967295), "below 4294967295"),
    (excepting(user=None), '"user" must be'),
    (excepting(cgroup=""), "from the root"),
    (excepting(cgroup="system.slice"), "from the root"),
    (excepting(cgroup="/sys/fs/cgroup/system.slice"), "from the root"),
    (excepting(cgroup="/"), "holds every process"),
    (excepting(cgroup="/a" * 17), "at most 16 levels"),
    (excepting(cgroup="//"), "without"),
    (excepting(cgroup="/a/.."), "without"),
    (excepting(cgroup="/./"), "without"),
    ({"require": "cpu"}, "must be a list"),
    ({"require": ["cpu", "compete"]}, 'item 2 of "require": must be "cpu"'),
    ({"require": ["denail"]}, 'did you mean "denial"?'),
    ({"require": ["gpu"]}, 'did you mean "profile:NAME"?'),
    ({"require": ["profile:"]}, "profile:NAME"),
    ({"profiles": {"disable": ["a b"]}}, "not the name of a profile"),
    ({"resilient": "true"}, "true or false"),
    ({"limits": {"alert_burst": "5"}}, "whole number"),
    ({"limits": {"alert_burst": 1.5}}, "whole number"),
    ({"limits": {"alert_burst": 2**64 + 1}}, "whole number"),
    ({"outputs": {"kmsg": True}}, '"outputs.kmsg" must be an object'),
    ({"outputs": {"kmsg": {"severity": "hihg"}}}, 'did you mean "high"?'),
    ({"outputs": {"log": {"path": "alerts.jsonl"}}}, "absolute path"),
    ({"outputs": {"log": {"path": ""}}}, "absolute path"),
]


def test_good_policies_pass_both_and_print_as_policies_of_the_same_meaning(check):
    VALIDATOR.check_schema(SCHEMA)
    for policy in [*GOOD, json.loads(EVERY_KEY)]:
        VALIDATOR.validate(policy)
        printed = effective(check(policy))
        VALIDATOR.validate(printed)
        assert effective(check(printed)) == printed


def test_bad_policies_fail_both_and_the_error_is_named(check):
    for policy, error in BAD:
        checked = check(policy)
        assert (checked.returncode, checked.stdout) == (2, ""), policy
        assert error in checked.stderr
        assert not VALIDATOR.is_valid(policy), policy


def test_schema_parser_and_manual_have_the_same_keys(check):
    written = json.loads(EVERY_KEY)
    written["exceptions"] += json.loads((POLICIES / "by-fingerprint.json").read_text())[
        "exceptions"
    ]
    printed = effective(check(written))
    assert printed | {"$schema": written["$schema"]} == written
    assert leaves(written).keys() == schema_leaves().keys()
    manual = (REPOSITORY / "docs/policy.md").read_text()
    for path in schema_leaves():
        assert f"| `{re.sub(r'^(modes|exceptions)[.]', '', path)}` |" in manual


def test_schema_and_parser_have_the_same_defaults_and_ranges(check):
    keys = schema_leaves()
    defaults = {path: key["default"] for path, key in keys.items() if "default" in key}
    assert leaves(effective(check({}))) == defaults | {"modes": [], "exceptions": []}
    for path, key in keys.items():
        if "minimum" in key:
            edges = (key["minimum"] - 1, key["minimum"], key["maximum"], key["maximum"] + 1)
            assert [check(nested(path, edge)).returncode for edge in edges] == [2, 0, 0, 2], path


def test_the_manuals_examples_are_policies(check):
    examples = re.findall(r"```json\n(.*?)```", (REPOSITORY / "docs/policy.md").read_text(), re.S)
    assert examples
    for example in examples:
        effective(check(example))


def test_a_released_policy_keeps_its_meaning(check):
    released = {
        "version": 1,
        "mode": "contain",
        "fallback": True,
        "kernel_addresses": True,
        "history": True,
        "profiles": {"enforce": ["ttm", "virtio-gpu"], "disable": ["nvidia"]},
        "limits": {
            "alert_burst": 1000000,
            "alerts_per_minute": 1,
            "kills_per_minute": 0,
            "quarantine_pages": 1 << 32,
            "mapped_pages": 1 << 30,
        },
    }
    printed = effective(check((POLICIES / "released-0.1.json").read_bytes()))
    assert printed == effective(check({})) | released


def test_a_file_as_people_save_it_means_the_same(check):
    clean = effective(check(EVERY_KEY))
    crlf = EVERY_KEY.replace("\n", "\r\n")
    for saved in [
        codecs.BOM_UTF8 + crlf.encode(),
        codecs.BOM_UTF16_LE + crlf.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + crlf.encode("utf-16-be"),
        crlf.encode("utf-16-le"),
        crlf.encode("utf-16-be"),
        EVERY_KEY.replace("\n", " // it's \"so\r"),
        EVERY_KEY.replace("\n", " # so\n"),
        EVERY_KEY.replace("\n", " /** so **/\n"),
        b"// caf\xe9\n" + EVERY_KEY.encode(),
        re.sub(r"(\n *[]}])", r",\1", EVERY_KEY),
        re.sub(r'"(block|gpu|high|cpu)"', lambda word: word[0].title(), EVERY_KEY),
    ]:
        assert effective(check(saved)) == clean


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("bom", ["\ufeff", ""], ids=["bom", "no-bom"])
def test_the_static_program_reads_utf16(check, encoding, bom):
    """It cannot load iconv's modules. The policy has a character that takes a surrogate pair."""
    checked = check((bom + EVERY_KEY).encode(encoding), program="build/static/dmguard")
    assert effective(checked) == effective(check(EVERY_KEY))


def test_a_lone_carriage_return_does_not_end_a_comment(check):
    assert effective(check(b'{"mode": "audit" // was\r, "mode": "block"\n}'))["mode"] == "audit"


def test_errors_in_the_text_give_their_line(check):
    for content, error in [
        (b"", "it is empty"),
        (b'{\r\n"mode": "block"\r\n"history": true}', "line 3"),
        ('/*\n*/{\n"mode" 1}'.encode("utf-16"), "line 3"),
        (b'{\n"mode": "block"}\0\0', "line 2: the file holds NUL bytes"),
        (b'{\n"mode\\u0000x": "block"}', "line 2: a key holds a NUL"),
        ('{\n\u201cmode\u201d: "block"}', "line 2: not valid JSON: a character outside ASCII"),
        ('{\n"mode":\xa0"block"}', "no-break space"),
        (b"```json\n{}\n```", "line 1: not valid JSON: a backquote"),
        (rb'{"exceptions": [{"cgroup": "/a\x2db.slice"}]}', r"write \\ for a backslash"),
        (b'{}\n/* "mode": "block"', "line 2: the comment has no end"),
        ("{\n}".encode("utf-16")[:-1], "line 2: broken UTF-16"),
        ('{\n"\ud800"}'.encode("utf-16", "surrogatepass"), "line 2: broken UTF-16"),
        ("{}".encode("utf-32"), "save it as UTF-8"),
        (b'{"exceptions": [{"user": 0, "reason": "caf\xe9"}]}', '"reason" must be UTF-8'),
        (b"[" * 100000, "more than 32 levels"),
        (b"{}" + b" " * (1 << 20), "1 MiB"),
        (b'{"\\u001b[2J": 1}', 'unknown key "\\x1b[2J"'),
    ]:
        checked = check(content)
        assert checked.returncode == 2
        assert error in checked.stderr


def test_nothing_is_suggested_for_a_word_that_is_like_none(check):
    assert check({"colour": 1}).stderr.endswith('unknown key "colour"\n')


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (
            '{"mode": "audit", "limits": {},\n"m\\u006fde": "block"}',
            'line 2: "mode" is given again',
        ),
        ({"mode": "block", "require": ["profile:mali_kbase"]}, 'did you mean "mali-kbase"?'),
        (
            {"mode": "block", "require": ["profile:ttm"], "profiles": {"disable": ["ttm"]}},
            "both required and disabled",
        ),
    ],
)
def test_what_is_doubtful_is_a_warning(check, content, warning):
    checked = check(content)
    assert (checked.returncode, json.loads(checked.stdout)["mode"]) == (0, "block")
    assert warning in checked.stderr


def test_a_file_that_others_can_write_is_a_warning(tmp_path):
    path = tmp_path / "policy.json"
    path.write_text("{}")
    path.chmod(0o664)
    checked = run_check(path)
    assert checked.returncode == 0
    assert "dmguardd would refuse" in checked.stderr


def test_what_is_no_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for path, error in [
        (tmp_path / "fifo", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "absent", "No such file"),
    ]:
        checked = run_check(path)
        assert checked.returncode == 2
        assert error in checked.stderr


def test_a_shells_pipe_is_read_and_json_is_one_line():
    checked = run_check("--json", "/dev/stdin", stdin='{"mode": "block"}')
    assert effective(checked)["mode"] == "block"
    assert checked.stdout.count("\n") == 1
