# SPDX-License-Identifier: GPL-2.0
"""The shared libraries that a program needs in a guest."""

import functools
import re
from pathlib import Path

from lab import host
from lab.host import LabError
from lab.targets import Architecture


@functools.cache
def _needs(file: Path, _modified: int) -> list[str]:
    listing = host.run("readelf", "--wide", "--program-headers", "--dynamic", file)
    return re.findall(r"(?:program interpreter: |Shared library: \[)([^\]]+)\]", listing)


def needed_by(program: Path, arch: Architecture, root: Path) -> dict[str, Path]:
    """Map guest paths to files under root: the program's loader and all of its libraries."""
    folders = [root / prefix / arch.triplet for prefix in ("lib", "usr/lib")]
    found: dict[str, Path] = {}
    pending = [program]
    while pending:
        file = pending.pop()
        for name in _needs(file, file.stat().st_mtime_ns):
            guest_path = str(Path("/lib", arch.triplet, name))
            if guest_path in found:
                continue
            places = [folder / Path(name).name for folder in folders]
            library = next((place for place in places if place.exists()), None)
            if library is None:
                raise LabError(f"{file} needs {name}, which is not under {root}")
            found[guest_path] = library
            pending.append(library)
    return found
