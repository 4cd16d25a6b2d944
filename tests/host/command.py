# SPDX-License-Identifier: GPL-2.0
"""`dmguard` on the host, for what needs no kernel."""

import json
import os
import pty
import subprocess
from contextlib import suppress

from lab import REPOSITORY

DMGUARD = REPOSITORY / "build/dmguard"
FORMATS = REPOSITORY / "tests/formats"
RELEASED_LOG = FORMATS / "alerts-0.1.0.jsonl"


def dmguard(*arguments, **options):
    command = [DMGUARD, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", check=False, timeout=120, **options
    )


def objects_in(text):
    return [json.loads(line) for line in text.split("\n") if line]


def objects_from(*arguments):
    done = dmguard(*arguments, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return objects_in(done.stdout)


def as_lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def on_terminal(*arguments, **environment):
    """What it prints to a terminal, with nothing in its environment but what is given."""
    screen, device = pty.openpty()
    printed = b""
    with subprocess.Popen([DMGUARD, *arguments], stdout=device, stderr=device, env=environment):
        os.close(device)
        # A terminal whose other end has closed gives EIO.
        with suppress(OSError):
            while part := os.read(screen, 65536):
                printed += part
    os.close(screen)
    return printed.decode().replace("\r\n", "\n")
