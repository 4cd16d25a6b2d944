# SPDX-License-Identifier: GPL-2.0
"""The files that ship for a fleet agree with each other and with the sources."""

import copy
import re
from pathlib import Path

import pytest

from host.command import RELEASED_LOG, objects_in
from host.fleet_files import (
    PROMETHEUS_RULES,
    SCHEMA,
    SCHEMA_FIELDS,
    SIGMA,
    TEMPLATE_FIELDS,
    VALIDATOR,
    check_record,
    promtool,
    sigma_matches,
    sigma_selection,
)
from lab import REPOSITORY, host

RELEASED = objects_in(RELEASED_LOG.read_text())
ALERT = next(record for record in RELEASED if record["event"]["kind"] == "alert")
RULE_TESTS = Path(__file__).with_name("prometheus-rules.test.yml")


def test_released_records_fit_the_schema_and_the_template():
    VALIDATOR.check_schema(SCHEMA)
    for record in RELEASED:
        check_record(record)


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("dmguard", "pfn", None),
        ("dmguard", "pfn", 4660),
        ("dmguard", "freer", None),
        ("dmguard", "kind", "start"),
        ("dmguard", "domain", "disk"),
        ("dmguard", "free_stack", [{"function": "f"}]),
        ("event", "id", None),
        ("user", "id", 1000),
    ],
)
def test_the_schema_refuses_a_spoilt_alert(part, key, value):
    alert = copy.deepcopy(ALERT)
    del alert[part][key]
    if value is not None:
        alert[part][key] = value
    assert not VALIDATOR.is_valid(alert)


def test_only_a_record_marked_as_shortened_may_lack_fields():
    bare = {"@timestamp": ALERT["@timestamp"], "event": {"id": "a-1", "kind": "alert"}}
    assert VALIDATOR.is_valid(bare | {"dmguard": {"kind": "map-after-free", "truncated": True}})
    assert not VALIDATOR.is_valid(bare | {"dmguard": {"kind": "map-after-free"}})


def test_the_template_maps_each_field_of_the_schema_to_a_type_that_holds_it():
    holders = {"string": {"keyword", "text", "date"}, "integer": {"long"}, "boolean": {"boolean"}}
    assert set(TEMPLATE_FIELDS) == set(SCHEMA_FIELDS)
    for name, field in SCHEMA_FIELDS.items():
        assert TEMPLATE_FIELDS[name]["type"] in holders[field["type"]], name


def test_the_schema_has_what_the_sources_write_in_records_that_no_test_provokes():
    sources = "".join(path.read_text() for path in (REPOSITORY / "src").rglob("*.c"))
    written = set(re.findall(r'json_(?:set|append)\w*\(\s*\w+,\s*"(dmguard\.[\w.]+)"', sources))
    kinds = set(re.findall(r'(?:output_begin|begin_record)\([^,;]+,\s*"([\w-]+)"', sources))
    assert {"dmguard.limit"} < written
    assert {"kill-limit", "hand-over"} < kinds
    known = {*SCHEMA_FIELDS, *(name.rpartition(".")[0] for name in SCHEMA_FIELDS)}
    assert written - known == set()
    assert kinds - set(SCHEMA_FIELDS["dmguard.kind"]["enum"]) == set()


@pytest.mark.parametrize("rule", sorted(SIGMA))
def test_a_sigma_rule_uses_only_fields_and_values_that_exist(rule):
    assert set(SIGMA[rule]["fields"]) <= set(SCHEMA_FIELDS)
    for field, values in sigma_selection(rule).items():
        assert set(values) <= set(SCHEMA_FIELDS[field]["enum"])


def test_the_sigma_rules_pick_the_violations_and_the_end_of_the_monitor():
    def kinds(rule):
        return {record["dmguard"]["kind"] for record in RELEASED if sigma_matches(rule, record)}

    assert kinds("dmguard-violation") == {"free-before-unmap", "map-after-free"}
    assert kinds("dmguard-impaired") == {"detach"}


def test_each_prometheus_rule_fires_when_it_should():
    host.run(promtool(), "check", "rules", "--lint-fatal", PROMETHEUS_RULES)
    host.run(promtool(), "test", "rules", RULE_TESTS)
    tested = set(re.findall(r"alertname: (\w+)", RULE_TESTS.read_text()))
    assert tested == set(re.findall(r"- alert: (\w+)", PROMETHEUS_RULES.read_text()))
