# SPDX-License-Identifier: GPL-2.0
"""Bugs that go on while the service is disturbed, and the proof that none was missed."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lab.monitor import Json
from scenarios.stage import CPU_BUG
from system.machine import LOG, Debian

# Without a daemon the ring holds about 110 alerts, however slow the machine is to start one.
MOST_WAITING = 80

# Each bug has a user of its own, which tells whose alert is whose and spares the limits.
_first_uids = itertools.count(100_000, 10_000)


def play(debian: Debian) -> int:
    uid = next(_first_uids)
    debian.run(f"scenario run {CPU_BUG} --uid {uid}")
    return uid


@contextmanager
def going_on(debian: Debian, pause_seconds: float) -> Iterator[list[int]]:
    """The list gets the users of the bugs when the block ends."""
    uids: list[int] = []
    first = next(_first_uids)
    folder = f"/run/bugs.{first}"
    debian.run(
        f"""mkdir {folder} && cd {folder} && uid={first}
        (
            while [ ! -e stop ] && scenario run {CPU_BUG} --uid $uid >output 2>&1; do
                echo $uid >>played
                uid=$((uid + 1))
                sleep {pause_seconds}
                [ $(stat -c %s {LOG}) = "$size" ] || size=$(stat -c %s {LOG}) since=$uid
                while [ $((uid - since)) = {MOST_WAITING} ] && [ $(stat -c %s {LOG}) = $size ] &&
                    [ ! -e stop ]; do sleep 0.2; done
            done
            [ -e stop ] || cp output failure
            touch ended
        ) &
        until [ -e played ] || [ -e ended ]; do sleep 0.1; done"""
    )
    try:
        yield uids
    finally:
        debian.run(f"touch {folder}/stop")
        debian.await_shell(f"[ -e {folder}/ended ]")
    debian.run(f"! cat {folder}/failure")
    uids += map(int, debian.read(f"{folder}/played").split())


def _of_users(records: Sequence[Json], uids: Sequence[int]) -> list[Json]:
    alerts = [record for record in records if record["event"]["kind"] == "alert"]
    return [alert for alert in alerts if int(alert["user"]["id"]) in uids]


def logged(debian: Debian, uids: Sequence[int]) -> list[Json]:
    debian.status()
    return _of_users(debian.records(), uids)


def assert_each_alerted_once(debian: Debian, uids: Sequence[int], response: str) -> None:
    alerts = logged(debian, uids)
    assert sorted(int(alert["user"]["id"]) for alert in alerts) == sorted(uids)
    assert {alert["dmguard"]["response"] for alert in alerts} == {response}
    entries = debian.journal("DMGUARD_KIND=free-before-unmap")
    assert _of_users([json.loads(entry["DMGUARD_JSON"]) for entry in entries], uids) == alerts
