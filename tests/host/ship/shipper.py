# SPDX-License-Identifier: GPL-2.0
"""dmguard-ship, with a log, a configuration and a state folder of its own."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any

from host.ship.alert_log import AlertLog
from host.ship.loopback import PATIENCE_SECONDS, wait_until
from lab import REPOSITORY, LabError
from lab.monitor import Json

RELEASE = REPOSITORY / "build/dmguard-ship"
SANITIZED = REPOSITORY / "build/unit/dmguard-ship"
SANITIZER_STATUS = 99


class Shipper:
    def __init__(self, folder: Path, program: Path = SANITIZED) -> None:
        if not program.exists():
            raise LabError(f"{program} is missing: run make all unit")
        self.log = AlertLog(folder)
        self.config = folder / "ship.json"
        self.state = folder / "state"
        self.metrics = folder / "metrics.prom"
        self.credentials = folder / "credentials"
        self.credentials.mkdir()
        self._program = program
        self._prefix: list[str] = []
        self._errors = folder / "stderr"
        self._process: subprocess.Popen[bytes] | None = None
        # Nothing is inherited, least of all a proxy.
        self._environment = {
            "CREDENTIALS_DIRECTORY": str(self.credentials),
            "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
            "UBSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
        }

    def configure(self, *sinks: Json, **settings: Any) -> None:
        named = [{"name": sink.get("type", "sink")} | sink for sink in sinks]
        whole = {"version": 1, "log": str(self.log.path), "sinks": named} | settings
        self.config.write_text(json.dumps(whole))

    def credential(self, name: str, secret: str) -> str:
        (self.credentials / name).write_text(f"{secret}\n")
        return name

    def _command(self, *arguments: str | Path) -> list[str | Path]:
        options = ("--config", self.config, "--state", self.state, "--metrics", self.metrics)
        return [*self._prefix, self._program, *options, *arguments]

    def heed_permissions(self) -> None:
        """Root reads any file, and the service does not."""
        if os.geteuid() == 0:
            self._prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]

    def run(self, *arguments: str | Path, status: int = 0) -> str:
        """All that it printed."""
        done = subprocess.run(
            self._command(*arguments),
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        if done.returncode != status:
            raise LabError(f"dmguard-ship exited {done.returncode}, not {status}\n{done.stdout}")
        return done.stdout

    def start(self) -> None:
        with self._errors.open("w") as errors:
            self._process = subprocess.Popen(self._command(), env=self._environment, stderr=errors)

    def said(self) -> str:
        return self._errors.read_text()

    def await_saying(self, text: str) -> None:
        wait_until(lambda: text in self.said(), f"dmguard-ship to say {text!r}")

    def await_cursor_at_end(self, sink: str) -> None:
        cursor, log = self.state / f"{sink}.cursor", self.log.path.stat()

        def is_at_end() -> bool:
            saved = json.loads(cursor.read_text())
            return bool((saved["inode"], saved["offset"]) == (log.st_ino, log.st_size))

        wait_until(lambda: cursor.exists() and is_at_end(), f"the cursor of {sink}")

    def dead_letters(self, sink: str) -> list[Json]:
        file = self.state / f"{sink}.rejected.jsonl"
        lines = file.read_bytes().splitlines() if file.exists() else []
        return [json.loads(line) for line in lines]

    def proc(self, name: str) -> str:
        assert self._process
        return Path(f"/proc/{self._process.pid}/{name}").read_text()

    def peak_mib(self) -> float:
        (kib,) = re.findall(r"VmHWM:\s*(\d+)", self.proc("status"))
        return int(kib) / 1024

    def _end(self, number: signal.Signals, status: int) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        try:
            process.send_signal(number)
            if process.wait(PATIENCE_SECONDS) != status:
                raise LabError(f"dmguard-ship exited {process.returncode}\n{self.said()}")
        finally:
            process.kill()

    def stop(self) -> None:
        self._end(signal.SIGTERM, 0)

    def kill(self) -> None:
        self._end(signal.SIGKILL, -signal.SIGKILL)
