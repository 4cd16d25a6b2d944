# SPDX-License-Identifier: GPL-2.0
"""Host programs from a newer Debian release, unpacked privately with their own C library."""

from collections.abc import Sequence
from pathlib import Path

from lab import cache, elf, host
from lab.archive import open_archive
from lab.targets import HOST


def use_libraries_of(root: Path, folder: Path) -> None:
    """Make the programs under a folder run with the libraries under root, not the host's."""
    libraries = root / "usr/lib" / HOST.triplet
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink() and (loader := elf.loader(file)):
            # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
            host.run("patchelf", "--force-rpath", "--set-rpath", libraries, file)
            host.run("patchelf", "--set-interpreter", libraries / loader.name, file)


def unpack(name: str, release: str, packages: Sequence[str]) -> Path:
    """Return the root under which these packages' programs are ready to run."""
    entry = f"toolchains/{release}-{name}"

    def fill(root: Path) -> None:
        archive = open_archive(release, HOST.name)
        archive.unpack(archive.with_dependencies(packages), root)
        for folder in ("usr/bin", "usr/libexec"):
            use_libraries_of(cache.ROOT / entry, root / folder)

    return cache.directory(entry, fill)
