# SPDX-License-Identifier: GPL-2.0
"""The shipper's metrics."""

import stat
import time
from datetime import datetime

from host.fleet_files import checked_metrics, metrics_in_rules
from host.ship.alert_log import ALERT
from host.ship.loopback import wait_until
from host.ship.web_server import Answer


def metrics_once(shipper, holds):
    def read():
        return checked_metrics(shipper.metrics.read_text())

    wait_until(lambda: shipper.metrics.exists() and holds(read()), "the metrics")
    return read()


def test_a_stalled_sink_shows_beside_one_that_works(shipper, start_web):
    down, picky = start_web(), start_web()
    down.answer = lambda _: Answer(503)
    picky.answer = lambda _: Answer(400)
    shipper.configure(down.sink(name="down"), picky.sink(name="picky", only_alerts=True))
    shipper.log.add(2)
    age = time.time() - datetime.fromisoformat(ALERT["@timestamp"]).timestamp()
    shipper.start()
    got = metrics_once(
        shipper,
        lambda now: (
            now['dmguard_ship_failures_total{sink="down"}']
            and now['dmguard_ship_set_aside_total{sink="picky"}'] == 2
        ),
    )
    assert got['dmguard_ship_failing{sink="down"}'] == 1
    assert got['dmguard_ship_lag_seconds{sink="down"}'] >= int(age)
    assert got['dmguard_ship_failing{sink="picky"}'] == 0
    assert stat.S_IMODE(shipper.metrics.stat().st_mode) == 0o644
    assert metrics_in_rules(of_shipper=True) <= {series.partition("{")[0] for series in got}

    down.answer = lambda _: Answer()
    got = metrics_once(shipper, lambda now: not now['dmguard_ship_lag_seconds{sink="down"}'])
    assert got['dmguard_ship_failing{sink="down"}'] == 0


def test_a_file_that_cannot_be_written_holds_up_no_alert(shipper, web):
    shipper.metrics.mkdir()
    shipper.configure(web.sink())
    (event_id,) = shipper.log.add(1)
    shipper.start()
    web.await_id(event_id)
    shipper.await_saying("cannot write the metrics")
