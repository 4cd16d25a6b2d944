# SPDX-License-Identifier: GPL-2.0
"""Headers, templates and a least severity. Slack and PagerDuty are mocks."""

import pytest

from host.ship.alert_log import ALERT, RELEASED, ids_of, kinds_of
from host.ship.loopback import wait_until
from host.ship.web_server import Answer

HOSTILE = '<!channel> <https://evil.invalid|x> ","a":"\\ {{host.name}}\n'
KEY = 'R0ut1ng"K3y0123456789abcdef01234'


def hostile_alert(shipper):
    return shipper.log.new_alert() | {"message": HOSTILE, "process": {"name": HOSTILE, "pid": 7}}


def test_a_field_stays_text_in_a_template(shipper, web):
    body = {"who": ["{{ process.name }}/{{process.pid}}"], "n": 1, "none": "<{{no.such}}>"}
    shipper.configure(web.sink(body=body, headers={"X-Team": "kernel, on call"}))
    shipper.log.write(hostile_alert(shipper))
    assert shipper.run("--once") == ""
    assert web.records() == [{"who": [f"{HOSTILE}/7"], "n": 1, "none": "<>"}]
    assert web.requests[0].headers["X-Team"] == "kernel, on call"


def test_a_long_field_is_cut_between_characters(shipper, web):
    shipper.configure(web.sink(body={"text": "{{message}}"}))
    shipper.log.write(shipper.log.new_alert() | {"message": "数" * 900})
    shipper.run("--once")
    assert web.records() == [{"text": "数" * 166}]


def test_slack_gets_alerts_alone_and_a_processs_words_as_plain_text(shipper, web):
    shipper.configure(web.sink(form="slack"))
    shipper.log.write(RELEASED[0], hostile_alert(shipper))
    assert shipper.run("--once") == ""
    (message,) = web.records()
    assert message["text"] == "dmguard: free-before-unmap"
    section, context = message["blocks"]
    assert section["text"] == {"type": "plain_text", "emoji": False, "text": f"guest: {HOSTILE}"}
    assert [one["type"] for one in context["elements"]] == ["plain_text"]


def pagerduty(request):
    (event,) = request.objects()
    payload = event["payload"]
    is_valid = (
        (event["routing_key"], event["event_action"]) == (KEY, "trigger")
        and 0 < len(payload["summary"]) <= 1024
        and len(event["dedup_key"]) <= 255
        and payload["source"]
        and payload["severity"] in ("critical", "error", "warning", "info")
    )
    if is_valid:
        return Answer(202, {"status": "success", "dedup_key": event["dedup_key"]})
    return Answer(400, {"status": "invalid event", "errors": [f"bad: {event['routing_key']}"]})


def test_pagerduty_gets_one_incident_for_each_bug_and_its_key_in_the_body(shipper, web):
    web.answer = pagerduty
    shipper.configure(web.sink(form="pagerduty", token_file=shipper.credential("key", KEY)))
    other = shipper.log.new_alert(fingerprint="0" * 16) | {"message": "m" * 5000}
    other["event"]["severity"] = 47
    shipper.log.write(ALERT, hostile_alert(shipper), other)
    shipper.run("--once")
    assert shipper.dead_letters("webhook") == []
    first, again, third = (request.objects()[0] for request in web.requests)
    assert first["dedup_key"] == again["dedup_key"] != third["dedup_key"]
    assert [one["payload"]["severity"] for one in (first, third)] == ["critical", "warning"]
    assert "Authorization" not in web.requests[0].headers
    assert "HTTP 202" in shipper.run("--test")


def test_a_refusal_does_not_give_the_routing_key_away(shipper, web):
    web.answer = pagerduty
    wrong = "an0ther-k3y-0123456789"
    shipper.configure(web.sink(form="pagerduty", token_file=shipper.credential("key", wrong)))
    said = shipper.run("--test", status=1)
    assert "HTTP 400: (withheld" in said
    assert wrong not in said


def test_the_heartbeat_that_tests_pagerduty_opens_no_incident(shipper, web):
    web.answer = lambda _: Answer(500)
    shipper.configure(web.sink(form="pagerduty", token_file=shipper.credential("key", KEY)))
    shipper.log.add(1)
    shipper.start()
    wait_until(lambda: len(web.requests) >= 4, "the heartbeat")
    events = [request.objects()[0] for request in web.requests]
    assert {(one["payload"]["class"], one["event_action"]) for one in events} == {
        ("free-before-unmap", "trigger"),
        ("ship-heartbeat", "resolve"),
    }


def test_a_receiver_that_would_refuse_a_heartbeat_is_not_held_up_by_one_record(shipper, web):
    web.answer = lambda request: Answer(200 if request.objects()[0]["bug"] else 400)
    shipper.configure(web.sink(body={"bug": "{{dmguard.fingerprint}}"}))
    shipper.log.write(odd := shipper.log.new_alert(fingerprint=""), shipper.log.new_alert())
    shipper.run("--once")
    assert web.records() == [{"bug": ALERT["dmguard"]["fingerprint"]}]
    assert shipper.dead_letters("webhook") == [odd]


def test_no_least_severity_hides_a_gap(shipper, web):
    shipper.configure(web.sink(min_severity="high"))
    shipper.log.write("torn\n")
    shipper.run("--once")
    assert kinds_of(web.records()) == ["ship-gap"]


def test_each_sink_has_its_least_severity(shipper, start_web):
    sinks = {least: start_web() for least in ("low", "medium", "high")}
    shipper.configure(*(web.sink(name=least, min_severity=least) for least, web in sinks.items()))
    alerts = [shipper.log.new_alert() for _ in range(3)]
    for alert, severity in zip(alerts, (21, 47, 73), strict=True):
        alert["event"]["severity"] = severity
    shipper.log.write(*alerts)
    shipper.run("--once")
    got = [ids_of(web.records()) for web in sinks.values()]
    assert got == [ids_of(alerts[first:]) for first in range(3)]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"headers": {"X-A": "b\r\nX-Forged: 1"}}, "one line of ASCII text"),
        ({"headers": {"X-A": 1}}, "one line of ASCII text"),
        ({"headers": {"X A:": "b"}}, "a header's name"),
        ({"headers": {"authorization": "Bearer x"}}, '"token_file"'),
        ({"headers": {"content-length": "1"}}, "sets the header Content-Length itself"),
        ({"headers": {f"X-{n}": "b" for n in range(17)}}, "at most 16"),
        ({"body": {"a": ["{{host.name}"]}}, "not like {{host.name}}"),
        ({"body": {"a": "b" * 9000}}, "larger than 8192 bytes"),
        ({"body": {}, "form": "slack"}, 'either "form" or "body"'),
        ({"form": "slack", "batch_records": 5}, "one ECS record"),
        ({"form": "pagerduty"}, "token_file"),
        ({"form": "slack", "type": "opensearch"}, '"form" has no meaning for opensearch'),
    ],
)
def test_a_mistake_is_named(shipper, web, settings, complaint):
    shipper.configure(web.sink(**settings))
    assert complaint in shipper.run("--check", status=2)
