# SPDX-License-Identifier: GPL-2.0
"""The configuration, its schema and its manual. Nothing is sent."""

import json
import re

import jsonschema
import pytest

from lab import REPOSITORY

SCHEMA = json.loads((REPOSITORY / "schemas/ship.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
MANUAL = (REPOSITORY / "docs/shipping.md").read_text()
SECRET = "hunter2-hunter2"
HOOK = {"type": "webhook", "url": "https://hook.invalid"}
SYSLOG = {"type": "syslog", "url": "tcp://syslog.invalid"}


def test_the_manuals_example_is_valid(shipper):
    (example,) = re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)
    shipper.config.write_text(example)
    for name in re.findall(r'_file": "(.*?)"', example):
        shipper.credential(name, f"https://hook.invalid/{SECRET}")
    VALIDATOR.validate(json.loads(example))
    said = shipper.run("--check")
    for sink in json.loads(example)["sinks"]:
        assert f"  {sink['name']}: {sink['type']} at " in said
    assert SECRET not in said


def test_the_schema_and_the_manual_have_every_key():
    source = (REPOSITORY / "src/ship/config.c").read_text()
    keys = set(re.findall(r'\{ "(\S+)", (?:\.type = )?&key_', source))
    assert keys == {*SCHEMA["properties"], *SCHEMA["$defs"]["sink"]["properties"]}
    assert {key for key in keys if f"`{key}`" not in MANUAL} == set()


@pytest.mark.parametrize(
    ("sink", "complaint"),
    [
        (HOOK | {"fromat": "ecs"}, "fromat"),
        (HOOK | {"type": "kafka"}, "kafka"),
        (HOOK | {"name": "../up"}, "name"),
        ({"type": "webhook"}, 'either "url" or "url_file"'),
        (HOOK | {"url": "ftp://hook.invalid"}, "https, http"),
        (HOOK | {"url": f"https://me:{SECRET}@hook.invalid"}, "holds a login"),
        (HOOK | {"token": SECRET}, "a secret does not belong here"),
        (HOOK | {"token_file": f"{SECRET}/"}, "absolute path or the name of a systemd credential"),
        (HOOK | {"username": "me"}, "go together"),
        (HOOK | {"batch_records": 0}, "from 1 to 1000"),
        (HOOK | {"max_bytes": "2048"}, "max_bytes"),
        (HOOK | {"url": [SECRET]}, '"url" must be a string, not a list'),
        (HOOK | {"format": {"token": SECRET}}, 'must be "ecs" or "ocsf", not an object'),
        (HOOK | {"timeout_seconds": SECRET}, "from 1 to 600, not a string"),
        (HOOK | {"framing": "newline"}, "no meaning for webhook"),
        (HOOK | {"type": "splunk"}, '"token_file" is missing'),
        (HOOK | {"type": "opensearch", "index": "a/../b"}, '"index" must be'),
        (SYSLOG | {"verify_certificate": True}, "no meaning for a URL without TLS"),
        (SYSLOG | {"url": "udp://syslog.invalid", "max_bytes": 70000}, "to 65000"),
    ],
)
def test_the_program_and_the_schema_refuse_a_bad_sink(shipper, sink, complaint):
    shipper.configure(sink)
    said = shipper.run("--check", status=2)
    assert f"{shipper.config}: sink 1: " in said
    assert complaint in said
    assert SECRET not in said
    assert not VALIDATOR.is_valid(json.loads(shipper.config.read_text()))


@pytest.mark.parametrize(
    ("sinks", "settings", "complaint"),
    [
        ([], {}, '"sinks" must have 1 to 8 items'),
        ([HOOK, HOOK], {}, 'two sinks are named "webhook"'),
        ([HOOK], {"version": 2, "novelty": 1}, "reads only version 1"),
        ([HOOK], {"version": 0}, '"version" must be the number 1'),
        ([HOOK], {"log": "alerts.jsonl"}, "absolute path"),
        ([HOOK | {"token_file": SECRET}], {}, 'cannot read "token_file" as a credential'),
    ],
)
def test_a_bad_configuration_names_its_error(shipper, sinks, settings, complaint):
    shipper.configure(*sinks, **settings)
    said = shipper.run("--check", status=2)
    assert complaint in said
    assert SECRET not in said


def test_a_syntax_error_does_not_quote_a_secret(shipper):
    shipper.config.write_text(f'{{"sinks": [{{"url": "https://hook.invalid/{SECRET}" oops}}]}}')
    said = shipper.run("--check", status=2)
    assert "line 1" in said
    assert SECRET not in said


@pytest.mark.parametrize(
    ("content", "complaint"), [("", "is empty"), (f"{SECRET}\r\nX-Forged: 1", "one line")]
)
def test_a_secret_must_be_one_line(shipper, content, complaint):
    shipper.configure(HOOK | {"token_file": shipper.credential("token", content)})
    said = shipper.run("--check", status=2)
    assert complaint in said
    assert SECRET not in said


def test_weak_links_draw_a_warning(shipper):
    token = shipper.credential("token", SECRET)
    shipper.configure(
        HOOK | {"name": "trusting", "verify_certificate": False},
        HOOK | {"name": "plain", "url": "http://hook.invalid", "token_file": token},
    )
    said = shipper.run("--check")
    assert "warning: trusting: the certificate is not verified" in said
    assert "warning: plain: the secret is sent without TLS" in said


def test_syslog_has_its_standard_ports(shipper):
    shipper.configure(SYSLOG, SYSLOG | {"name": "tls", "url": "tls://syslog.invalid"})
    said = shipper.run("--check")
    assert "tcp://syslog.invalid:514," in said
    assert "tls://syslog.invalid:6514," in said
