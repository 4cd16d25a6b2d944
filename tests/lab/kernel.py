# SPDX-License-Identifier: GPL-2.0
"""One of Debian's kernels: its image, its modules and its headers."""

import functools
import lzma
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from lab import cache, host, toolchain
from lab.archive import Archive, Package, open_archive
from lab.host import REPOSITORY, LabError
from lab.targets import HOST, TARGETS

IMAGE_PARTS = r"linux-(image|binary|modules|base)-.*"
HEADER_PARTS = r"linux-(headers|base)-.*"


def _parts(archive: Archive, package: Package, pattern: str) -> list[Package]:
    """The package, and what it depends on among the packages that match."""
    found = [package]
    for name in package.depends:
        # A superseded image outlives its linux-base package, and boots without it.
        if re.fullmatch(pattern, name) and name in archive.names:
            found += _parts(archive, archive.newest(re.escape(name)), pattern)
    return found


def _module_name(path: str | Path) -> str:
    return Path(path).name.partition(".ko")[0].replace("-", "_")


def _dependencies(module: Path) -> list[str]:
    depends = re.search(rb"\0depends=([\w,-]+)\0", module.read_bytes())
    return depends[1].decode().split(",") if depends else []


class Kernel:
    """Fetched into the cache on first use, and kept at that version until it is deleted."""

    def __init__(self, name: str) -> None:
        if name not in TARGETS:
            raise LabError(f"no kernel is named {name}; there are {', '.join(TARGETS)}")
        self.name = name
        self.target = TARGETS[name]
        self.arch = self.target.arch

    def __repr__(self) -> str:
        return f"Kernel({self.name!r})"

    def _unpack(self, root: Path) -> None:
        archive = open_archive(self.target.release, self.arch.name)
        image = archive.newest(f"linux-image-{self.target.flavour}")
        archive.unpack(_parts(archive, image, IMAGE_PARTS), root)
        if self.target.has_headers:
            self._unpack_headers(archive, root)
        else:
            self._make_headers(image, root)

    def _make_headers(self, image: Package, root: Path) -> None:
        """The kernel's list of symbols stays unknown, and Debian does not version them."""
        (config,) = root.glob("boot/config-*")
        release = config.name.removeprefix("config-")
        tree = root / "usr/src" / f"linux-headers-{release}"
        tree.parent.mkdir(exist_ok=True)
        sources = open_archive(self.target.release, self.arch.name, "deb-src")
        sources.unpack_source("linux", image.version, tree)
        shutil.copy(config, tree / ".config")
        self._make("-C", tree, f"KERNELRELEASE={release}", "olddefconfig", "modules_prepare")

    def _unpack_headers(self, archive: Archive, root: Path) -> None:
        headers = archive.newest(f"linux-headers-{self.target.flavour}")
        parts = _parts(archive, headers, HEADER_PARTS)
        archive.unpack(parts, root)

        # kbuild's programs run on the host, whatever the kernel runs on.
        kbuild = next(name for part in parts for name in part.depends if "kbuild" in name)
        host_archive = open_archive(self.target.release, HOST.name)
        host_archive.unpack([host_archive.newest(re.escape(kbuild))], root)
        toolchain.adapt_kbuild(self.target, root / "usr/lib" / kbuild)

        # The flavour's Makefile names the headers by their installed path.
        for makefile in root.glob("usr/src/linux-headers-*/Makefile"):
            if not makefile.parent.name.endswith("-common"):
                unpacked = f"{cache.ROOT}/kernels/{self.name}/usr/src/"
                makefile.write_text(makefile.read_text().replace("/usr/src/", unpacked))

    @functools.cached_property
    def _root(self) -> Path:
        return cache.directory(f"kernels/{self.name}", self._unpack)

    @functools.cached_property
    def _module_root(self) -> Path:
        patterns = ("lib/modules/*/kernel", "usr/lib/modules/*/kernel")
        return next(path.parent for pattern in patterns for path in self._root.glob(pattern))

    @property
    def release(self) -> str:
        """What `uname -r` prints."""
        return self._module_root.name

    @property
    def image(self) -> Path:
        with_modules = self._module_root / "vmlinuz"
        return (
            with_modules if with_modules.exists() else self._root / f"boot/vmlinuz-{self.release}"
        )

    @property
    def headers(self) -> Path:
        """A KDIR. Another architecture or release also needs make_variables."""
        return self._root / "usr/src" / f"linux-headers-{self.release}"

    @property
    def make_variables(self) -> list[str]:
        return toolchain.make_variables(self.target)

    @functools.cached_property
    def _module_files(self) -> dict[str, Path]:
        return {_module_name(path): path for path in self._module_root.rglob("*.ko*")}

    def module_file(self, name: str) -> Path:
        """As Debian ships it, which may be compressed."""
        return self._module_files[_module_name(name)]

    def _plain_module(self, name: str) -> Path:
        """Decompress on the host, where it is quick."""
        packed = self._module_files[name]
        if packed.suffix == ".ko":
            return packed

        def decompress(out: Path) -> None:
            (out / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))

        return cache.directory(f"modules/{self.release}/{name}", decompress) / packed.stem

    def modules_in_load_order(self, modules: Iterable[str | Path]) -> list[Path]:
        """The files of these modules, each after those it needs. A string names one of Debian's."""
        built_in = set(
            map(_module_name, (self._module_root / "modules.builtin").read_text().split())
        )
        order: list[Path] = []

        def add(module: str | Path) -> None:
            if isinstance(module, str):
                name = _module_name(module)
                if name in built_in:
                    return
                if name not in self._module_files:
                    raise LabError(f"{self.release} has no module {module}")
                module = self._plain_module(name)
            if module not in order:
                for needed in _dependencies(module):
                    add(needed)
                order.append(module)

        for module in modules:
            add(module)
        return order

    def needed_by(self, built: Sequence[Path]) -> list[str]:
        """The kernel's own modules that these depend on."""
        names = {_module_name(name) for module in built for name in _dependencies(module)}
        return sorted(names - set(map(_module_name, built)))

    @property
    def pahole(self) -> str:
        """One that reads what this kernel's compiler writes."""
        return dict(one.split("=", 1) for one in self.make_variables).get("PAHOLE", "pahole")

    def make_modules(self, folder: Path, cflags: str, *variables: str) -> None:
        self._make("-C", self.headers, f"M={folder}", f"KCFLAGS={cflags}", *variables, "modules")

    def _make(self, *arguments: str | Path) -> None:
        jobs = f"-j{os.cpu_count()}"
        host.run("make", jobs, *self.make_variables, *arguments, env={"MAKEFLAGS": ""})

    def build_module(self, source_dir: str | Path, cflags: str = "") -> Path:
        """Build a directory with a Kbuild file for this kernel, and return its one module."""
        source = Path(source_dir).resolve()

        def build(out: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                shutil.copytree(source, scratch, dirs_exist_ok=True)
                self.make_modules(Path(scratch), cflags)
                built = list(Path(scratch).glob("*.ko"))
                if len(built) != 1:
                    raise LabError(f"{source} gave {len(built)} modules, not one")
                shutil.copy(built[0], out)

        entry = f"built/{self.release}/{source.name}-{cache.digest([source], cflags)}"
        return next(cache.directory(entry, build).glob("*.ko"))

    def build_gate(self, tree: Path = REPOSITORY) -> Path:
        """Build the gate module the way a user does."""

        def build(out: Path) -> None:
            self._make("-C", tree, "gate", f"KDIR={self.headers}", f"GATE_OUT={out}")

        sources = [tree / name for name in ("gate", "include", "Makefile")]
        entry = f"built/{self.release}/gate-{cache.digest(sources)}"
        return cache.directory(entry, build) / "dmguard_gate.ko"
