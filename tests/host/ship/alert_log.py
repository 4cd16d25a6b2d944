# SPDX-License-Identifier: GPL-2.0
"""An alert log, filled with copies of an alert that the daemon wrote."""

import copy
import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lab import REPOSITORY
from lab.monitor import Json

RELEASED: list[Json] = [
    json.loads(line)
    for line in (REPOSITORY / "tests/formats/alerts-0.1.0.jsonl").read_text().splitlines()
]
ALERT = next(record for record in RELEASED if record["event"]["kind"] == "alert")


def as_line(record: Json) -> str:
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n"


def ids_of(records: Iterable[Json]) -> list[str]:
    return [record["event"]["id"] for record in records]


def alert_ids(records: Iterable[Json]) -> list[str]:
    return ids_of(record for record in records if record["event"]["kind"] == "alert")


def kinds_of(records: Iterable[Json]) -> list[str]:
    return [record["dmguard"]["kind"] for record in records]


class AlertLog:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "alerts.jsonl"
        self.path.touch()
        self._sequence = itertools.count(1)
        self._rotations = 0

    def _next_event(self) -> Json:
        sequence = next(self._sequence)
        return {**ALERT["event"], "id": f"0123456789abcdef-{sequence}", "sequence": sequence}

    def new_alert(self, **dmguard: Any) -> Json:
        """Not yet written."""
        alert = copy.deepcopy(ALERT) | {"event": self._next_event()}
        alert["dmguard"] |= dmguard
        return alert

    def write(self, *records: Json | str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(one if isinstance(one, str) else as_line(one) for one in records)

    def add(self, count: int) -> list[str]:
        """Write so many alerts, and return their ids."""
        before, after = as_line(ALERT | {"event": "EVENT"}).split('"EVENT"')
        ids = []
        with self.path.open("a", encoding="utf-8") as file:
            for _ in range(count):
                event = self._next_event()
                file.write(before + as_line(event).rstrip() + after)
                ids.append(event["id"])
        return ids

    def rotated(self, number: int) -> Path:
        return Path(f"{self.path}.{number}") if number else self.path

    def rotate(self) -> None:
        for number in range(self._rotations, -1, -1):
            self.rotated(number).rename(self.rotated(number + 1))
        self._rotations += 1
        self.path.touch()
