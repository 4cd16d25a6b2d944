# SPDX-License-Identifier: GPL-2.0
"""Delivery to a mock of Splunk, the only receiver that is not real."""

from datetime import datetime

import pytest

from host.ship.alert_log import ALERT, alert_ids
from host.ship.loopback import wait_until
from host.ship.splunk_mock import TOKEN, Collector
from host.ship.web_server import Answer


def connect(shipper, web, answer, token=TOKEN, **settings):
    web.answer = answer
    secret = shipper.credential("token", token)
    shipper.configure(web.sink(type="splunk", token_file=secret, **settings))
    return answer


def indexed_ids(collector):
    return alert_ids(one["event"] for one in collector.indexed)


@pytest.mark.parametrize("acknowledges", [False, True])
def test_an_event_has_the_alerts_own_time_and_host(shipper, web, acknowledges):
    url = f"{web.url}/services/collector/event"
    collector = connect(shipper, web, Collector(acknowledges), url=url, index="security")
    shipper.log.write(ALERT)
    shipper.run("--once")
    assert collector.indexed == [
        {
            "time": int(datetime.fromisoformat(ALERT["@timestamp"]).timestamp() * 1000) / 1000,
            "host": "guest",
            "index": "security",
            "source": "dmguard",
            "sourcetype": "dmguard:ecs",
            "event": ALERT,
        }
    ]


@pytest.mark.long
def test_what_was_accepted_but_never_indexed_is_sent_again(shipper, web):
    collector = connect(shipper, web, Collector(acknowledges=True), timeout_seconds=2)
    collector.requests_to_lose = 1
    ids = shipper.log.add(5)
    shipper.start()
    wait_until(lambda: collector.indexed, "the second attempt")
    assert indexed_ids(collector)[:5] == ids
    assert "accepted, but not indexed within 20 s" in shipper.said()


def test_the_events_around_invalid_ones_are_indexed_once(shipper, web):
    collector = connect(shipper, web, Collector())
    ids, unwelcome = [], []
    for good in (0, 60, 0, 61):
        ids += shipper.log.add(good)
        unwelcome.append(shipper.log.new_alert(profile="unwelcome"))
        shipper.log.write(unwelcome[-1])
    shipper.run("--once")
    assert indexed_ids(collector) == ids
    assert shipper.dead_letters("splunk") == unwelcome


def test_an_invalid_event_is_found_where_the_answer_does_not_number_it(shipper, web):
    collector = connect(shipper, web, Collector())
    collector.numbers_the_bad_event = False
    ids = shipper.log.add(3)
    shipper.log.write(unwelcome := shipper.log.new_alert(profile="unwelcome"))
    ids += shipper.log.add(3)
    assert "Invalid data format" in shipper.run("--once")
    assert list(dict.fromkeys(indexed_ids(collector))) == ids
    assert shipper.dead_letters("splunk") == [unwelcome]


@pytest.mark.parametrize(
    ("answer", "settings", "complaint"),
    [
        (Collector(), {"token": "wrong"}, "Invalid token"),
        (Collector(), {"index": "absent"}, "Incorrect index"),
        (lambda _: Answer(), {}, "not an answer of the Event Collector"),
        (lambda _: Answer(403, {"text": f"no {TOKEN}", "code": 4}), {}, "withheld"),
        (lambda _: Answer(503, {"text": "busy\n\x1b[2Jforged", "code": 9}), {}, "busy"),
    ],
)
def test_an_error_of_the_sink_costs_no_alert(shipper, web, answer, settings, complaint):
    connect(shipper, web, answer, **settings)
    shipper.log.add(3)
    for action in ("--test", "--once"):
        (line,) = shipper.run(action, status=1).splitlines()[1:]
        assert complaint in line
        assert line.isprintable()
        assert TOKEN not in line
    assert shipper.dead_letters("splunk") == []
    assert not (shipper.state / "splunk.cursor").exists()
