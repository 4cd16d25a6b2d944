# SPDX-License-Identifier: GPL-2.0
"""Delivery to Debian's rsyslog."""

import json
import re
import socket
from contextlib import closing

import pytest

from host.fleet_files import check_record
from host.ship.alert_log import ALERT, RELEASED, as_line, ids_of
from host.ship.guest_run import FORGING_NAME, log_of_three_bugs
from host.ship.loopback import Port, wait_until
from host.ship.rsyslog import Rsyslog
from lab import REPOSITORY

TRANSPORTS = [
    ("udp", {"max_bytes": 8000}),
    ("tcp", {}),
    ("tcp", {"framing": "newline"}),
    ("tls", {}),
]
VIOLATIONS = ("free-before-unmap", "map-after-free")
FORGERY = '\n60 <34>1 - forged dmguard - - - {"a":1}\r\n\0\x1b[2J\x85\u2028"}\\é'


@pytest.mark.parametrize(("scheme", "settings"), TRANSPORTS)
def test_records_arrive_whole_in_order_and_with_their_header(
    shipper, start_rsyslog, scheme, settings
):
    rsyslog = start_rsyslog(scheme)
    shipper.log.write(*RELEASED)
    shipper.configure(rsyslog.sink(**settings))
    assert shipper.run("--once") == ""

    assert rsyslog.await_id(RELEASED[-1]["event"]["id"]) == RELEASED
    for message, record in zip(rsyslog.messages(), RELEASED, strict=True):
        severity = {"high": 2, "medium": 4, "low": 6}[record["dmguard"]["severity"]]
        assert message[:-1] == (
            *(str(4 * 8 + severity), "1", record["@timestamp"], "guest", "dmguard"),
            *(record["dmguard"]["kind"], "OK", record["dmguard"].get("fingerprint", "")),
        )


@pytest.mark.parametrize(("scheme", "settings"), TRANSPORTS)
def test_text_forges_no_message_and_no_header(shipper, start_rsyslog, scheme, settings):
    rsyslog = start_rsyslog(scheme)
    alert = shipper.log.new_alert(kind=FORGERY)
    alert["process"]["name"] = alert["host"]["name"] = alert["@timestamp"] = FORGERY
    shipper.log.write(alert)
    (last,) = shipper.log.add(1)
    shipper.configure(rsyslog.sink(**settings))
    shipper.run("--once")

    assert rsyslog.await_id(last)[:-1] == [alert]
    message = rsyslog.messages()[0]
    assert (message.host, message.kind, message.parsed) == ("-", "-", "OK")
    assert message.text.isprintable()


def test_the_header_has_the_facility_and_a_long_host_name(shipper, start_rsyslog):
    rsyslog = start_rsyslog("tcp")
    alert = shipper.log.new_alert()
    alert["host"]["name"] = ".".join(["node-" + "n" * 55] * 4)
    shipper.log.write(alert)
    shipper.configure(rsyslog.sink(facility="local3"))
    shipper.run("--once")
    rsyslog.await_id(alert["event"]["id"])
    (message,) = rsyslog.messages()
    assert (message.priority, message.host) == (str(19 * 8 + 2), alert["host"]["name"])


@pytest.mark.parametrize(("scheme", "limit"), [("udp", 2048), ("tcp", 8000)])
def test_a_big_alert_is_shortened_to_what_the_transport_takes(
    shipper, start_rsyslog, scheme, limit
):
    rsyslog = start_rsyslog(scheme)
    stack = [f"function_{number}+0x10/0x20 [module]" for number in range(900)]
    alert = shipper.log.new_alert(free_stack=stack)
    shipper.log.write(alert)
    shipper.configure(rsyslog.sink())
    shipper.run("--once")

    (got,) = rsyslog.await_id(alert["event"]["id"])
    (message,) = rsyslog.messages()
    assert len(message.text) < limit
    assert message.fingerprint == ALERT["dmguard"]["fingerprint"]
    check_record(got)
    assert got["dmguard"]["truncated"] is True
    assert got["dmguard"]["original_bytes"] == len(as_line(alert)) - 1
    assert got["dmguard"]["free_stack"][:4] == stack[:4]


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_what_a_dying_receiver_never_read_is_sent_again(shipper, start_rsyslog, scheme):
    rsyslog = start_rsyslog(scheme)
    shipper.configure(rsyslog.sink(resend_seconds=60))
    shipper.start()
    ids = shipper.log.add(5)
    rsyslog.await_id(ids[-1])

    rsyslog.freeze()
    ids += shipper.log.add(20)
    wait_until(rsyslog.has_unread_bytes, "bytes that rsyslogd has not read")
    rsyslog.kill()
    shipper.await_saying("trying again")
    shipper.log.rotate()
    ids += shipper.log.add(20)
    rsyslog.start()

    assert list(dict.fromkeys(ids_of(rsyslog.await_id(ids[-1])))) == ids
    shipper.kill()


