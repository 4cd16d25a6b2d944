# SPDX-License-Identifier: GPL-2.0
"""Answers of the bulk API that the real OpenSearch of the tests cannot be made to give."""

from datetime import UTC, datetime, timedelta

from host.fleet_files import check_record
from host.ship.alert_log import alert_ids
from host.ship.loopback import wait_until
from host.ship.web_server import Answer

CREATED = {"status": 201}


class Index:
    """`judge` gives the item of the answer for a record."""

    def __init__(self, shipper, web, judge):
        self.stored = {}
        self._judge = judge
        web.answer = self._answer
        shipper.configure(web.sink(type="elasticsearch"))

    def _answer(self, request):
        items = []
        for record in request.objects()[1::2]:
            items.append({"create": (item := self._judge(record))})
            if item == CREATED:
                self.stored.setdefault(record["event"]["id"], record)
        return Answer(body={"items": items})

    def alerts(self):
        return sorted(alert_ids(list(self.stored.values())))


def by_profile(**items):
    return lambda record: items.get(record["dmguard"].get("profile"), CREATED)


def write_among_others(shipper, *profiles):
    ids = shipper.log.add(3)
    shipper.log.write(*(odd := [shipper.log.new_alert(profile=one) for one in profiles]))
    return sorted(ids + shipper.log.add(3)), odd


def test_a_record_in_the_failure_store_is_set_aside_and_not_sent_again(shipper, web):
    Index(shipper, web, lambda _: CREATED | {"failure_store": "used"})
    shipper.log.write(alert := shipper.log.new_alert())
    assert "went to the failure store" in shipper.run("--once")
    assert shipper.dead_letters("elasticsearch") == [alert]
    assert "items.*.failure_store" in web.requests[0].path
    assert len(web.requests) == 2  # the alert, and the notice of its rejection


def test_a_record_that_is_forbidden_holds_up_no_later_one(shipper, web):
    index = Index(shipper, web, by_profile(odd={"status": 403}))
    ids, odd = write_among_others(shipper, "odd")
    shipper.start()
    wait_until(index.alerts, "the first batch")
    ids += shipper.log.add(1)
    wait_until(lambda: index.alerts() == sorted(ids), "the later alert")
    assert shipper.dead_letters("elasticsearch") == odd


def test_a_record_that_is_too_large_is_shortened(shipper, web):
    index = Index(shipper, web, lambda one: {"status": 413} if len(str(one)) > 9000 else CREATED)
    ids = shipper.log.add(3)
    shipper.log.write(big := shipper.log.new_alert(free_stack=["f" * 100] * 300))
    assert shipper.run("--once") == ""
    assert index.alerts() == sorted([*ids, big["event"]["id"]])
    shortened = index.stored[big["event"]["id"]]
    assert shortened["dmguard"]["truncated"]
    assert datetime.fromisoformat(shortened["event"]["ingested"])


def test_the_log_names_the_status_that_delivery_waits_for(shipper, web):
    Index(shipper, web, by_profile(busy={"status": 429}, bad={"status": 400}))
    _, (_, bad) = write_among_others(shipper, "busy", "bad")
    rejection, failure = shipper.run("--once", status=1).splitlines()
    assert "status 400" in rejection
    assert "status 429" in failure
    assert shipper.dead_letters("elasticsearch") == [bad]


def test_the_time_of_ingest_is_that_of_the_attempt_that_worked(shipper, web):
    attempts = []

    def judge(_):
        attempts.append(datetime.now(UTC))
        return CREATED if len(attempts) > 3 else {"status": 429}

    index = Index(shipper, web, judge)
    shipper.log.add(1)
    shipper.start()
    wait_until(index.alerts, "the fourth attempt")
    (record,) = index.stored.values()
    check_record(record)
    ingested = datetime.fromisoformat(record["event"]["ingested"])
    assert attempts[2] - timedelta(milliseconds=1) < ingested <= attempts[3]
