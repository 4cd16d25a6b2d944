# SPDX-License-Identifier: GPL-2.0
"""The commands and the files for a fleet, against what a real daemon says."""

import io
import json
import re
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from host.command import FORMATS, as_lines, objects_from, objects_in
from host.fleet_files import (
    DEPLOY,
    check_record,
    checked_metrics,
    fields_of,
    metrics_in_rules,
    sigma_matches,
)
from host.prometheus import scraping
from host.ship.loopback import wait_until
from host.ship.shipper import RELEASE, Shipper
from host.ship.web_server import WebServer
from lab.monitor import Monitor
from scenarios.stage import CPU_BUG, DRIVER, DRIVER_SOURCE, IOMMU_BUG, boot

pytestmark = pytest.mark.kernels("amd64-6.12")

STALE_MAP = "map-free-page.remap_pfn_range.compound"
POD = "0a1b2c3d-0000-4000-8000-123456789abc"
CGROUP = f"/sys/fs/cgroup/kubepods/pod{POD}/{'c' * 64}"
EXCEPTED_USER = 4242
REASON = 'a "known" bug \\ of ours'
POLICY = {
    "history": True,
    "limits": {"alert_burst": 2, "alerts_per_minute": 1},
    "exceptions": [{"module": DRIVER, "user": str(EXCEPTED_USER), "reason": REASON}],
    "outputs": {"heartbeat_seconds": 1},
}


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel) as stage:
        yield stage


@pytest.fixture(scope="module")
def said(stage):
    """What the commands print after some bugs, and the whole log once the daemon has ended."""
    run = stage.guest.run
    with stage.monitor("block", POLICY) as monitor:
        run(f"mkdir -p {CGROUP}")
        stage.play(CPU_BUG, "--cgroup", CGROUP)
        stage.play(IOMMU_BUG, "--pages", 3, "--repeat", 10)
        stage.play(STALE_MAP)
        stage.play(CPU_BUG, "--pages", 1, uid=EXCEPTED_USER)
        stage.run_commands([stage.command(CPU_BUG, uid=stage.new_uid())] * 4)
        run(f"until grep -q heartbeat {monitor.log_path}; do usleep 100000; done")
        printed = {
            "json": monitor.status(),
            "text": run("dmguard status").stdout,
            "metrics": run("dmguard status --prometheus").stdout,
            "groups": run(f"dmguard alerts --log {monitor.log_path} --json --group-by pod").stdout,
        }
    return printed | {"records": monitor.records()}


def test_a_first_start_with_history_has_room_for_its_stacks(said):
    assert [one for one in said["records"] if "too small for history" in one["message"]] == []


def test_real_records_fit_the_schema_the_template_and_the_sigma_rule(said):
    kinds = {record["dmguard"]["kind"] for record in said["records"]}
    assert kinds >= {"start", "heartbeat", "free-before-unmap", "map-after-free", "repeats"}
    for record in said["records"]:
        check_record(record)
        assert sigma_matches("dmguard-violation", record) == (record["event"]["kind"] == "alert")


def test_groups_add_up_to_what_the_kernel_counted(said):
    groups, counters = objects_in(said["groups"]), said["json"]["counters"]
    totals = {key: sum(one[key] for one in groups) for key in ("alerts", "repeats", "suppressed")}
    assert totals["alerts"] == counters["alerts"]
    assert min(totals.values()) > 0
    assert sum(one["violations"] for one in groups) == counters["violations"]
    assert {one["group"]["pod"] for one in groups} == {"", POD}


def test_the_status_shows_what_an_administrator_looks_for(said):
    for line in [
        r"monitor +live in block mode",
        r"pinned +yes",
        r"log +/tmp/monitor\.\w+/alerts\.json$",
        r"coverage +complete",
        r"hooks +(\d+) of \1 working",
        rf"exception +1 hit, module {DRIVER}, user {EXCEPTED_USER}: {re.escape(REASON)}$",
        r"table +\d+ of \d+ chunks",
        r"quarantine +\d+ of 16384 pages",
        rf" +alerts +{said['json']['counters']['alerts']}$",
    ]:
        assert re.search(f"^{line}", said["text"], re.MULTILINE), said["text"]


def test_the_status_keeps_every_released_field(said):
    released = fields_of(json.loads((FORMATS / "status-0.1.0.json").read_text()))
    now = fields_of(said["json"])
    for name, value in released.items():
        if not name.startswith("verified_instructions."):
            assert type(now[name]) is type(value), name
    for name in ("hooks", "profiles", "gpus"):
        assert set(now[name][0]) >= set(released[name][0])


def test_the_metrics_pass_promtool_and_are_those_of_the_rules(said):
    metrics, counters = checked_metrics(said["metrics"]), said["json"]["counters"]
    assert metrics["dmguard_up"] == metrics["dmguard_live"] == metrics["dmguard_pinned"] == 1
    assert [metrics[f'dmguard_mode{{mode="{mode}"}}'] for mode in ("audit", "block")] == [0, 1]
    assert metrics["dmguard_violations_total"] == counters["violations"]
    assert metrics["dmguard_table_chunk_limit"] == said["json"]["tables"]["chunk_limit"]
    labels = f'exception="1",reason={json.dumps(REASON)}'
    assert metrics[f"dmguard_exception_hits_total{{{labels}}}"] == 1
    assert metrics_in_rules() - set(re.findall(r"# TYPE (\w+)", said["metrics"])) == set()


