# SPDX-License-Identifier: GPL-2.0
"""A small Debian system's instructions from the kernel's start to the login prompt."""

from bench.silence import check_status
from lab import Kernel
from lab.monitor import Json
from system import image, packages
from system.machine import Debian

GETTY = "serial-getty@ttyS0.service"
# Waits take their real time, or systemd's timeouts would leap.
REAL_WAITS = ("-icount", "sleep=on")

NOTE_THE_TIME = """#!/bin/sh
cat /proc/uptime /proc/stat >/run/login.new && mv /run/login.new /run/login
exec sleep infinity
"""
IN_PLACE_OF_LOGIN = """[Service]
ExecStart=
ExecStart=/sbin/agetty --skip-login --login-program /usr/local/bin/note-the-time %I
"""


def _instructions_until_login(debian: Debian) -> float:
    debian.reboot()
    debian.run("until [ -e /run/login ]; do usleep 500000; done")
    uptime, processor, *_ = debian.read("/run/login").decode().splitlines()
    idle, waiting = map(int, processor.split()[4:6])
    return (float(uptime.split()[0]) - (idle + waiting) / 100) * 1e9


def measure(kernel: Kernel) -> Json:
    package = packages.current().monitor
    with Debian(kernel, image.plain(kernel), icount=True, qemu_args=REAL_WAITS) as debian:
        debian.timeout = 900
        debian.put("/usr/local/bin/note-the-time", NOTE_THE_TIME, mode=0o755)
        debian.put(f"/etc/systemd/system/{GETTY}.d/bench.conf", IN_PLACE_OF_LOGIN)
        debian.run(f"systemctl add-wants multi-user.target {GETTY}")
        off = _instructions_until_login(debian)
        debian.install(package)
        on = _instructions_until_login(debian)
        check_status(debian.status())
    return {"off": off, "on": on}
