# SPDX-License-Identifier: GPL-2.0
"""`dmguard alerts`, on made-up logs and on one that a released daemon wrote."""

import json
import re
import select
import subprocess
import unicodedata
from datetime import UTC, datetime, timedelta

import pytest

from host.command import (
    DMGUARD,
    RELEASED_LOG,
    as_lines,
    dmguard,
    objects_from,
    objects_in,
    on_terminal,
)
from host.fleet_files import fields_of

RELEASED = objects_in(RELEASED_LOG.read_text())
CONTROLS = "\x1b[2J\x1b]0;x\x07\r\n\x7f\x9b31m\u202e\u2066\u061c\u2028"
COLOUR = re.compile(r"\x1b\[[0-9;]+m")


def record(number, kind="free-before-unmap", *, at=None, ecs=None, **body):
    is_alert = kind in ("free-before-unmap", "map-after-free")
    return {
        "@timestamp": at or f"2026-01-{number:02}T12:00:00.000000Z",
        "message": f"{kind} number {number}",
        "event": {"kind": "alert" if is_alert else "event", "id": f"run-{number}"},
        "dmguard": {"kind": kind, "severity": "low", **body},
        **(ecs or {}),
    }


def repeats(number, of, *, count=0, suppressed=0, **ecs):
    body = {"alert_id": of, "count": count, "suppressed": suppressed, "fingerprint": "aa11"}
    return record(number, "repeats", ecs=ecs, **body)


LOG = [
    record(1, "start"),
    record(
        2,
        severity="high",
        domain="cpu",
        response="blocked",
        fingerprint="aa11",
        guilty={"function": "gpu_release", "module": "virtio_gpu"},
        freer={"pid": 70, "uid": 0, "name": "kworker"},
        holders=[7, 700],
        ecs={
            "process": {"pid": 7, "name": "game"},
            "user": {"id": "1000"},
            "container": {"id": "c0ffee" + "0" * 58},
            "kubernetes": {"pod": {"uid": "12345678-90ab"}},
        },
    ),
    record(
        3,
        "map-after-free",
        severity="medium",
        domain="gpu",
        response="reported",
        fingerprint="bb22",
        profile="mali-kbase",
        guilty={"function": "gpu_release_all", "module": "mali"},
        ecs={"process": {"pid": 8}, "user": {"id": "1001"}, "host": {"name": "north"}},
    ),
    repeats(4, "run-2", count=40, process={"pid": 7}),
    repeats(5, "run-2", suppressed=5, user={"id": "1002"}),
    record(6, domain="iommu", response="reported", fingerprint="cc33"),
]


@pytest.fixture
def log(tmp_path):
    """Rotated twice, with an alert and its repeats in different files."""
    path = tmp_path / "alerts.jsonl"
    path.with_suffix(".jsonl.2").write_text(as_lines(*LOG[:2]))
    path.with_suffix(".jsonl.1").write_text(as_lines(*LOG[2:4]))
    path.write_text(as_lines(*LOG[4:]))
    return path


def numbers(log, *arguments):
    listed = objects_from("alerts", "--log", log, *arguments)
    return [int(one["event"]["id"].removeprefix("run-")) for one in listed]


def groups(log, *arguments):
    keys = ("violations", "alerts", "repeats", "suppressed")
    listed = objects_from("alerts", "--log", log, "--group-by", *arguments)
    return [(*one["group"].values(), *(one[key] for key in keys)) for one in listed]


