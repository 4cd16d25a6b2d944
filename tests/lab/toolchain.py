# SPDX-License-Identifier: GPL-2.0
"""A newer release's compiler, unpacked privately, for kernels that were built with it."""

from pathlib import Path

from lab import tools
from lab.targets import HOST, Target

# Releases that are not listed use the host's compiler.
COMPILERS = {"trixie": "gcc-14"}
KBUILD_NEEDS = ("pahole", "libelf1t64", "libssl3t64", "zlib1g")


def _root(target: Target) -> Path:
    compiler = f"{COMPILERS[target.release]}-{target.arch.triplet.replace('_', '-')}"
    return tools.unpack(target.arch.name, target.release, [compiler, *KBUILD_NEEDS])


def adapt_kbuild(target: Target, kbuild: Path) -> None:
    """Make an unpacked linux-kbuild package run on this host."""
    if target.release in COMPILERS:
        tools.use_libraries_of(_root(target), kbuild)


def make_variables(target: Target) -> list[str]:
    """What kbuild needs on its command line to build for this target."""
    variables = [f"CROSS_COMPILE={target.arch.triplet}-"] if target.arch != HOST else []
    if not target.has_headers:
        variables.append("KBUILD_MODPOST_WARN=1")
    if target.release in COMPILERS:
        folder = _root(target) / "usr/bin"
        prefix = f"{folder}/{target.arch.triplet}-"
        variables += [f"CC={prefix}{COMPILERS[target.release]}", f"PAHOLE={folder}/pahole"]
        variables += [f"{tool.upper()}={prefix}{tool}" for tool in ("ld", "objcopy")]
    return variables
