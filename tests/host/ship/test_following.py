# SPDX-License-Identifier: GPL-2.0
"""Cursors, rotation, several sinks and heartbeats."""

import json
import threading

import pytest

from host.fleet_files import check_record
from host.ship.alert_log import alert_ids, as_line, ids_of, kinds_of
from host.ship.loopback import wait_until
from host.ship.web_server import Answer


def test_the_cursor_survives_rotations_while_the_shipper_is_down(shipper, web):
    shipper.configure(web.sink(batch_records=50))
    ids = shipper.log.add(5)
    shipper.run("--once")
    for _ in range(3):
        ids += shipper.log.add(5)
        shipper.log.rotate()
    ids += shipper.log.add(5)
    shipper.run("--once")
    shipper.run("--once")
    assert ids_of(web.records()) == ids


def test_kills_and_rotations_lose_nothing_and_keep_the_order(shipper, web):
    shipper.configure(web.sink(batch_records=20))
    ids = []
    for _ in range(4):
        shipper.start()
        ids += shipper.log.add(200)
        shipper.log.rotate()
        ids += shipper.log.add(200)
        web.await_id(ids[-300])
        shipper.kill()
    shipper.run("--once")
    assert list(dict.fromkeys(ids_of(web.records()))) == ids


def test_a_line_is_sent_only_once_it_is_whole(shipper, web):
    shipper.configure(web.sink())
    (first,) = shipper.log.add(1)
    line = as_line(alert := shipper.log.new_alert())
    shipper.log.write(line[:100])
    shipper.run("--once")
    shipper.log.write(line[100:])
    shipper.run("--once")
    assert ids_of(web.records()) == [first, alert["event"]["id"]]


def test_what_was_rotated_away_unread_is_reported_as_a_gap(shipper, web):
    shipper.configure(web.sink())
    shipper.log.add(1)
    shipper.run("--once")
    shipper.log.add(3)
    shipper.log.rotate()
    shipper.log.rotated(1).unlink()
    (last,) = shipper.log.add(1)
    assert "may be lost" in shipper.run("--once")
    _, gap, alert = web.records()
    check_record(gap)
    assert (gap["dmguard"]["kind"], alert["event"]["id"]) == ("ship-gap", last)


def test_damaged_lines_are_reported_and_block_nothing(shipper, web):
    shipper.configure(web.sink())
    shipper.log.write('{"torn\n', "[1]\n", json.dumps({"long": "x" * 200_000}) + "\n")
    (last,) = shipper.log.add(1)
    assert "line 1 is no JSON record" in shipper.run("--once")
    assert kinds_of(web.records()) == ["ship-gap", "free-before-unmap"]
    assert ids_of(web.records())[-1] == last


def test_a_damaged_cursor_repeats_the_log_and_a_newer_one_stops_the_shipper(shipper, web):
    shipper.configure(web.sink())
    ids = shipper.log.add(3)
    shipper.run("--once")
    cursor = shipper.state / "webhook.cursor"
    cursor.write_text(cursor.read_text().replace('"offset":', '"offset":1'))
    assert "is damaged" in shipper.run("--once")
    cursor.write_text('{"version": 2}')
    assert "from a newer dmguard-ship" in shipper.run("--once", status=1)
    assert ids_of(web.records()) == ids * 2


def test_two_shippers_do_not_share_a_cursor(shipper, web):
    shipper.configure(web.sink())
    shipper.start()
    web.await_id(*shipper.log.add(1))
    assert "another dmguard-ship is using it" in shipper.run("--once", status=1)


def test_a_log_that_appears_later_is_followed(shipper, web):
    shipper.log.path.unlink()
    shipper.configure(web.sink(), heartbeat_seconds=1)
    assert "No such file" in shipper.run("--once", status=1)
    shipper.start()
    wait_until(web.records, "a heartbeat")
    web.await_id(*shipper.log.add(1))


