# SPDX-License-Identifier: GPL-2.0
"""Programs and libraries of another architecture. `python3 -m lab.sysroot ARCH` prints where."""

import os
import sys
from pathlib import Path

from lab import cache
from lab.archive import open_archive
from lab.targets import ARCHITECTURES, HOST, Architecture

PACKAGES = (
    "busybox-static",
    "stress-ng",
    "libc6-dev",
    "libbpf-dev",
    "libbz2-dev",
    "libcurl4-openssl-dev",
    "libdw-dev",
    "libelf-dev",
    "libjson-c-dev",
    "libunistring-dev",
    "zlib1g-dev",
)


def root(arch: Architecture) -> Path:
    if arch == HOST:
        return Path("/")

    def unpack(out: Path) -> None:
        archive = open_archive("bookworm", arch.name)
        archive.unpack(archive.with_dependencies(PACKAGES), out)
        for link in [path for path in out.rglob("*") if path.is_symlink()]:
            destination = link.readlink()
            if destination.is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(f"{out}{destination}", link.parent))

    return cache.directory(f"sysroots/{arch.name}-{cache.digest([], *PACKAGES)}", unpack)


if __name__ == "__main__":
    print(root(ARCHITECTURES[sys.argv[1]]))