def test_a_real_prometheus_answers_every_query_of_the_dashboard(said, tmp_path):
    shipper = Shipper(tmp_path, RELEASE)
    with closing(WebServer()) as web, ExitStack() as stack:
        shipper.configure(web.sink())
        shipper.start()
        stack.callback(shipper.stop)
        wait_until(shipper.metrics.exists, "the shipper's metrics")
    panels = json.loads((DEPLOY / "grafana/dmguard.json").read_text())["panels"]
    queries = [one["expr"].replace("$instance", ".*") for pan in panels for one in pan["targets"]]
    assert len(queries) >= len(panels) > 0
    with scraping(said["metrics"] + shipper.metrics.read_text(), tmp_path) as ask:
        for query in queries:
            wait_until(lambda query=query: ask(query), query)


def test_a_story_has_the_lines_of_the_driver_that_ran(stage, said, tmp_path):
    log = tmp_path / "log"
    log.write_text(as_lines(*said["records"]))
    (alert,) = objects_from("alerts", "--log", log, "--kind", "map-after-free")
    folder = stage.guest.kernel.build_module(DRIVER_SOURCE).parent
    (told,) = objects_from(
        "alerts", "--log", log, "--debug-info", folder, "show", alert["event"]["id"]
    )

    def call_out_of_the_driver(stack):
        frame = next(one for one in alert["dmguard"][stack] if one.endswith(f"[{DRIVER}]"))
        place = told["story"]["source"][frame][0]
        lines = (DRIVER_SOURCE / Path(place["file"]).name).read_text().splitlines()
        return lines[place["line"] - 1]

    assert "remap_pfn_range(" in call_out_of_the_driver("map_stack")
    assert "alloc_pages(" in call_out_of_the_driver("alloc_stack")
    assert "__free_pages(" in call_out_of_the_driver("free_stack")


def test_without_a_daemon_the_metrics_say_so(stage):
    metrics = checked_metrics(stage.guest.run("dmguard status --prometheus").stdout)
    assert (metrics["dmguard_up"], metrics["dmguard_live"]) == (0, 0)


@pytest.mark.long
def test_a_troubled_life_shows_in_the_status_and_fits_the_schema(stage):
    run, log = stage.guest.run, "/tmp/small/log"
    run("mkdir /tmp/small && mount -t tmpfs -o size=256k,mode=700 small /tmp/small")
    run("[ ! -e /sys/module/dmguard_gate ] || rmmod dmguard_gate")
    plain = {
        "outputs": {"heartbeat_seconds": 1},
        "modes": [{"domain": "cpu", "mode": "block"}],
        "fallback": True,
    }
    monitor = Monitor(stage.guest, policy=plain, args=["--alerts", log])

    def reload(policy):
        stage.guest.put(str(Path(monitor.log_path).with_name("policy.json")), json.dumps(policy))
        return run("dmguard reload", check=False).status

    with monitor:
        assert reload({"no such key": 1}) == 2
        assert reload(plain | {"require": ["profile:nvidia"]}) == 0
        text, status = (run(f"dmguard status {flag}", check=False) for flag in ("", "--json"))
        metrics = checked_metrics(run("dmguard status --prometheus").stdout)
        assert reload(plain) == 0
        run(
            f"""cat /dev/zero >/tmp/small/filler
            until dmguard status --prometheus | grep -q '^dmguard_records_unwritten_total [1-9]'
            do usleep 300000; done
            rm /tmp/small/filler
            until grep -q log-loss {log}; do usleep 100000; done
            kill -USR2 {monitor.pid}"""
        )
        assert monitor.wait() == 0
    with monitor:
        resumed = run("dmguard status").stdout

    assert (text.status, status.status) == (1, 1)
    assert re.search(r"not live .*\n +unmet requirement: profile:nvidia", text.stdout)
    assert re.search(r"fell back from block mode\n +some rules give contain mode", text.stdout)
    assert json.loads(status.stdout)["unmet_requirements"] == ["profile:nvidia"]
    assert (metrics["dmguard_up"], metrics["dmguard_live"]) == (1, 0)
    assert metrics['dmguard_requirement_unmet{requirement="profile:nvidia"}'] == 1
    assert metrics['dmguard_mode{mode="audit"}'] == 1
    assert metrics['dmguard_strongest_mode{mode="contain"}'] == 1
    assert metrics['dmguard_requested_strongest_mode{mode="block"}'] == 1
    assert "what an earlier daemon left was kept" in resumed

    records = objects_in(run(f"dmguard alerts --log {log} --all --json").stdout)
    for record in records:
        check_record(record)
    kinds = {record["dmguard"]["kind"] for record in records}
    impaired = {one["dmguard"]["kind"] for one in records if sigma_matches("dmguard-impaired", one)}
    assert impaired >= {"fallback", "policy-refused", "requirement-unmet", "log-loss", "detach"}
    assert kinds - impaired >= {"start", "policy", "requirement-met", "heartbeat", "hand-over"}


def test_a_report_has_the_running_daemons_policy_and_no_kernel_address(stage):
    with Monitor(stage.guest, None, {"kernel_addresses": True}) as monitor:
        stage.play(CPU_BUG)
        (alert,) = monitor.alerts()
        stage.guest.run("dmguard report --output /tmp/report.tar.gz")
    with tarfile.open(fileobj=io.BytesIO(stage.guest.read("/tmp/report.tar.gz"))) as archive:
        parts = {one.name: archive.extractfile(one).read().decode() for one in archive}
    assert " at 0xffff" in json.dumps(alert)
    assert not re.search("0xf[0-9a-f]{15}", "".join(parts.values()))
    assert alert["dmguard"]["fingerprint"] in parts["alerts.jsonl"]
    assert json.loads(parts["policy.json"])["kernel_addresses"]
    assert json.loads(parts["status.json"])["live"]
