# SPDX-License-Identifier: GPL-2.0
"""A small kernel built from Debian's linux-source, in a configuration that Debian lacks."""

import shutil
from pathlib import Path

from lab import cache, host
from lab.archive import open_archive
from lab.host import LabError
from lab.kernel import Kernel
from lab.targets import AMD64, Target

SERIES = "6.12"


class BuiltKernel(Kernel):
    """tinyconfig plus the options of a file. Its BTF is a file beside it."""

    def __init__(self, options: Path) -> None:
        self._options = options
        self.name = f"{options.stem}-{cache.digest([options], SERIES)}"
        self.target = Target(self.name, AMD64, "bookworm", "")
        self.arch = AMD64

    @property
    def btf(self) -> Path:
        return self._root / "boot/btf"

    def _configure(self, tree: Path) -> None:
        wanted = [line for line in self._options.read_text().splitlines() if line[:7] == "CONFIG_"]
        self._make("-C", tree, "tinyconfig")
        with (tree / ".config").open("a") as config:
            config.writelines(f"{line}\n" for line in wanted)
        self._make("-C", tree, "olddefconfig")
        kept = (tree / ".config").read_text().splitlines()
        if dropped := {line for line in wanted if not line.endswith("=n")} - set(kept):
            raise LabError(f"the kernel's configuration drops {' '.join(sorted(dropped))}")

    def _unpack(self, root: Path) -> None:
        archive = open_archive(self.target.release, self.arch.name)
        archive.unpack([archive.newest(f"linux-source-{SERIES}")], root)
        tree = root / f"usr/src/linux-source-{SERIES}"
        host.run("tar", "-xf", f"{tree}.tar.xz", cwd=tree.parent)
        self._configure(tree)
        self._make("-C", tree, "bzImage", "modules")

        release = (tree / "include/config/kernel.release").read_text().strip()
        modules = root / "lib/modules" / release
        (modules / "kernel").mkdir(parents=True)
        (root / "boot").mkdir()
        shutil.copy(tree / "modules.builtin", modules)
        shutil.copy(tree / "arch/x86/boot/bzImage", root / f"boot/vmlinuz-{release}")
        host.run("pahole", f"--btf_encode_detached={root}/boot/btf", tree / "vmlinux")
        tree.rename(tree.with_name(f"linux-headers-{release}"))
