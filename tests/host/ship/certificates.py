# SPDX-License-Identifier: GPL-2.0
"""A private certificate authority."""

from pathlib import Path
from typing import NamedTuple

from host.ship.loopback import ADDRESS
from lab import host


class Identity(NamedTuple):
    certificate: Path
    key: Path

    def settings(self) -> dict[str, str]:
        return {"certificate_file": str(self.certificate), "key_file": str(self.key)}


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._root = self._make(folder.name, "-addext", "basicConstraints=critical,CA:TRUE")
        self.certificate = self._root.certificate
        self.server = self._issue("server", f"IP:{ADDRESS}")
        self.other_server = self._issue("other", "DNS:other.invalid")
        self.client = self._issue("client", "DNS:client.invalid")

    def _make(self, name: str, *options: str) -> Identity:
        made = Identity(self._folder / f"{name}.pem", self._folder / f"{name}.key")
        host.run(
            *("openssl", "req", "-config", "/dev/null", "-x509", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
            *("-out", str(made.certificate), "-keyout", str(made.key), *options),
        )
        return made

    def _issue(self, name: str, subject: str) -> Identity:
        signer = ("-CA", str(self._root.certificate), "-CAkey", str(self._root.key))
        return self._make(name, *signer, "-addext", f"subjectAltName={subject}")

    def settings(self) -> dict[str, str]:
        """Those of a sink that trusts this authority and has a certificate from it."""
        return {"ca_file": str(self.certificate), **self.client.settings()}