def test_a_released_log_opens_whole():
    assert objects_from("alerts", "--log", RELEASED_LOG, "--all") == RELEASED
    alerts = [one for one in RELEASED if one["event"]["kind"] == "alert"]
    rows = dmguard("alerts", "--log", RELEASED_LOG).stdout.splitlines()
    assert rows[0].split() == ["ID", "TIME", "KIND", "DOMAIN", "RESPONSE", "FUNCTION"]
    assert len(alerts) == 7
    for alert, row in zip(alerts, rows[1:], strict=True):
        body, name = alert["dmguard"], alert["event"]["id"]
        assert row.split() == [
            name,
            alert["@timestamp"][:19] + "Z",
            *(body[key] for key in ("kind", "domain", "response")),
            body["guilty"]["function"],
        ]
        assert objects_from("alerts", "--log", RELEASED_LOG, "show", name) == [alert]
        story = dmguard("alerts", "--log", RELEASED_LOG, "show", name).stdout
        frames = [frame for key in body if key.endswith("_stack") for frame in body[key]]
        for text in [alert["message"], body["address"], body["fingerprint"], *frames]:
            assert text in story


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", [2, 3, 6]),
        ("--all", [1, 2, 3, 4, 5, 6]),
        ("--all --kind start,repeats", [1, 4, 5]),
        ("--kind Map-After-Free", [3]),
        ("--severity medium", [2, 3]),
        ("--severity high", [2]),
        ("--domain cpu,iommu", [2, 6]),
        ("--domain cpu --domain gpu", [2, 3]),
        ("--domain cpu,gpu --response reported", [3]),
        ("--fingerprint BB", [3]),
        ("--module virtio-gpu", [2]),
        ("--module virtio", []),
        ("--function gpu_release", [2]),
        ("--profile mali-kbase", [3]),
        ("--host north", [3]),
        ("--pid 8", [3]),
        ("--pid 70", [2]),
        ("--pid 700", [2]),
        ("--pid 0", []),
        ("--process kworker", [2]),
        ("--uid 0", [2]),
        ("--uid 1001", [3]),
        ("--container c0ffee", [2]),
        ("--pod 12345678", [2]),
        ("--since 2026-01-03", [3, 6]),
        ("--since 2026-01-03T12:00", [3, 6]),
        ("--since 2026-01-03T12:00:00.000001Z", [6]),
        ("--since 2026-01-03T13:00+01:00", [3, 6]),
        ("--since 2026-01-03T11:01-01:00", [6]),
        ("--until 2026-01-03T12:00", [2]),
        ("--since 2026-01-03 --until 2026-01-04", [3]),
    ],
)
def test_filters_look_through_the_rotated_files(log, arguments, expected):
    assert numbers(log, *arguments.split()) == expected


def test_times_that_were_exported_in_other_zones_are_read_as_utc(tmp_path):
    log = tmp_path / "log"
    times = ["2026-01-02T01:30:00.5+05:30", "2026-01-01 17:00:00-05:00"]
    log.write_text(as_lines(*(record(number, at=at) for number, at in enumerate(times))))
    assert numbers(log, "--since", "2026-01-01T21:00") == [1]
    assert "2026-01-01T20:00:00Z" in dmguard("alerts", "--log", log).stdout
    (group,) = objects_from("alerts", "--log", log, "--group-by", "kind")
    assert group["first"] == "2026-01-01T20:00:00.500000Z"
    assert group["last"] == "2026-01-01T22:00:00.000000Z"


