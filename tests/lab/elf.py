# SPDX-License-Identifier: GPL-2.0
"""What an ELF program needs in order to start."""

import functools
import re
from pathlib import Path

from lab import host
from lab.host import LabError
from lab.targets import Architecture


@functools.cache
def _headers_at(file: Path, _modified: int) -> str:
    with file.open("rb") as content:
        if content.read(4) != b"\x7fELF":
            return ""
    return host.run("readelf", "--wide", "--program-headers", "--dynamic", file)


def _headers(file: Path) -> str:
    return _headers_at(file, file.stat().st_mtime_ns)


def loader(file: Path) -> Path | None:
    """None for all but a dynamically linked program."""
    found = re.search(r"program interpreter: ([^\]]+)\]", _headers(file))
    return Path(found[1]) if found else None


def libraries(program: Path, arch: Architecture, root: Path) -> dict[str, Path]:
    """Map guest paths to files under root: the program's loader and all of its libraries."""

    def locate(name: str) -> Path:
        for prefix in ("lib", "usr/lib"):
            if (library := root / prefix / arch.triplet / name).exists():
                return library
        raise LabError(f"{program} needs {name}, which is not under {root}")

    found = {str(path): locate(path.name)} if (path := loader(program)) else {}
    pending = [program]
    while pending:
        for name in re.findall(r"Shared library: \[([^\]]+)\]", _headers(pending.pop())):
            guest_path = f"/lib/{arch.triplet}/{name}"
            if guest_path not in found:
                found[guest_path] = locate(name)
                pending.append(found[guest_path])
    return found
