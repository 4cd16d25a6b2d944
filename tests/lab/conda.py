# SPDX-License-Identifier: GPL-2.0
"""Programs that Debian lacks, from conda-forge."""

import shutil
from pathlib import Path

from lab import host
from lab.host import LabError


def install(prefix: Path, *packages: str) -> None:
    if not shutil.which("micromamba"):
        raise LabError(f"getting {', '.join(packages)} from conda-forge takes micromamba")
    channel = ("--override-channels", "-c", "conda-forge")
    host.run("micromamba", "create", "-qy", "-p", prefix, *channel, *packages)
