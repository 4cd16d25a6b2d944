# SPDX-License-Identifier: GPL-2.0
"""Ports for receivers, and waiting for what happens on them."""

import socket
import time
from collections.abc import Callable

from lab import LabError

ADDRESS = "127.0.0.1"
PATIENCE_SECONDS = 120


class Port:
    """Held from start to end, so that it refuses connections whenever its receiver is down."""

    def __init__(self, kind: socket.SocketKind = socket.SOCK_STREAM) -> None:
        self._holder = socket.socket(type=kind)
        self._holder.bind((ADDRESS, 0))
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.number: int = self._holder.getsockname()[1]
        if kind == socket.SOCK_DGRAM:
            # From now on it takes datagrams only from itself.
            self._holder.connect((ADDRESS, self.number))

    def url(self, scheme: str) -> str:
        return f"{scheme}://{ADDRESS}:{self.number}"

    def close(self) -> None:
        self._holder.close()


def wait_until(holds: Callable[[], object], what: str, seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise LabError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