def test_dead_and_hanging_sinks_delay_no_other(shipper, start_web, closed_port, receivers):
    hanging, healthy, released = start_web(), start_web(), threading.Event()
    receivers.callback(released.set)
    hanging.answer = lambda _: released.wait() and Answer()
    shipper.configure(
        {"name": "dead", "type": "syslog", "url": closed_port.url("tcp")},
        hanging.sink(name="hanging", timeout_seconds=600),
        healthy.sink(name="healthy"),
    )
    shipper.start()
    ids = shipper.log.add(1)
    wait_until(lambda: hanging.requests, "the request that hangs")
    ids += shipper.log.add(20)
    assert ids_of(healthy.await_id(ids[-1])) == ids
    shipper.await_cursor_at_end("healthy")
    shipper.await_saying("dead: ")

    # Nor does the request in flight hold up a stop.
    shipper.stop()
    assert [file.name for file in shipper.state.glob("*.cursor")] == ["healthy.cursor"]
    released.set()
    shipper.start()
    assert list(dict.fromkeys(ids_of(hanging.await_id(ids[-1])))) == ids
    assert ids_of(healthy.records()) == ids


@pytest.mark.parametrize(("silence", "kind"), [(0, "ship-heartbeat"), (1, "monitor-silent")])
def test_the_heartbeat_says_whether_the_monitor_has_gone_quiet(shipper, web, silence, kind):
    shipper.configure(web.sink(), heartbeat_seconds=1, silence_seconds=silence)
    shipper.start()
    wait_until(lambda: len(web.records()) >= 2, "two heartbeats")
    assert set(kinds_of(web.records())) == {kind}
    assert web.records()[1]["dmguard"]["ship"]["log_idle_seconds"] >= 2
    check_record(web.records()[0])


def test_each_silence_is_reported_at_once(shipper, web):
    shipper.configure(web.sink(), heartbeat_seconds=0, silence_seconds=1)
    shipper.start()
    wait_until(web.records, "the first silence")
    shipper.log.add(1)
    wait_until(lambda: len(web.records()) == 3, "the second silence")
    assert kinds_of(web.records()) == ["monitor-silent", "free-before-unmap", "monitor-silent"]


def test_a_rotated_file_that_may_not_be_read_holds_up_no_other(shipper, web):
    shipper.heed_permissions()
    shipper.configure(web.sink())
    before = shipper.log.add(2)
    shipper.log.rotate()
    shipper.log.add(2)
    shipper.log.rotate()
    after = shipper.log.add(2)
    shipper.log.rotated(1).chmod(0)
    assert f"{shipper.log.rotated(1)} may not be read" in shipper.run("--once")
    assert shipper.run("--once") == ""
    first, second, gap, *rest = web.records()
    assert ids_of([first, second, *rest]) == before + after
    assert kinds_of([gap]) == ["ship-gap"]


def test_a_file_that_was_sent_before_it_became_unreadable_is_no_gap(shipper, web):
    shipper.heed_permissions()
    shipper.configure(web.sink())
    ids = shipper.log.add(2)
    shipper.run("--once")
    shipper.log.rotate()
    shipper.log.rotated(1).chmod(0)
    ids += shipper.log.add(2)
    assert shipper.run("--once") == ""
    assert ids_of(web.records()) == ids


def test_a_log_that_may_not_be_read_at_all_waits_and_is_not_called_silent(shipper, web):
    shipper.heed_permissions()
    shipper.configure(web.sink(), silence_seconds=1, heartbeat_seconds=2)
    ids = shipper.log.add(2)
    shipper.log.rotate()
    ids += shipper.log.add(2)
    files = [shipper.log.rotated(1), shipper.log.path]
    for file in files:
        file.chmod(0)
    shipper.start()
    wait_until(lambda: len(web.records()) >= 2, "a heartbeat")
    assert kinds_of(web.records()[:2]) == ["ship-gap", "ship-heartbeat"]
    assert "Permission denied; delivery waits" in web.records()[0]["message"]
    for file in files:
        file.chmod(0o600)
    assert alert_ids(web.await_id(ids[-1])) == ids
