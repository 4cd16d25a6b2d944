# SPDX-License-Identifier: GPL-2.0
"""A small Debian system's instructions from the kernel's start to the login prompt."""

import tempfile
from pathlib import Path

from bench.parts import by_part, parts_of_functions
from bench.profiler import Profiler
from bench.silence import check_status
from lab import Kernel
from lab.built_kernel import BUILT_NAME, kernel_named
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


def _boot(debian: Debian, profiler: Profiler, parts: dict[str, str]) -> Json:
    debian.shut_down()
    with profiler.counting(debian) as functions:
        debian.start_up()
        debian.run("until [ -e /run/login ]; do usleep 500000; done")
    uptime, processor, *_ = debian.read("/run/login").decode().splitlines()
    idle, waiting = map(int, processor.split()[4:6])
    busy_seconds = float(uptime.split()[0]) - (idle + waiting) / 100
    return {"instructions": busy_seconds * 1e9, "parts": by_part(functions, parts)}


def measure(kernel: Kernel) -> Json:
    package, disk = packages.current().monitor, image.plain(kernel)
    # Debian ships no object files, so those of a kernel of the same series say where a function is.
    parts = parts_of_functions(kernel_named(BUILT_NAME))
    with tempfile.TemporaryDirectory() as scratch:
        profiler = Profiler(kernel, Path(scratch))
        options = [*REAL_WAITS, *profiler.qemu_args]
        with Debian(kernel, disk, icount=True, qemu_args=options) as debian:
            debian.timeout = 900
            debian.put("/usr/local/bin/note-the-time", NOTE_THE_TIME, mode=0o755)
            debian.put(f"/etc/systemd/system/{GETTY}.d/bench.conf", IN_PLACE_OF_LOGIN)
            debian.run(f"systemctl add-wants multi-user.target {GETTY}")
            off = _boot(debian, profiler, parts)
            debian.install(package)
            on = _boot(debian, profiler, parts)
            check_status(debian.status())
    return {"off": off, "on": on}
