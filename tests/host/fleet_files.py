# SPDX-License-Identifier: GPL-2.0
"""The schema, index template and rules that ship for a fleet, and checks of output against them."""

import json
import re
import subprocess

import jsonschema
import yaml

from lab import REPOSITORY, cache
from lab.archive import open_archive
from lab.targets import HOST

DEPLOY = REPOSITORY / "deploy"
SCHEMA = json.loads((REPOSITORY / "schemas/alert.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
TEMPLATE = json.loads((DEPLOY / "opensearch/index-template.json").read_text())
SIGMA = {path.stem: yaml.safe_load(path.read_text()) for path in (DEPLOY / "sigma").glob("*.yml")}
PROMETHEUS_RULES = DEPLOY / "prometheus/dmguard.rules.yml"


def described_fields(node, prefix=""):
    """The leaves of the schema or of a mapping, by dotted name."""
    if "$ref" in node:
        node = SCHEMA["$defs"][node["$ref"].rpartition("/")[2]]
    if "properties" not in node:
        return {prefix[:-1]: node.get("items", node)}
    return {
        name: leaf
        for key, child in node["properties"].items()
        for name, leaf in described_fields(child, f"{prefix}{key}.").items()
    }


SCHEMA_FIELDS = described_fields(SCHEMA)
TEMPLATE_FIELDS = described_fields(TEMPLATE["template"]["mappings"])


def fields_of(value, prefix=""):
    if not isinstance(value, dict):
        return {prefix[:-1]: value}
    return {
        name: leaf
        for key, child in value.items()
        for name, leaf in fields_of(child, f"{prefix}{key}.").items()
    }


def check_record(record):
    VALIDATOR.validate(record)
    assert set(fields_of(record)) - set(TEMPLATE_FIELDS) == set()


def sigma_selection(rule):
    """These rules keep to one selection of plain values."""
    detection = SIGMA[rule]["detection"]
    assert detection == {"selection": detection["selection"], "condition": "selection"}
    return {
        field: values if isinstance(values, list) else [values]
        for field, values in detection["selection"].items()
    }


def sigma_matches(rule, record):
    fields = fields_of(record)
    return all(fields.get(field) in values for field, values in sigma_selection(rule).items())


def promtool():
    """Unpacked, because installing Debian's package starts a server on every interface."""

    def fill(root):
        archive = open_archive("bookworm", HOST.name)
        archive.unpack([archive.newest("prometheus")], root)

    return cache.directory("toolchains/bookworm-prometheus", fill) / "usr/bin/promtool"


def checked_metrics(text):
    """Each series and its value, once promtool has nothing to say of them."""
    command = [promtool(), "check", "metrics"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    samples = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    metrics = {series: int(value) for series, _, value in samples}
    assert len(metrics) == len(samples)
    return metrics


def metrics_in_rules(*, of_shipper=False):
    (group,) = yaml.safe_load(PROMETHEUS_RULES.read_text())["groups"]
    names = {name for rule in group["rules"] for name in re.findall(r"dmguard_\w+", rule["expr"])}
    return {name for name in names if name.startswith("dmguard_ship_") == of_shipper}
