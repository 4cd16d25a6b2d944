# SPDX-License-Identifier: GPL-2.0
"""The daemon under the kit's policy, in a guest with the test driver."""

from lab import REPOSITORY
from lab.host import LabError
from lab.monitor import Json, Monitor
from scenarios.stage import Stage
from syzkaller.reports import Report, reports_in

POLICY = REPOSITORY / "syzkaller/policy.json"
MARK = "seen so far"


class ResilientMonitor(Monitor):
    """Its pid is the supervisor's."""

    def __init__(self, stage: Stage, policy: str | None = None) -> None:
        text = policy or POLICY.read_text()
        super().__init__(stage.guest, None, text, stage.profile_arguments())
        self._stage = stage
        self._seen = len(stage.guest.console())

    def stop(self) -> None:
        self.guest.run("dmguard detach")
        if status := self.wait():
            raise LabError(f"dmguardd exited {status}:\n{self.stderr()}")

    def unseen_console(self) -> str:
        return self.guest.console()[self._seen :]

    def crashes(self) -> list[Report]:
        """Those since the last call. One that is not dmguard's fails the test."""
        self.guest.run(f"echo '<2>{MARK}' >/dev/kmsg")
        self.guest.wait_until(lambda: f"] {MARK}\n" in self.unseen_console())
        text = self.unseen_console()
        self._seen += len(text)
        self.guest.expect_splat(r"\] BUG: dmguard: ")
        self.guest.check_console()
        return reports_in(text)

    def play(self, name: str, *options: object) -> tuple[list[Json], list[Report]]:
        """The alerts of a scenario, and the crashes that the console shows for it."""
        self._stage.play(name, *options)
        return [alert["dmguard"] for alert in self.alerts()], self.crashes()

    def await_daemon_after(self, pid: int) -> Json:
        self.guest.run(f"while [ -e /proc/{pid} ] || ! dmguard status; do sleep 0.5; done")
        return self.status()
