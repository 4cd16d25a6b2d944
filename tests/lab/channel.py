# SPDX-License-Identifier: GPL-2.0
"""The host's end of the channel to agent.c."""

import select
import socket
import struct
from dataclasses import dataclass

REQUEST = struct.Struct("<III")
REPLY = struct.Struct("<iII")
STATUS_TIMED_OUT = -1


@dataclass(frozen=True)
class Result:
    """How a command ended. A signal gives the status 128 + its number."""

    status: int
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="surrogateescape")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="surrogateescape")


class Channel:
    """Raises OSError when the guest is gone or does not answer in time."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            chunk = self._connection.recv(size - len(data))
            if not chunk:
                raise ConnectionError("the guest has stopped")
            data += chunk
        return bytes(data)

    def has_spoken(self, patience: float) -> bool:
        return bool(select.select([self._connection], [], [], patience)[0])

    def receive(self, patience: float) -> Result:
        self._connection.settimeout(patience)
        status, output_size, error_size = REPLY.unpack(self._read(REPLY.size))
        return Result(status, self._read(output_size), self._read(error_size))

    def send(self, command: str, stdin: bytes, timeout: float) -> None:
        text = command.encode(errors="surrogateescape")
        header = REQUEST.pack(int(timeout * 1000), len(text), len(stdin))
        self._connection.sendall(header + text + stdin)
