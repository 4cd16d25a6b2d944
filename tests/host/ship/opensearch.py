# SPDX-License-Identifier: GPL-2.0
"""One node of OpenSearch, from conda-forge."""

import http.client
import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from host.ship.loopback import ADDRESS, Port, wait_until
from lab import LabError, cache, conda, host
from lab.monitor import Json

VERSION = "3.5"
SLOW_SECONDS = 900
PAGE = 10_000


def _installed() -> Path:
    def fill(root: Path) -> None:
        conda.install(root / "prefix", f"opensearch={VERSION}")

    return cache.directory(f"opensearch-{VERSION}", fill) / "prefix"


class OpenSearch:
    """It does not run as root, so root runs a copy of it as nobody."""

    def __init__(self) -> None:
        prefix = _installed()
        self._folder = Path(tempfile.mkdtemp(prefix="dmguard-opensearch-"))
        self._home = self._folder / "libexec/opensearch"
        self._port, self._transport = Port(), Port()
        self._process: subprocess.Popen[bytes] | None = None
        self._user: dict[str, Any] = {}
        for part in ("lib", "libexec/opensearch"):
            shutil.copytree(prefix / part, self._folder / part, symlinks=True)
        settings = {
            "network.host": ADDRESS,
            "http.port": self._port.number,
            "transport.port": self._transport.number,
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        (self._home / "config/opensearch.yml").write_text(json.dumps(settings))
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            host.run("chown", "-hR", f"{nobody.pw_uid}:{nobody.pw_gid}", self._folder)

    def sink(self, **settings: object) -> Json:
        return {"type": "opensearch", "url": self._port.url("http"), **settings}

    def ask(self, method: str, path: str, body: Json | None = None) -> Json:
        connection = http.client.HTTPConnection(ADDRESS, self._port.number, timeout=SLOW_SECONDS)
        with closing(connection):
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer: Json = json.load(response)
        if response.status != HTTPStatus.OK:
            raise LabError(f"{method} {path}: {response.status} {answer}")
        return answer

    def _is_ready(self) -> bool:
        assert self._process
        if self._process.poll() is not None:
            raise LabError(f"OpenSearch exited\n{(self._folder / 'output').read_text()[-4000:]}")
        with suppress(OSError, LabError):
            return bool(self.ask("GET", "/_cluster/health?wait_for_status=yellow"))
        return False

    def start(self) -> None:
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(self._folder / "lib/jvm"),
            "OPENSEARCH_TMPDIR": str(self._folder),
            # The optimizing compiler costs more than it gains in a run this short.
            "OPENSEARCH_JAVA_OPTS": "-XX:TieredStopAtLevel=1",
        }
        with (self._folder / "output").open("a") as output:
            self._process = subprocess.Popen(
                [self._home / "bin/opensearch"],
                cwd=self._home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self._user,
            )
        wait_until(self._is_ready, "OpenSearch to start", SLOW_SECONDS)

    def end(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)
            self._process.wait(SLOW_SECONDS)

    def close(self) -> None:
        self.end(signal.SIGKILL)
        self._port.close()
        self._transport.close()
        shutil.rmtree(self._folder)

    def count(self, index: str) -> int:
        self.ask("POST", f"/{index}/_refresh")
        return int(self.ask("GET", f"/{index}/_count")["count"])

    def search(self, index: str, query: Json | None = None, source: Any = True) -> list[Json]:
        """Every document that matches."""
        self.ask("POST", f"/{index}/_refresh")
        request = {"query": query or {"match_all": {}}, "_source": source, "size": PAGE}
        page = self.ask("POST", f"/{index}/_search?scroll=5m", request)
        found = []
        while hits := page["hits"]["hits"]:
            found += [hit["_source"] for hit in hits]
            more = {"scroll": "5m", "scroll_id": page["_scroll_id"]}
            page = self.ask("POST", "/_search/scroll", more)
        return found
