# SPDX-License-Identifier: GPL-2.0
"""The machine of the kit's manager configuration, emulated, and reached over ssh."""

import json
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import Kernel, host, qemu
from lab.host import LabError
from syzkaller.images import KIT, Image, ssh_key

BOOT_SECONDS = 1200
BOARD = qemu.BOARDS["amd64"]


def manager_config(kernel: Kernel, image: Image, folder: Path) -> dict[str, Any]:
    """The kit's, with this kernel and image, and without KVM."""
    config: dict[str, Any] = json.loads(
        re.sub(r"(?m)^\s*#.*$", "", (KIT / "manager.cfg").read_text())
    )
    emulator = folder / "qemu"
    emulator.write_text(
        f'#!/bin/sh\necho "$@" >"$0.arguments"\nexec {shlex.join(qemu._emulator(BOARD))} "$@"\n'
    )
    emulator.chmod(0o755)
    vm = config["vm"]
    vm |= {"count": 1, "qemu": str(emulator), "kernel": str(kernel.image)}
    vm["cmdline"] += f" root={image.root_device} init={image.init} no_timer_check"
    emulated = f"-accel tcg -cpu {BOARD.cpu} -vga none"
    vm["qemu_args"] = vm["qemu_args"].replace("-enable-kvm -cpu host", emulated)
    return config | {"image": str(image.file), "sshkey": str(ssh_key())}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


@dataclass(frozen=True)
class Machine:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def console(self) -> str:
        return self.log.read_text(errors="replace")

    def run(self, command: str, seconds: int = 600) -> str:
        options = ("BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null")
        return host.run(
            *("timeout", str(seconds), "ssh", "-F", "/dev/null", "-i", ssh_key()),
            *(f"-o{option}" for option in options),
            *("-p", str(self.port), "root@127.0.0.1", command),
        )

    def await_ssh(self) -> bool:
        """False if the machine switches itself off first."""
        deadline = time.monotonic() + BOOT_SECONDS
        while self.process.poll() is None:
            try:
                self.run("true", 30)
            except LabError:
                if time.monotonic() > deadline:
                    raise LabError(f"sshd does not answer:\n{self.console()}") from None
                time.sleep(2)
            else:
                return True
        return False

    def await_console(self, text: str, seconds: int = 300) -> None:
        deadline = time.monotonic() + seconds
        while text not in self.console():
            if time.monotonic() > deadline:
                raise LabError(f"the console lacks {text!r}:\n{self.console()[-4000:]}")
            time.sleep(0.5)


@contextmanager
def boot(kernel: Kernel, image: Image, folder: Path) -> Iterator[Machine]:
    vm, port, log = manager_config(kernel, image, folder)["vm"], _free_port(), folder / "console"
    command = [
        *("setpriv", "--pdeathsig", "KILL", vm["qemu"], *vm["qemu_args"].split()),
        *("-m", str(vm["mem"]), "-smp", str(vm["cpu"]), "-display", "none", "-serial", "stdio"),
        *("-no-reboot", "-snapshot", *f"-{vm['image_device']}{image.file}".split(maxsplit=1)),
        *("-device", f"{vm['network_device']},netdev=net"),
        *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
        *("-kernel", vm["kernel"], "-append", f"console=ttyS0 panic=-1 {vm['cmdline']}"),
    ]
    with (
        log.open("wb") as out,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out) as process,
    ):
        try:
            yield Machine(process, port, log)
        finally:
            process.kill()