def test_an_age_counts_back_from_now(tmp_path):
    log, now = tmp_path / "log", datetime.now(UTC)
    times = [f"{now - timedelta(hours=hours):%FT%T.%fZ}" for hours in (30, 3, 1)]
    log.write_text(as_lines(*(record(number, at=at) for number, at in enumerate(times))))
    ages = ["1w", "1d", "2h", "90m", "1800s", "now"]
    assert [len(numbers(log, "--since", age)) for age in ages] == [3, 2, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--kind start", "with --all"),
        ("--severity severe", "low, medium, high"),
        ("--domain dma", "cpu, iommu, gpu"),
        ("--response killed", "reported, contained, blocked"),
        ("--pid game", "takes a number"),
        ("--module a,", "empty"),
        ("--since 2026-02-30", "is no time"),
        ("--since 26-01-03", "is no time"),
        ("--since 5", "is no time"),
        ("--until 99999999999999999999d", "is no time"),
        ("--since 1h --until 2h", "is not before"),
        ("--group-by colour", "cannot group"),
        ("--group-by kind --follow", "neither"),
        ("--pid 7 show run-2", "show takes only"),
        ("--debug-info /nonexistent show run-2", "No such file"),
        ("--frobnicate", "--help"),
        ("show", "show ID"),
        ("--log /nonexistent", "No such file"),
        ("--log /", "directory"),
    ],
)
def test_a_mistake_is_named_and_not_taken_for_no_alerts(log, arguments, complaint):
    done = dmguard("alerts", "--log", log, *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_groups_count_folded_and_suppressed_violations(log):
    assert groups(log, "fingerprint") == [
        ("aa11", 46, 1, 40, 5),
        ("cc33", 1, 1, 0, 0),
        ("bb22", 1, 1, 0, 0),
    ]
    # Those that were suppressed are of the same bug, but of another user.
    assert groups(log, "module,uid", "--severity", "high") == [
        ("virtio_gpu", "1000", 41, 1, 40, 0),
        ("virtio_gpu", "1002", 5, 0, 0, 5),
    ]
    assert groups(log, "domain", "--container", "c0ffee", "--since", "2026-01-04") == [
        ("cpu", 40, 0, 40, 0)
    ]
    table = dmguard("alerts", "--log", log, "--group-by", "fingerprint").stdout.splitlines()
    assert " ".join(table[1].split()) == (
        "aa11 46 1 40 5 2026-01-05T12:00:00Z run-2 free-before-unmap gpu_release"
    )


def test_repeats_count_after_their_alert_has_been_rotated_away(log):
    log.with_suffix(".jsonl.2").unlink()
    assert groups(log, "fingerprint")[0] == ("aa11", 45, 0, 40, 5)


def test_a_record_that_was_delivered_twice_counts_once(log):
    before = groups(log, "fingerprint")
    log.write_text(as_lines(*LOG[4:], *LOG))
    assert groups(log, "fingerprint") == before
    assert "repeats   40 more" in dmguard("alerts", "--log", log, "show", "run-2").stdout


def test_show_finds_only_alerts_and_tells_of_their_repeats(log):
    story = dmguard("alerts", "--log", log, "show", "run-2").stdout
    assert "repeats   40 more" in story
    assert "would kill pid 7, 700\n" in story
    assert dmguard("alerts", "--log", log, "show", "run-1").returncode == 1


def test_a_story_begins_with_the_offending_stack():
    titles = {}
    for alert in objects_from("alerts", "--log", RELEASED_LOG):
        story = dmguard("alerts", "--log", RELEASED_LOG, "show", alert["event"]["id"]).stdout
        titles[alert["dmguard"]["kind"]] = re.findall(r"(\w+) at:", story)
    assert titles == {
        "free-before-unmap": ["Freed", "Mapped"],
        "map-after-free": ["Mapped", "Allocated", "Freed"],
    }


def test_the_list_goes_on_past_a_torn_line(log):
    log.write_text(as_lines(LOG[4]) + '{"torn\n' + as_lines(LOG[5]))
    listed = dmguard("alerts", "--log", log, "--json")
    assert (listed.returncode, objects_in(listed.stdout)) == (0, [LOG[1], LOG[2], LOG[5]])
    assert "line 2" in listed.stderr


def test_following_survives_rotation_and_waits_for_a_whole_line(log):
    command = [DMGUARD, "alerts", "--log", log, "--json", "--follow", "--domain", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as follower:

        def next_record():
            assert select.select([follower.stdout], [], [], 60)[0]
            return json.loads(follower.stdout.readline())

        try:
            assert next_record() == LOG[1]
            for number in range(10, 20, 3):
                last, first = record(number, domain="cpu"), record(number + 2, domain="cpu")
                with log.open("a") as old:
                    old.write(as_lines(last, record(number + 1, domain="gpu")))
                log.with_suffix(".jsonl.1").rename(log.with_suffix(".jsonl.2"))
                log.rename(log.with_suffix(".jsonl.1"))
                with log.open("wb", buffering=0) as new:
                    new.write(as_lines(first).encode()[:50])
                    assert next_record() == last
                    new.write(as_lines(first).encode()[50:])
                assert next_record() == first
        finally:
            follower.kill()


def test_colour_is_only_for_a_terminal_that_wants_it(log):
    for view in ([], ["show", "run-2"], ["--group-by", "kind"]):
        arguments = ["alerts", "--log", log, *view]
        piped = dmguard(*arguments, env={"TERM": "xterm"}).stdout
        coloured = on_terminal(*arguments, TERM="xterm", NO_COLOR="")
        assert coloured != COLOUR.sub("", coloured) == piped
        assert on_terminal(*arguments, TERM="xterm", NO_COLOR="1") == piped
        assert on_terminal(*arguments, TERM="dumb") == piped
    assert "\x1b" not in on_terminal("alerts", "--log", log, "--json", TERM="xterm")


def with_every(value, replacement):
    """A copy with each leaf replaced, but for those that make it an alert."""
    if isinstance(value, dict):
        return {key: with_every(child, replacement) for key, child in value.items()}
    if isinstance(value, list):
        return [replacement]
    return value if value == "alert" else replacement


@pytest.mark.parametrize("value", [CONTROLS, "%s%n" * 50, None, -(2**63), 1e300, [[]], {"a": 1}])
def test_no_field_can_steer_the_terminal_or_upset_a_view(tmp_path, value):
    log = tmp_path / "log"
    fullest = max(RELEASED, key=lambda one: len(fields_of(one)))
    alert, event = with_every(fullest, value), with_every(RELEASED[0], value)
    alert["event"]["id"] = "odd"
    log.write_text(as_lines(alert, event))
    assert objects_from("alerts", "--log", log, "--all") == [alert, event]
    for view in (["--all"], ["show", "odd"], ["--group-by", "process,module"], ["--all", "--json"]):
        assert dmguard("alerts", "--log", log, *view).returncode == 0
        printed = COLOUR.sub("", on_terminal("alerts", "--log", log, *view, TERM="xterm"))
        unseen = {one for one in printed if unicodedata.category(one) in ("Cc", "Cf", "Zl")}
        assert unseen == {"\n"}
        assert value != CONTROLS or "\\x1b[2J" in printed or "\\u001b[2J" in printed
