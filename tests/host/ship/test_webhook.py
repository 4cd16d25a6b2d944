# SPDX-License-Identifier: GPL-2.0
"""A webhook, and through it what all HTTP sinks share: logins, TLS and answers that are errors."""

import base64
import itertools

import pytest

from host.fleet_files import check_record
from host.ship.alert_log import RELEASED, alert_ids, ids_of, kinds_of
from host.ship.loopback import wait_until
from host.ship.web_server import Answer

SECRET = "hunter2-hunter2"


def test_each_record_is_a_request_with_its_id_as_the_key(shipper, web):
    shipper.log.write(*RELEASED)
    shipper.configure(web.sink(url=f"{web.url}/hook?team=kernel"))
    assert shipper.run("--once") == ""
    assert web.records() == RELEASED
    keys = [one.headers["Idempotency-Key"] for one in web.requests]
    assert keys == [f'"{one}"' for one in ids_of(RELEASED)]
    assert {(one.path, one.headers["Content-Type"]) for one in web.requests} == {
        ("/hook?team=kernel", "application/json")
    }


def test_batches_are_json_lines(shipper, web):
    ids = shipper.log.add(25)
    shipper.configure(web.sink(batch_records=10))
    shipper.run("--once")
    assert ids_of(web.records()) == ids
    assert [len(one.objects()) for one in web.requests] == [10, 10, 5]
    assert web.requests[0].headers["Content-Type"] == "application/x-ndjson"


def test_an_id_forges_no_header_and_its_substitute_is_stable(shipper, web):
    alert = shipper.log.new_alert()
    alert["event"]["id"] = 'x"\r\nX-Forged: 1'
    shipper.log.write(alert)
    shipper.configure(web.sink(name="first"), web.sink(name="second"))
    shipper.run("--once")
    first, second = ids_of(web.records())
    assert first == second == web.requests[0].headers["Idempotency-Key"].strip('"')
    assert first.startswith("line-")
    assert "X-Forged" not in web.requests[0].headers


def test_secrets_reach_the_sink_and_no_output(shipper, start_web, authority):
    web = start_web(authority)
    web.answer = lambda request: Answer(401, {"you sent": request.headers["Authorization"]})
    secret = shipper.credential("secret", SECRET)
    hidden = web.sink(name="url", url_file=shipper.credential("url", f"{web.url}/{SECRET}"))
    del hidden["url"]
    shipper.configure(
        web.sink(name="bearer", token_file=secret),
        web.sink(name="basic", username="me", password_file=str(shipper.credentials / secret)),
        web.sink(name="elastic", type="elasticsearch", token_file=secret),
        hidden,
    )
    shipper.log.add(1)
    said = shipper.run("--check") + shipper.run("--test", status=1)
    said += shipper.run("--once", status=1)

    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    sent = {one.headers["Authorization"] or one.path for one in web.requests}
    assert sent == {f"Bearer {SECRET}", f"Basic {basic}", f"ApiKey {SECRET}", f"/{SECRET}"}
    assert said.count("HTTP 401 (check the credentials)") == 8
    assert SECRET not in said
    assert basic not in said


def test_a_new_token_is_taken_up_without_a_restart(shipper, web):
    web.answer = lambda one: Answer(200 if one.headers["Authorization"] == "Bearer new" else 401)
    shipper.configure(web.sink(token_file=shipper.credential("token", "old")))
    ids = shipper.log.add(2)
    shipper.start()
    shipper.await_saying("HTTP 401")
    shipper.credential("token", "new")
    assert ids_of(web.await_id(ids[-1])) == ids
    shipper.await_saying("delivering again")


