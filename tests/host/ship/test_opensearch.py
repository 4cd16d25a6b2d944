# SPDX-License-Identifier: GPL-2.0
"""Delivery to OpenSearch, with the index template that ships."""

import json
import re
import signal
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from host.fleet_files import TEMPLATE, check_record, sigma_selection
from host.ship.alert_log import RELEASED, ids_of
from host.ship.guest_run import FORGING_NAME, log_of_three_bugs
from host.ship.loopback import wait_until
from host.ship.opensearch import SLOW_SECONDS, OpenSearch
from host.ship.shipper import RELEASE, Shipper
from lab import REPOSITORY

pytestmark = pytest.mark.long

OCSF_TEMPLATE = json.loads((REPOSITORY / "deploy/opensearch/ocsf-index-template.json").read_text())
ALERTS = {"term": {"event.kind": "alert"}}
GUIDE = (REPOSITORY / "docs/fleet.md").read_text()
WHICH_BUGS, LAST_HEARTBEATS = map(json.loads, re.findall(r"```json\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture(scope="module")
def opensearch():
    with closing(OpenSearch()) as node:
        node.start()
        node.ask("PUT", "/_index_template/dmguard", TEMPLATE)
        node.ask("PUT", "/_index_template/dmguard-ocsf", OCSF_TEMPLATE)
        yield node


def new_stream(opensearch, name):
    opensearch.ask("PUT", f"/_data_stream/logs-dmguard-{name}")
    return f"logs-dmguard-{name}"


def by_id(records):
    """As they are in the log."""
    for record in records:
        record["event"].pop("ingested", None)
    return sorted(records, key=lambda record: record["event"]["id"])


@pytest.mark.kernels("amd64-6.12")
def test_alerts_from_a_guest_arrive_validate_and_can_be_queried(kernel, opensearch, shipper):
    log = log_of_three_bugs(kernel)
    written = [json.loads(line) for line in log.split("\n") if line]
    cpu, iommu, stale = (one for one in written if one["event"]["kind"] == "alert")
    shipper.log.write(log)
    shipper.configure(opensearch.sink(), opensearch.sink(name="ocsf", format="ocsf"))
    assert shipper.run("--once") == ""

    def found(query):
        alerts = {"bool": {"filter": [ALERTS, query]}}
        return by_id(opensearch.search("logs-dmguard-default", alerts))

    arrived = opensearch.search("logs-dmguard-default")
    assert by_id(arrived) == by_id(written)
    for record in arrived:
        check_record(record)
    assert found({"term": {"dmguard.kind": "map-after-free"}}) == [stale]
    assert found({"term": {"dmguard.domain": "iommu"}}) == [iommu]
    assert found({"term": {"dmguard.fingerprint": cpu["dmguard"]["fingerprint"]}}) == [cpu]
    assert found({"term": {"process.name": FORGING_NAME}}) == [cpu]
    assert found({"term": {"process.pid": iommu["process"]["pid"]}}) == [iommu]
    assert found({"range": {"@timestamp": {"lte": cpu["@timestamp"]}}}) == [cpu]
    sigma = [{"terms": {key: one}} for key, one in sigma_selection("dmguard-violation").items()]
    assert found({"bool": {"filter": sigma}}) == by_id([cpu, iommu, stale])

    bugs = opensearch.ask("POST", "/logs-dmguard-default/_search", WHICH_BUGS)["aggregations"]
    assert [bug["hosts"]["value"] for bug in bugs["bugs"]["buckets"]] == [1, 1, 1]

    findings = opensearch.search("ocsf-dmguard", {"term": {"class_uid": 2004}})
    assert {one["finding_info"]["uid"] for one in findings} == set(ids_of([cpu, iommu, stale]))


@pytest.mark.parametrize("kind", ["opensearch", "elasticsearch"])
def test_sending_the_log_again_adds_nothing(opensearch, shipper, tmp_path, kind):
    index = f"logs-dmguard-{kind}"
    shipper.log.write(*RELEASED)
    shipper.configure(opensearch.sink(type=kind, index=index))
    assert shipper.run("--once") == shipper.run("--once", "--state", tmp_path / "again") == ""
    assert by_id(opensearch.search(index)) == by_id(RELEASED)


def test_the_query_of_the_guide_puts_the_quiet_host_first(opensearch, shipper):
    index = "logs-dmguard-hosts"
    for name, kind, hours in [
        ("well", "heartbeat", 9),
        ("quiet", "heartbeat", 5),
        ("well", "heartbeat", 1),
        ("quiet", "monitor-silent", 0),
    ]:
        record = shipper.log.new_alert(kind=kind)
        record["@timestamp"] = f"{datetime.now(UTC) - timedelta(hours=hours):%FT%T.%fZ}"
        record["event"]["kind"] = "event"
        record["host"]["name"] = name
        shipper.log.write(record)
    shipper.configure(opensearch.sink(index=index))
    assert shipper.run("--once") == ""
    assert opensearch.count(index) == 4
    hosts = opensearch.ask("POST", f"/{index}/_search", LAST_HEARTBEATS)["aggregations"]["hosts"]
    assert [host["key"] for host in hosts["buckets"]] == ["quiet", "well"]


def test_a_process_named_like_a_date_does_not_decide_an_ocsf_fields_type(opensearch, shipper):
    shipper.log.write(shipper.log.new_alert() | {"process": {"pid": 1, "name": "2026-01-01"}})
    shipper.log.add(1)
    shipper.configure(opensearch.sink(format="ocsf", index="ocsf-dmguard-names"))
    assert shipper.run("--once") == ""
    assert opensearch.count("ocsf-dmguard-names") == 2


def test_a_backlog_is_found_by_its_time_of_ingest(opensearch, shipper):
    index = "logs-dmguard-backlog"
    shipper.log.write(old := shipper.log.new_alert() | {"@timestamp": "2026-01-01T00:00:00Z"})
    shipper.configure(opensearch.sink(index=index))
    assert shipper.run("--once") == ""
    lately = {"gte": "now-1h"}
    assert opensearch.search(index, {"range": {"@timestamp": lately}}) == []
    assert by_id(opensearch.search(index, {"range": {"event.ingested": lately}})) == [old]


def test_the_test_alert_can_be_found(opensearch, shipper):
    shipper.configure(opensearch.sink(index="logs-dmguard-trial"))
    said = shipper.run("--test")
    (alert,) = opensearch.search("logs-dmguard-trial", {"term": {"dmguard.test": True}})
    assert f"alert {alert['event']['id']}: HTTP 200" in said


def test_an_alert_that_breaks_the_mapping_is_a_dead_letter(opensearch, shipper):
    index = "logs-dmguard-rejecting"
    ids = shipper.log.add(5)
    shipper.log.write(misfit := shipper.log.new_alert(pages="many"))
    ids += shipper.log.add(5)
    shipper.configure(opensearch.sink(index=index))
    assert "mapper_parsing_exception" in shipper.run("--once")
    assert shipper.dead_letters("opensearch") == [misfit]
    assert sorted(ids_of(opensearch.search(index, ALERTS))) == sorted(ids)
    (notice,) = opensearch.search(index, {"term": {"dmguard.kind": "ship-rejected"}})
    assert notice["dmguard"]["alert_id"] == misfit["event"]["id"]


@pytest.mark.parametrize(
    ("index", "shut", "reopen"),
    [
        (
            "blocked",
            ("PUT", "/blocked/_settings", {"index.blocks.write": True}),
            ("PUT", "/blocked/_settings", {"index.blocks.write": False}),
        ),
        ("closed", ("POST", "/closed/_close"), ("POST", "/closed/_open")),
        (
            "piped",
            ("PUT", "/piped/_settings", {"index.default_pipeline": "absent"}),
            ("PUT", "/piped/_settings", {"index.default_pipeline": None}),
        ),
    ],
)
def test_an_index_that_takes_nothing_for_a_while_costs_no_alert(
    opensearch, shipper, index, shut, reopen
):
    opensearch.ask("PUT", f"/{index}")
    opensearch.ask(*shut)
    ids = shipper.log.add(30)
    shipper.configure(opensearch.sink(index=index))
    assert "_exception" in shipper.run("--once", status=1)
    opensearch.ask(*reopen)
    shipper.run("--once")
    assert shipper.dead_letters("opensearch") == []
    assert sorted(ids_of(opensearch.search(index))) == sorted(ids)


def test_100000_alerts_arrive_exactly_once_through_restarts_kills_and_rotations(
    opensearch, tmp_path, receivers
):
    index = new_stream(opensearch, "storm")
    shipper = Shipper(tmp_path, RELEASE)
    receivers.callback(shipper.stop)
    shipper.configure(opensearch.sink(index=index), heartbeat_seconds=0, silence_seconds=0)
    restarts = {2: signal.SIGKILL, 6: signal.SIGTERM}
    ids, backlogs = [], []

    shipper.start()
    for stage in range(10):
        before = len(ids)
        ids += shipper.log.add(5000)
        shipper.log.rotate()
        ids += shipper.log.add(5000)
        # Each blow falls once this stage's alerts have begun to arrive.
        wait_until(lambda n=before: opensearch.count(index) > n, "progress", SLOW_SECONDS)
        if stage in restarts:
            opensearch.end(restarts[stage])
            shipper.log.rotate()
            opensearch.start()
        else:
            shipper.kill()
            backlogs.append(len(ids) - opensearch.count(index))
            shipper.log.rotate()
            shipper.start()
    wait_until(lambda: opensearch.count(index) >= len(ids), "every alert", SLOW_SECONDS)
    shipper.stop()
    assert shipper.run("--once") == ""

    arrived = Counter(ids_of(opensearch.search(index, source=["event.id"])))
    print(f"{arrived.total()} documents, {len(arrived)} ids; unsent at each kill: {backlogs}")
    assert len(set(ids)) == 100_000
    assert arrived == Counter(ids)
    assert shipper.dead_letters("opensearch") == []
    assert any(backlogs), "no kill came while alerts were under way"
