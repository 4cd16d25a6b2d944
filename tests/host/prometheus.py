# SPDX-License-Identifier: GPL-2.0
"""A real Prometheus on loopback, which scrapes one text."""

import json
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

from host.fleet_files import promtool
from host.ship.loopback import ADDRESS, Port


@contextmanager
def scraping(text, folder):
    """Gives a function that returns the series of a query, or none while the server starts."""

    class Exporter(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(text.encode())

    def ask(query):
        try:
            with closing(HTTPConnection(ADDRESS, port.number, timeout=60)) as connection:
                connection.request("GET", f"/api/v1/query?{urlencode({'query': query})}")
                response = connection.getresponse()
                if response.status == 503:
                    return []
                answer = json.load(response)
        except ConnectionError:
            return []
        assert answer["status"] == "success", (query, answer)
        return answer["data"]["result"]

    with ExitStack() as stack:
        exporter = stack.enter_context(ThreadingHTTPServer((ADDRESS, 0), Exporter))
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        stack.callback(exporter.shutdown)
        port = stack.enter_context(closing(Port()))
        targets = [{"targets": [f"{ADDRESS}:{exporter.server_port}"]}]
        job = {"job_name": "node", "scrape_interval": "1s", "static_configs": targets}
        (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        server = subprocess.Popen(
            [
                promtool().with_name("prometheus"),
                f"--config.file={folder}/prometheus.yml",
                f"--storage.tsdb.path={folder}/samples",
                f"--web.listen-address={ADDRESS}:{port.number}",
                "--log.level=error",
            ],
            env={},
        )
        stack.callback(server.wait)
        stack.callback(server.kill)
        yield ask
