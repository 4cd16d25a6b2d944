# SPDX-License-Identifier: GPL-2.0
"""dmguardd, running in a guest."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Self

from lab import timing
from lab.guest import Guest
from lab.host import LabError

Json = dict[str, Any]
STATUS_SOCKET = "/run/dmguard/status"


class Monitor:
    """Live on entry; on leaving it must stop cleanly, unless stop() or wait() saw it end.

    The policy is a JSON object or its text. With mode=None the policy chooses the mode.
    """

    def __init__(
        self,
        guest: Guest,
        mode: str | None = "audit",
        policy: Mapping[str, Any] | str | None = None,
        args: Sequence[str] = (),
    ) -> None:
        self.guest = guest
        self.mode = mode
        self.pid = 0
        self.seconds_until_live = 0.0  # of guest time
        self._policy = policy
        self._args = args
        self._folder = ""
        self._running = False
        self._log_offset = 0

    @property
    def log_path(self) -> str:
        return f"{self._folder}/alerts.json"

    def set_policy(self, policy: Mapping[str, Any] | str) -> None:
        """Write the file. It counts from the next start or reload."""
        self._policy = policy
        text = policy if isinstance(policy, str) else json.dumps(policy)
        self.guest.put(f"{self._folder}/policy.json", text)

    def _command(self) -> str:
        words = ["dmguardd", *(["--mode", self.mode] if self.mode else [])]
        words += ["--alerts", self.log_path]
        if self._policy is not None:
            self.set_policy(self._policy)
            words += ["--policy", f"{self._folder}/policy.json"]
        return shlex.join([*words, *self._args])

    def __enter__(self) -> Self:
        if self.mode == "block":
            self.guest.load_modules(self.guest.kernel.build_gate())
        self._folder = self.guest.run("mktemp -d /tmp/monitor.XXXXXX").stdout.strip()
        self._log_offset = 0
        return self.start()

    def start(self) -> Self:
        """Also after end(), with the same log."""
        script = f"""cd {self._folder}
            rm -f pid status
            read -r began _ </proc/uptime
            ({self._command()} & echo $! >pid; wait $!; echo $? >status) >stderr 2>&1 &
            until await status {STATUS_SOCKET} && [ -s pid ] && dmguard status >/dev/null 2>&1; do
                [ ! -s status ] || exit 1
                usleep 10000
            done
            read -r live _ </proc/uptime
            echo $(cat pid) $began $live"""
        with timing.timed(f"start the daemon on {self.guest.kernel.name}"):
            started = self.guest.run(script, check=False)
        if started.status:
            raise LabError(f"dmguardd exited {self.wait()} before it was live:\n{self.stderr()}")
        pid, began, live = started.stdout.split()
        self.pid = int(pid)
        self.seconds_until_live = float(live) - float(began)
        self._running = True
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._running and (error is None or isinstance(error, Exception)):
            self.stop()

    def stderr(self) -> str:
        return self.guest.read(f"{self._folder}/stderr").decode(errors="replace")

    def status(self) -> Json:
        """Asking also makes the daemon write out every pending record."""
        result = self.guest.run("dmguard status --json", check=False)
        if result.status:
            printed = result.stdout + result.stderr
            raise LabError(f"dmguard status exited {result.status}: {printed}\n{self.stderr()}")
        status: Json = json.loads(result.stdout_bytes)
        return status

    def records(self) -> list[Json]:
        """The log's records since the last call of this or of alerts()."""
        if self._running:
            self.status()
        new = self.guest.run(f"tail -c +{self._log_offset + 1} {self.log_path}").stdout_bytes
        lines = new.split(b"\n")[:-1]
        self._log_offset += sum(len(line) + 1 for line in lines)
        return [json.loads(line.decode()) for line in lines]

    def skip_records(self) -> None:
        self.status()
        self._log_offset = int(self.guest.run(f"stat -c %s {self.log_path}").stdout)

    def alerts(self) -> list[Json]:
        return [record for record in self.records() if record["event"]["kind"] == "alert"]

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """The most that starving the daemon of CPU could do."""
        self.guest.run(f"kill -STOP {self.pid}")
        try:
            yield
        finally:
            self.guest.run(f"kill -CONT {self.pid}")

    def wait(self) -> int:
        """Wait for the daemon to end, and return its exit status."""
        self._running = False
        status = f"{self._folder}/status"
        ended = self.guest.run(f"await {status}; cat {status}")
        return int(ended.stdout)

    def end(self, signal: str) -> int:
        with timing.timed(f"stop the daemon on {self.guest.kernel.name}"):
            self.guest.run(f"kill -{signal} {self.pid}", check=False)
            return self.wait()

    def stop(self) -> None:
        if status := self.end("TERM"):
            raise LabError(f"dmguardd exited {status}:\n{self.stderr()}")
