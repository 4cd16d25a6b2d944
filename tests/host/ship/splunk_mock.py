# SPDX-License-Identifier: GPL-2.0
"""A mock of Splunk's HTTP Event Collector. Splunk itself cannot be installed freely."""

from host.ship.web_server import Answer, Request
from lab.monitor import Json

TOKEN = "0b6c3f5e-7d1a-4c29-8e44-5a9f2d7b1c30"


class Collector:
    """With acknowledgment it indexes a request only when asked about it for the second time."""

    def __init__(self, acknowledges: bool = False) -> None:
        self.indexed: list[Json] = []
        self.requests_to_lose = 0
        self.numbers_the_bad_event = True
        self._acknowledges = acknowledges
        self._queued: list[list[Json]] = []
        self._asked: set[int] = set()
        self._lost: set[int] = set()

    def __call__(self, request: Request) -> Answer:
        if request.headers["Authorization"] != f"Splunk {TOKEN}":
            return Answer(403, {"text": "Invalid token", "code": 4})
        if self._acknowledges and "X-Splunk-Request-Channel" not in request.headers:
            return Answer(400, {"text": "Data channel is missing", "code": 10})
        if request.path == "/services/collector/event":
            return self._take(request.objects())
        if request.path == "/services/collector/ack":
            (number,) = request.objects()[0]["acks"]
            return Answer(body={"acks": {str(number): self._index(number)}})
        return Answer(404, {"text": "The requested URL was not found", "code": 404})

    def _take(self, events: list[Json]) -> Answer:
        for number, event in enumerate(events):
            if event.get("index", "main") not in ("main", "security"):
                return Answer(400, {"text": "Incorrect index", "code": 7})
            if event["event"]["dmguard"].get("profile") == "unwelcome":
                # Those before the bad one are kept.
                self.indexed += events[:number]
                which = {"invalid-event-number": number} if self.numbers_the_bad_event else {}
                return Answer(400, {"text": "Invalid data format", "code": 6} | which)
        if not self._acknowledges:
            self.indexed += events
            return Answer(body={"text": "Success", "code": 0})
        if len(self._lost) < self.requests_to_lose:
            self._lost.add(len(self._queued))
        self._queued.append(events)
        return Answer(body={"text": "Success", "code": 0, "ackId": len(self._queued) - 1})

    def _index(self, number: int) -> bool:
        is_due = number in self._asked and number not in self._lost
        self._asked.add(number)
        if is_due:
            self.indexed += self._queued[number]
        return is_due