def test_certificates_are_verified_unless_that_is_turned_off(shipper, start_web, authority):
    web, misnamed = start_web(authority), start_web(authority, authority.other_server)
    url = {"type": "webhook", "url": web.url}
    shipper.configure(
        web.sink(name="good"),
        url | {"name": "unknown-ca", **authority.client.settings()},
        url | {"name": "anonymous", "ca_file": str(authority.certificate)},
        misnamed.sink(name="misnamed"),
        misnamed.sink(name="trusting", verify_certificate=False),
    )
    _warning, *lines = shipper.run("--test", status=1).splitlines()
    assert [line.split()[0] for line in lines] == ["ok", "FAILED", "FAILED", "FAILED", "ok"]
    arrived = [one["dmguard"]["ship"]["sink"] for one in web.records() + misnamed.records()]
    assert arrived == ["good", "trusting"]


def test_a_redirect_is_not_followed(shipper, web):
    web.answer = lambda _: Answer(307, headers={"Location": f"{web.url}/elsewhere"})
    shipper.configure(web.sink())
    assert "HTTP 307 (a redirect" in shipper.run("--test", status=1)
    assert [one.path for one in web.requests] == ["/"]


def test_a_page_that_says_ok_is_no_bulk_api(shipper, web):
    shipper.log.add(1)
    shipper.configure(web.sink(type="opensearch"))
    assert "not an answer of the bulk API" in shipper.run("--once", status=1)
    assert not (shipper.state / "opensearch.cursor").exists()


def test_pauses_grow_and_heed_retry_after(shipper, web):
    failures = [Answer(503), Answer(502), Answer(404), Answer(429, headers={"Retry-After": "3"})]
    web.answer = lambda _: failures.pop(0) if failures else Answer()
    ids = shipper.log.add(3)
    shipper.configure(web.sink())
    shipper.start()
    assert ids_of(web.await_id(ids[-1])) == ids

    # Only lower bounds, which hold on the slowest machine.
    pauses = [b.time - a.time for a, b in itertools.pairwise(web.requests[:5])]
    assert all(got >= least for got, least in zip(pauses, [0.18, 0.37, 0.75, 3], strict=True))
    assert shipper.said().count("trying again") == 1


@pytest.mark.parametrize("batch_records", [1, 50])
def test_a_dead_letter_is_kept_and_can_be_sent_later(shipper, web, tmp_path, batch_records):
    web.answer = lambda request: Answer(422 if b"unwelcome" in request.body else 200)
    ids = shipper.log.add(7)
    shipper.log.write(unwelcome := shipper.log.new_alert(profile="unwelcome"))
    ids += shipper.log.add(7)
    shipper.configure(web.sink(batch_records=batch_records))
    said = shipper.run("--once")

    (notice,) = [one for one in web.records() if one["dmguard"]["kind"] == "ship-rejected"]
    check_record(notice)
    assert notice["dmguard"]["alert_id"] == unwelcome["event"]["id"]
    assert alert_ids(web.records()) == ids
    assert f"record {unwelcome['event']['id']} was rejected (HTTP 422), and is set aside" in said
    assert "are set aside on the host: 1" in notice["message"]
    assert shipper.dead_letters("webhook") == [unwelcome]

    web.answer = lambda _: Answer()
    kept = shipper.state / "webhook.rejected.jsonl"
    shipper.run("--once", "--log", kept, "--state", tmp_path / "resend")
    assert web.records()[-1] == unwelcome


def test_a_long_run_of_rejected_alerts_blocks_nothing(shipper, web):
    web.answer = lambda request: Answer(400 if b"unwelcome" in request.body else 200)
    unwelcome = [shipper.log.new_alert(profile="unwelcome") for _ in range(25)]
    shipper.log.write(*unwelcome)
    (last,) = shipper.log.add(1)
    shipper.configure(web.sink(batch_records=50))
    shipper.run("--once")
    assert last in ids_of(web.records())
    assert shipper.dead_letters("webhook") == unwelcome


@pytest.mark.parametrize(("only_alerts", "dead_letters"), [(False, 0), (True, 10)])
def test_a_sink_that_rejects_everything_does_not_drain_the_log(
    shipper, web, only_alerts, dead_letters
):
    web.answer = lambda _: Answer(400)
    ids = shipper.log.add(30)
    shipper.configure(web.sink(only_alerts=only_alerts))
    assert "it takes no record at all" in shipper.run("--once", status=1)
    web.answer = lambda _: Answer()
    shipper.run("--once")
    assert ids_of(shipper.dead_letters("webhook")) == ids[:dead_letters]
    assert ids_of(web.records()) == ids[dead_letters:]


