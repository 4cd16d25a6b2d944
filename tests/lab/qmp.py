# SPDX-License-Identifier: GPL-2.0
"""QEMU's control protocol."""

import json
import socket
from typing import Any

from lab.host import LabError

ANSWER_SECONDS = 60


class Qmp:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(ANSWER_SECONDS)
        self._connection = connection
        self._received = b""
        self.execute("qmp_capabilities", {})

    def _next_message(self) -> Any:
        while b"\n" not in self._received:
            chunk = self._connection.recv(65536)
            if not chunk:
                raise LabError("QEMU has stopped")
            self._received += chunk
        line, _, self._received = self._received.partition(b"\n")
        return json.loads(line)

    def execute(self, command: str, arguments: dict[str, Any]) -> Any:
        self._connection.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        while True:
            message = self._next_message()
            if "error" in message:
                raise LabError(f"QEMU refused {command}: {message['error']['desc']}")
            if "return" in message:
                return message["return"]