def test_a_stop_and_a_start_repeat_nothing(shipper, start_rsyslog):
    rsyslog = start_rsyslog("tls")
    shipper.configure(rsyslog.sink(resend_seconds=1))
    ids = []
    for _ in range(2):
        shipper.start()
        ids += shipper.log.add(300)
        rsyslog.await_id(ids[-1])
        shipper.stop()
    assert ids_of(rsyslog.records()) == ids


def test_a_receiver_that_reads_nothing_moves_no_cursor_to_the_end(shipper, start_rsyslog):
    rsyslog = start_rsyslog("tcp")
    rsyslog.freeze()
    shipper.log.add(1000)
    shipper.configure(rsyslog.sink(timeout_seconds=1, resend_seconds=2))
    assert "syslog: " in shipper.run("--once", status=1)
    assert not (shipper.state / "syslog.cursor").exists()


def test_the_test_alert_is_marked(shipper, start_rsyslog):
    rsyslog = start_rsyslog("tls")
    shipper.configure(rsyslog.sink())
    said = shipper.run("--test")
    rsyslog.await_text("TEST")
    (alert,) = rsyslog.records()
    check_record(alert)
    assert (alert["dmguard"]["test"], alert["tags"]) == (True, ["dmguard-test"])
    assert said.startswith("ok ")
    assert f"alert {alert['event']['id']}: sent; syslog has no acknowledgement" in said
    assert not shipper.state.exists()


def test_a_closed_udp_port_fails_the_test(shipper, receivers):
    port = receivers.enter_context(closing(Port(socket.SOCK_DGRAM)))
    shipper.configure({"type": "syslog", "url": port.url("udp")})
    assert "Connection refused" in shipper.run("--test", status=1)


def test_a_bad_certificate_on_either_side_lets_nothing_through(shipper, start_rsyslog, authority):
    rsyslog, misnamed = start_rsyslog("tls"), start_rsyslog("tls", authority.other_server)
    url = {"type": "syslog", "url": rsyslog.sink()["url"]}
    shipper.configure(
        url | {"name": "unknown-ca", **authority.client.settings()},
        url | {"name": "anonymous", "ca_file": str(authority.certificate)},
        misnamed.sink(name="misnamed"),
    )
    unknown, anonymous, other = shipper.run("--test", status=1).splitlines()
    assert "SSL certificate problem" in unknown
    assert anonymous.startswith("FAILED")
    assert "subject name" in other

    shipper.log.add(3)
    shipper.run("--once", status=1)
    assert list(shipper.state.glob("*.cursor")) == []
    assert rsyslog.messages() == misnamed.messages() == []


def test_ocsf_goes_over_syslog_too(shipper, start_rsyslog):
    rsyslog = start_rsyslog("tcp")
    (event_id,) = shipper.log.add(1)
    shipper.configure(rsyslog.sink(format="ocsf"))
    shipper.run("--once")
    rsyslog.await_id(event_id)
    (message,) = rsyslog.messages()
    assert (message.parsed, json.loads(message.text)["class_uid"]) == ("OK", 2004)


def test_the_manuals_ruleset_picks_the_alerts(shipper, receivers, authority, tmp_path):
    manual = (REPOSITORY / "docs/shipping.md").read_text()
    (ruleset,) = re.findall(r"^ruleset\(.*?^}", manual, re.DOTALL | re.MULTILINE)
    rules = 'module(load="mmjsonparse")' + re.sub(r'file=".*?"', 'file="OUTPUT"', ruleset)
    (folder := tmp_path / "rsyslog").mkdir()
    rsyslog = receivers.enter_context(closing(Rsyslog(folder, "tcp", authority, rules=rules)))
    rsyslog.start()
    shipper.log.write(RELEASED[0], ALERT)
    shipper.configure(rsyslog.sink())
    shipper.run("--once")
    wait_until(lambda: as_line(ALERT) in rsyslog.output.read_text(), "the alert")
    assert rsyslog.output.read_text().count("\n") == 1


@pytest.mark.kernels("amd64-6.12")
def test_alerts_from_a_guest_arrive_validate_and_are_parsed(kernel, shipper, start_rsyslog):
    log = log_of_three_bugs(kernel)
    written = [json.loads(line) for line in log.split("\n") if line]
    tcp, tls = start_rsyslog("tcp"), start_rsyslog("tls")
    shipper.log.write(log)
    shipper.configure(tcp.sink(name="tcp", framing="newline"), tls.sink(name="tls"))
    shipper.run("--once")

    for rsyslog in (tcp, tls):
        assert rsyslog.await_id(written[-1]["event"]["id"]) == written
        for record in rsyslog.records():
            check_record(record)
        violations = [one for one in rsyslog.messages() if one.kind in VIOLATIONS]
        found = {one.fingerprint: json.loads(one.text) for one in violations}
        assert all(key == alert["dmguard"]["fingerprint"] for key, alert in found.items())
        assert [(one["dmguard"]["kind"], one["dmguard"]["domain"]) for one in found.values()] == [
            ("free-before-unmap", "cpu"),
            ("free-before-unmap", "iommu"),
            ("map-after-free", "cpu"),
        ]
        assert next(iter(found.values()))["process"]["name"] == FORGING_NAME
