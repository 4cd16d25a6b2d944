# SPDX-License-Identifier: GPL-2.0
"""OCSF, shortening, and records of a shape that the daemon never writes."""

from datetime import datetime

import pytest

from host.fleet_files import VALIDATOR, check_record, fields_of
from host.ship.alert_log import ALERT, RELEASED, ids_of

POD = "8a2b9a0e-52a5-4b6e-9d0c-0f6f3c1d7e11"
IN_A_POD = {"container": {"id": "c" * 64}, "kubernetes": {"pod": {"uid": POD}}}


def shipped(shipper, web, *records, **settings):
    shipper.log.write(*records)
    shipper.configure(web.sink(**settings))
    shipper.run("--once")
    return web.records()


def test_an_alert_becomes_a_detection_finding(shipper, web):
    (finding,) = shipped(shipper, web, ALERT | IN_A_POD, format="ocsf")
    assert finding.pop("unmapped") == {"dmguard": ALERT["dmguard"]}
    assert fields_of(finding) == {
        "category_uid": 2,
        "class_uid": 2004,
        "activity_id": 1,
        "type_uid": 200401,
        "time": int(datetime.fromisoformat(ALERT["@timestamp"]).timestamp() * 1000),
        "message": ALERT["message"],
        "is_alert": True,
        "severity_id": 4,
        "severity": "High",
        "confidence_id": 3,
        "confidence": "High",
        "action_id": 3,
        "action": "Observed",
        "disposition_id": 15,
        "disposition": "Detected",
        "finding_info.uid": ALERT["event"]["id"],
        "finding_info.title": "free-before-unmap",
        "metadata.version": "1.8.0",
        "metadata.product.name": "dmguard",
        "metadata.product.version": "0.1.0",
        "metadata.profiles": ["host", "security_control"],
        "metadata.uid": ALERT["event"]["id"],
        "metadata.sequence": ALERT["event"]["sequence"],
        "metadata.correlation_uid": ALERT["dmguard"]["fingerprint"],
        "device.type_id": 0,
        "device.hostname": "guest",
        "device.boot_uid": ALERT["host"]["boot"]["id"],
        "device.os.name": "Linux",
        "device.os.type_id": 200,
        "device.os.kernel_release": ALERT["host"]["os"]["kernel"],
        "evidences": [
            {
                "process": {**ALERT["process"], "user": {"uid": ALERT["user"]["id"]}},
                "container": {"uid": "c" * 64, "pod_uuid": POD},
            }
        ],
    }


def test_the_hash_of_a_static_pod_is_no_uuid(shipper, web):
    static = IN_A_POD | {"kubernetes": {"pod": {"uid": POD.replace("-", "")}}}
    (finding,) = shipped(shipper, web, ALERT | static, format="ocsf")
    assert finding["evidences"][0]["container"] == {"uid": "c" * 64}


def test_ocsf_tells_the_responses_apart_and_makes_no_finding_of_other_records(shipper, web):
    alerts = [shipper.log.new_alert(response=response) for response in ("blocked", "contained")]
    start, blocked, contained = shipped(shipper, web, RELEASED[0], *alerts, format="ocsf")
    assert (start["class_uid"], start["type_uid"], start["activity_name"]) == (0, 99, "start")
    assert (blocked["action"], blocked["disposition"]) == ("Denied", "Blocked")
    assert (contained["action"], contained["disposition"]) == ("Denied", "Contained")


def test_a_shortened_alert_still_names_the_bug_and_the_pod(shipper, web):
    (got,) = shipped(shipper, web, ALERT | IN_A_POD, max_bytes=1024)
    check_record(got)
    assert got["dmguard"]["truncated"] is True
    whole, kept = fields_of(ALERT | IN_A_POD), fields_of(got)
    for name in ("event.id", "dmguard.fingerprint", "dmguard.response", "kubernetes.pod.uid"):
        assert kept[name] == whole[name]


@pytest.mark.parametrize("form", ["ecs", "ocsf"])
@pytest.mark.parametrize("limit", [1024, 3000])
def test_whatever_makes_an_alert_big_it_fits_as_valid_json(shipper, web, form, limit):
    alerts = [
        shipper.log.new_alert(profile="€" * 9000),
        shipper.log.new_alert(profile="\x01" * 9000),
        shipper.log.new_alert(numbers=list(range(9000))),
        shipper.log.new_alert(**{f"key{number}": 1 for number in range(3000)}),
        shipper.log.new_alert(**{"k" * 9000: 1}),
        shipper.log.new_alert(guilty=dict.fromkeys(ALERT["dmguard"]["guilty"], "\x7f" * 9000)),
    ]
    got = shipped(shipper, web, *alerts, format=form, max_bytes=limit)
    assert max(len(request.body) for request in web.requests) <= limit
    assert [one.headers["Idempotency-Key"].strip('"') for one in web.requests] == ids_of(alerts)
    for record in got:
        if form == "ecs":
            VALIDATOR.validate(record)
            assert record["dmguard"]["truncated"] is True
        else:
            assert record["metadata"]["is_truncated"] is True


@pytest.mark.parametrize("form", ["ecs", "ocsf"])
def test_fields_of_the_wrong_type_stop_nothing(shipper, web, form):
    values = [None, 1, "text" * 500, [], [None], {}]
    records = [ALERT | {key: value} for key in [*ALERT, "tags"] for value in values]
    got = shipped(shipper, web, {}, *records, format=form, max_bytes=1024, batch_records=100)
    assert len(got) == len(records) + 1
