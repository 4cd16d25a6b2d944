# SPDX-License-Identifier: GPL-2.0
"""An HTTP server that keeps what it is sent, and answers as a test tells it to."""

import json
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from host.ship.certificates import Authority, Identity
from host.ship.loopback import ADDRESS, wait_until
from lab.monitor import Json


@dataclass
class Answer:
    status: int = HTTPStatus.OK
    body: Json = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes
    time: float

    def objects(self) -> list[Json]:
        return [json.loads(line) for line in self.body.decode().splitlines()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "WebServer"

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        request = Request(self.path, self.headers, self.rfile.read(length), time.monotonic())
        if len(request.body) < length:
            return
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer.status == HTTPStatus.OK:
            self.server.accepted.append(request)
        body = json.dumps(answer.body).encode()
        self.send_response_only(answer.status)
        for name, value in {"Content-Length": str(len(body)), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class WebServer(ThreadingHTTPServer):
    """With an authority it speaks TLS, and demands a client certificate."""

    def __init__(self, authority: Authority | None = None, identity: Identity | None = None):
        super().__init__((ADDRESS, 0), _Handler)
        self.answer: Callable[[Request], Answer] = lambda _: Answer()
        self.requests: list[Request] = []
        self.accepted: list[Request] = []
        self.url = f"{'https' if authority else 'http'}://{ADDRESS}:{self.server_port}"
        self._tls = authority.settings() if authority else {}
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(authority.certificate)
            context.load_cert_chain(*(identity or authority.server))
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def sink(self, **settings: object) -> Json:
        return {"type": "webhook", "url": self.url, **self._tls, **settings}

    def records(self) -> list[Json]:
        return [record for request in self.accepted for record in request.objects()]

    def await_id(self, event_id: str) -> list[Json]:
        """All that has been accepted by then."""
        quoted = f'"{event_id}"'.encode()
        wait_until(lambda: any(quoted in request.body for request in self.accepted), event_id)
        return self.records()
