# SPDX-License-Identifier: GPL-2.0
"""Write the archive format of an initramfs."""

import stat
from collections.abc import Mapping
from pathlib import Path, PurePosixPath


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _entry(name: str, mode: int, data: bytes = b"") -> bytes:
    path = name.lstrip("/").encode() + b"\0"
    fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
    header = b"070701" + b"".join(b"%08x" % field for field in fields)
    return _padded(header + path) + _padded(data)


def write(archive: Path, files: Mapping[str, Path]) -> None:
    """Store each host file at its guest path, owned by root."""
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents}
    with archive.open("wb") as out:
        for folder in sorted(folders - {"/", "."}):
            out.write(_entry(folder, stat.S_IFDIR | 0o755))
        for name, source in files.items():
            permissions = 0o755 if source.stat().st_mode & stat.S_IXUSR else 0o644
            out.write(_entry(name, stat.S_IFREG | permissions, source.read_bytes()))
        out.write(_entry("TRAILER!!!", 0))