def test_an_unclear_error_blames_an_alert_only_if_it_keeps_failing_alone(shipper, start_web):
    firewall, flaky, down = start_web(), start_web(), start_web()
    failures = [409, 500, 500, 403]
    firewall.answer = lambda one: Answer(403 if b"unwelcome" in one.body else 200)
    flaky.answer = lambda one: Answer(
        failures.pop(0) if failures and b"unwelcome" in one.body else 200
    )
    down.answer = lambda _: Answer(500)
    ids = shipper.log.add(3)
    shipper.log.write(unwelcome := shipper.log.new_alert(profile="unwelcome"))
    ids += shipper.log.add(3)
    shipper.configure(
        firewall.sink(name="firewall", batch_records=50),
        flaky.sink(name="flaky"),
        down.sink(name="down"),
    )
    shipper.start()
    assert alert_ids(firewall.await_id(ids[-1])) == ids
    assert alert_ids(flaky.await_id(ids[-1])) == [*ids[:3], unwelcome["event"]["id"], *ids[3:]]
    wait_until(lambda: len(down.requests) >= 10, "as many attempts at the sink that is down")
    shipper.stop()
    assert shipper.dead_letters("firewall") == [unwelcome]
    assert shipper.dead_letters("flaky") == shipper.dead_letters("down") == []


def test_a_missing_secret_holds_up_only_its_own_sink(shipper, start_web):
    waiting, healthy = start_web(), start_web()
    shipper.configure(waiting.sink(name="waiting", token_file="token"), healthy.sink())
    (event_id,) = shipper.log.add(1)
    shipper.start()
    healthy.await_id(event_id)
    shipper.await_saying('waiting: cannot read "token_file"')
    shipper.credential("token", SECRET)
    waiting.await_id(event_id)


def test_a_missing_secret_shows_before_there_is_anything_to_send(shipper, web):
    shipper.configure(web.sink(token_file="token"), heartbeat_seconds=0, silence_seconds=0)
    shipper.start()
    shipper.await_saying('webhook: cannot read "token_file"')
    shipper.credential("token", SECRET)
    shipper.await_saying("webhook: delivering again")
    assert web.requests == []


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ("no such channel\x1b[2J", "no such channel"),
        (f"Cannot POST %2Fhooks%2F{SECRET}", "withheld"),
    ],
)
def test_a_refusal_is_logged_with_its_reason_unless_that_gives_the_url_away(
    shipper, web, reason, shown
):
    web.answer = lambda _: Answer(400, {"error": reason})
    shipper.configure(web.sink(url=f"{web.url}/hooks/{SECRET}", only_alerts=True))
    shipper.log.add(1)
    (line,) = shipper.run("--once").splitlines()
    assert "HTTP 400: " in line
    assert shown in line
    assert SECRET not in line
    assert line.isprintable()


def test_what_is_too_large_is_split_and_then_shortened(shipper, web):
    web.answer = lambda request: Answer(413 if len(request.body) > 6000 else 200)
    ids = shipper.log.add(9)
    shipper.log.write(big := shipper.log.new_alert(free_stack=["f" * 100] * 300))
    shipper.configure(web.sink(batch_records=50))
    shipper.run("--once")
    assert ids_of(web.records()) == [*ids, big["event"]["id"]]
    assert ["truncated" in one["dmguard"] for one in web.records()] == [False] * 9 + [True]


def test_only_alerts_leaves_out_the_rest(shipper, web):
    shipper.log.write(*RELEASED, "torn\n")
    shipper.configure(web.sink(only_alerts=True))
    shipper.run("--once")
    assert web.records() == [one for one in RELEASED if one["event"]["kind"] == "alert"]
    assert set(kinds_of(web.records())) == {"free-before-unmap", "map-after-free"}
