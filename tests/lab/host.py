# SPDX-License-Identifier: GPL-2.0
"""Commands that run on the host."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


class LabError(Exception):
    """The lab could not do what a test asked for."""


def run(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Return the command's output, or raise with all that it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env={**os.environ, "LC_ALL": "C", **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except FileNotFoundError as error:
        raise LabError(f"{words[0]} is missing; scripts/setup installs it") from error
    if done.returncode:
        raise LabError(f"{shlex.join(words)} exited {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout
