# SPDX-License-Identifier: GPL-2.0
"""A newer release's compiler, unpacked privately, for kernels that were built with it."""

from pathlib import Path

from lab import cache, elf, host
from lab.archive import open_archive
from lab.targets import HOST, Target

# Releases that are not listed use the host's compiler.
COMPILERS = {"trixie": "gcc-14"}
KBUILD_NEEDS = ("pahole", "libelf1t64", "libssl3t64", "zlib1g")


def _entry(target: Target) -> str:
    return f"toolchains/{target.release}-{target.arch.name}"


def _use_private_libraries(folder: Path, toolchain: Path) -> None:
    """Make the programs under a folder run with the toolchain's C library, not the host's."""
    libraries = toolchain / "usr/lib" / HOST.triplet
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink() and (loader := elf.loader(file)):
            # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
            host.run("patchelf", "--force-rpath", "--set-rpath", libraries, file)
            host.run("patchelf", "--set-interpreter", libraries / loader.name, file)


def _root(target: Target) -> Path:
    def unpack(root: Path) -> None:
        compiler = f"{COMPILERS[target.release]}-{target.arch.triplet.replace('_', '-')}"
        archive = open_archive(target.release, HOST.name)
        archive.unpack(archive.with_dependencies([compiler, *KBUILD_NEEDS]), root)
        for folder in ("usr/bin", "usr/libexec"):
            _use_private_libraries(root / folder, cache.ROOT / _entry(target))

    return cache.directory(_entry(target), unpack)


def adapt_kbuild(target: Target, kbuild: Path) -> None:
    """Make an unpacked linux-kbuild package run on this host."""
    if target.release in COMPILERS:
        _use_private_libraries(kbuild, _root(target))


def make_variables(target: Target) -> list[str]:
    """What kbuild needs on its command line to build for this target."""
    variables = [f"CROSS_COMPILE={target.arch.triplet}-"] if target.arch != HOST else []
    if target.release in COMPILERS:
        tools = _root(target) / "usr/bin"
        prefix = f"{tools}/{target.arch.triplet}-"
        variables += [f"CC={prefix}{COMPILERS[target.release]}", f"PAHOLE={tools}/pahole"]
        variables += [f"{tool.upper()}={prefix}{tool}" for tool in ("ld", "objcopy")]
    return variables
