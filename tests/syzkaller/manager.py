# SPDX-License-Identifier: GPL-2.0
"""Runs a ready-built syz-manager against the test driver, and reads what it files."""

import json
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import Kernel
from lab.built_kernel import source_tree
from lab.host import LabError
from lab.monitor import Json
from scenarios.stage import DRIVER_SOURCE
from syzkaller.images import Image
from syzkaller.machine import Machine, manager_config
from syzkaller.reports import PROGRAM

STOP_SECONDS = 120


@dataclass(frozen=True)
class Crash:
    title: str
    report: str
    log: str

    @property
    def suspect(self) -> str | None:
        """The text of the program that the report names, if the manager still had it."""
        if not (name := PROGRAM.search(self.report)):
            return None
        heading = rf"executing program {name[1]} \(id={name[2]}\):\n"
        found = re.search(rf"{heading}(.+?\n)\n", self.log, re.DOTALL)
        return found[1] if found else None


@dataclass(frozen=True)
class Manager:
    process: subprocess.Popen[bytes]
    folder: Path

    def output(self) -> str:
        text = (self.folder / "manager.log").read_text(errors="replace")
        if self.process.poll():
            raise LabError(f"syz-manager exited {self.process.returncode}:\n{text[-4000:]}")
        return text

    def statistic(self, name: str) -> int:
        return int(["0", *re.findall(rf" {name}=(\d+)", self.output())][-1])

    def programs_run(self) -> int:
        return self.statistic("exec total")

    def monitor_status(self) -> Json:
        """From the machine that is being fuzzed."""
        (port,) = re.findall(r":(\d+)-:22", (self.folder / "qemu.arguments").read_text())
        machine = Machine(self.process, int(port), self.folder / "manager.log")
        status: Json = json.loads(machine.run("dmguard status --json"))
        return status

    def titles(self) -> list[str]:
        return [
            file.read_text().strip() for file in self.folder.glob("workdir/crashes/*/description")
        ]

    def crashes(self) -> list[Crash]:
        return [
            Crash(
                report.with_name("description").read_text().strip(),
                report.read_text(errors="replace"),
                report.with_name(report.name.replace("report", "log")).read_text(errors="replace"),
            )
            for report in sorted(self.folder.glob("workdir/crashes/*/report[0-9]*"))
        ]


@contextmanager
def fuzz(syzkaller: Path, kernel: Kernel, image: Image, folder: Path) -> Iterator[Manager]:
    config = manager_config(kernel, image, folder) | {
        "http": "127.0.0.1:0",
        "syzkaller": str(syzkaller),
        "kernel_obj": str(kernel.headers),
        "kernel_src": str(source_tree()),
        "module_obj": [str(kernel.build_module(DRIVER_SOURCE).parent)],
        # Its search boots dozens of machines, which takes hours under emulation.
        "reproduce": False,
    }
    (folder / "manager.cfg").write_text(json.dumps(config, indent=1))
    command = [
        "setpriv",
        "--pdeathsig",
        "INT",
        f"{syzkaller}/bin/syz-manager",
        "-config=manager.cfg",
    ]
    with (
        (folder / "manager.log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield Manager(process, folder)
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
