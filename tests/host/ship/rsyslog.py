# SPDX-License-Identifier: GPL-2.0
"""Debian's rsyslog. It is unpacked into the cache, since installing it would start a service."""

import json
import re
import signal
import socket
import subprocess
from pathlib import Path
from typing import NamedTuple

from host.ship.certificates import Authority, Identity
from host.ship.loopback import ADDRESS, PATIENCE_SECONDS, Port, wait_until
from lab import LabError, cache
from lab.archive import open_archive
from lab.monitor import Json
from lab.targets import HOST

PACKAGES = ("rsyslog", "rsyslog-openssl", "libestr0", "libfastjson4", "liblognorm5")

# One line for each message, with the header and one field of the JSON as rsyslog understood them.
PARSING = r"""
module(load="mmjsonparse")
template(name="line" type="string" string="%pri%\t%protocol-version%\t%timereported:::date-rfc3339%\t%hostname%\t%app-name%\t%msgid%\t%parsesuccess%\t%$!dmguard!fingerprint%\t%msg%\n")
ruleset(name="dmguard") {
    action(type="mmjsonparse" cookie="")
    action(type="omfile" file="OUTPUT" template="line")
}
"""  # noqa: E501
STORING = r"""
template(name="line" type="string" string="%msg%\n")
ruleset(name="dmguard") { action(type="omfile" file="OUTPUT" template="line") }
"""


class Message(NamedTuple):
    priority: str
    version: str
    time: str
    host: str
    program: str
    kind: str
    parsed: str
    fingerprint: str
    text: str


def _unpacked() -> Path:
    def fill(root: Path) -> None:
        archive = open_archive("bookworm", HOST.name)
        archive.unpack([archive.newest(name) for name in PACKAGES], root)

    return cache.directory("toolchains/bookworm-rsyslog", fill)


class Rsyslog:
    """The scheme is udp, tcp or tls. With tls it demands a client certificate."""

    def __init__(
        self,
        folder: Path,
        scheme: str,
        authority: Authority,
        identity: Identity | None = None,
        rules: str = PARSING,
    ) -> None:
        self._root = _unpacked()
        self._libraries = {"LD_LIBRARY_PATH": str(self._root / "usr/lib" / HOST.triplet)}
        self._folder = folder
        self._scheme = scheme
        self._authority = authority
        self._port = Port(socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)
        self._process: subprocess.Popen[bytes] | None = None
        self.output = folder / "messages"
        self.output.touch()
        (folder / "rsyslog.conf").write_text(
            self._input(identity or authority.server) + rules.replace("OUTPUT", str(self.output))
        )

    def _input(self, identity: Identity) -> str:
        place = f'address="{ADDRESS}" port="{self._port.number}" ruleset="dmguard"'
        if self._scheme == "udp":
            return f'module(load="imudp") input(type="imudp" {place} rcvbufSize="1m")'
        if self._scheme == "tcp":
            return f'module(load="imtcp") input(type="imtcp" {place})'
        return f"""
            global(defaultNetstreamDriverCAFile="{self._authority.certificate}"
                   defaultNetstreamDriverCertFile="{identity.certificate}"
                   defaultNetstreamDriverKeyFile="{identity.key}")
            module(load="imtcp" streamDriver.name="ossl" streamDriver.mode="1"
                   streamDriver.authMode="x509/certvalid")
            input(type="imtcp" {place})"""

    def sink(self, **settings: object) -> Json:
        tls = self._authority.settings() if self._scheme == "tls" else {}
        url = self._port.url(self._scheme)
        return {"type": "syslog", "url": url, "resend_seconds": 0, **tls, **settings}

    def _is_listening(self) -> bool:
        assert self._process
        if self._process.poll() is not None:
            raise LabError(f"rsyslogd exited\n{(self._folder / 'stderr').read_text()}")
        table, state = ("udp", "07") if self._scheme == "udp" else ("tcp", "0A")
        row = f"0100007F:{self._port.number:04X} 00000000:0000 {state}"
        return row in Path("/proc/net", table).read_text()

    def start(self) -> None:
        modules = self._root / "usr/lib" / HOST.triplet / "rsyslog"
        options = ["-n", "-iNONE", f"-M{modules}/", f"-f{self._folder}/rsyslog.conf"]
        with (self._folder / "stderr").open("a") as errors:
            self._process = subprocess.Popen(
                [self._root / "usr/sbin/rsyslogd", *options],
                env=self._libraries,
                stdout=errors,
                stderr=errors,
            )
        wait_until(self._is_listening, "rsyslogd to listen")

    def freeze(self) -> None:
        """The kernel goes on accepting bytes for it."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        state = Path(f"/proc/{self._process.pid}/status")
        wait_until(lambda: "State:\tT" in state.read_text(), "rsyslogd to stop")

    def has_unread_bytes(self) -> bool:
        connected = rf"0100007F:{self._port.number:04X} \S+ 01 \w+:(\w+)"
        queues = re.findall(connected, Path("/proc/net/tcp").read_text())
        return any(int(queue, 16) for queue in queues)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait(PATIENCE_SECONDS)

    def close(self) -> None:
        self.kill()
        self._port.close()

    def messages(self) -> list[Message]:
        *lines, _unfinished = self.output.read_bytes().split(b"\n")
        return [Message(*line.decode().split("\t")) for line in lines]

    def records(self) -> list[Json]:
        return [json.loads(message.text) for message in self.messages()]

    def await_text(self, text: str) -> None:
        wait_until(lambda: any(text in one.text for one in self.messages()), f"{text} in rsyslog")

    def await_id(self, event_id: str) -> list[Json]:
        """All that has arrived by then."""
        self.await_text(f'"{event_id}"')
        return self.records()
