# SPDX-License-Identifier: GPL-2.0
"""The Debian packages of this tree, and of later versions of it. Cached by content."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab import REPOSITORY, cache, host

LATER_VERSION = "90.0"
INCOMPATIBLE_VERSION = "91.0"


@dataclass(frozen=True)
class Packages:
    folder: Path

    def _one(self, pattern: str) -> Path:
        (found,) = self.folder.glob(pattern)
        return found

    @property
    def monitor(self) -> Path:
        return self._one("dmguard_*.deb")

    @property
    def gate(self) -> Path:
        return self._one("dmguard-gate-dkms_*.deb")

    @property
    def changes(self) -> Path:
        return self._one("*.changes")


def _build(name: str, change: Callable[[Path], None]) -> Packages:
    sources = sorted(path for path in REPOSITORY.glob("[!.]*") if path.name != "build")

    def fill(out: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch)
            host.run("cp", "-a", *sources, tree)
            change(tree)
            options = {"DEB_BUILD_OPTIONS": f"parallel={os.cpu_count()}", "MAKEFLAGS": ""}
            host.run("make", "-C", tree, "deb", env=options)
            for file in tree.glob("build/deb/dmguard*"):
                shutil.copy(file, out)

    digest = cache.digest([*(path for path in sources if path.name != "tests"), Path(__file__)])
    return Packages(cache.directory(f"packages/{name}-{digest}", fill))


def _replace(file: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, replacement, file.read_text(), count=1)
    assert count, f"{file} has no {pattern}"
    file.write_text(text)


def _raise_version(tree: Path, version: str) -> None:
    _replace(tree / "src/base/util.h", r'DMG_VERSION ".*"', f'DMG_VERSION "{version}"')
    _replace(tree / "debian/changelog", r"\(.*?\)", f"({version})")
    _replace(tree / "gate/module.c", "MODULE_LICENSE", rf'MODULE_INFO(build, "{version}");\n\g<0>')


def current() -> Packages:
    return _build("current", lambda tree: None)


def later() -> Packages:
    """Its gate is another, but asks the same questions."""
    return _build("later", lambda tree: _raise_version(tree, LATER_VERSION))


def incompatible() -> Packages:
    """Its daemon cannot use an earlier gate."""

    def change(tree: Path) -> None:
        _raise_version(tree, INCOMPATIBLE_VERSION)
        _replace(tree / "include/gate.h", r"(DMG_GATE_ABI\s+)(\d+)", r"\g<1>9\2")

    return _build("incompatible", change)
