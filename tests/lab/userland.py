# SPDX-License-Identifier: GPL-2.0
"""The files of a guest's root file system."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from lab import elf, programs, sysroot
from lab.host import REPOSITORY, LabError
from lab.kernel import Kernel
from lab.targets import HOST, Architecture

LAB = Path(__file__).parent
AGENT_MODULES = ("virtio_pci", "virtio_console")


def product_folder(arch: Architecture) -> Path:
    """Where make puts dmguardd and dmguard."""
    return REPOSITORY / "build" / ("" if arch == HOST else arch.name)


def _find(program: str | Path, root: Path) -> Path:
    folders = (root / folder for folder in ("usr/bin", "usr/sbin", "bin", "sbin"))
    found = shutil.which(program, path=":".join(map(str, folders)))
    if found is None:
        raise LabError(f"{program} is missing; scripts/setup installs what the tests need")
    return Path(found)


def files(
    kernel: Kernel, extra_programs: Iterable[str | Path], early_modules: Iterable[str] = ()
) -> dict[str, Path]:
    """Map guest paths to host files."""
    tree = {"/init": LAB / "init.sh"}
    for index, module in enumerate(kernel.modules_in_load_order([*early_modules, *AGENT_MODULES])):
        tree[f"/lib/modules/early/{index:02}-{module.name}"] = module
    for source in (LAB / "agent.c", *sorted((REPOSITORY / "tests/workloads").glob("*.c"))):
        tree[f"/bin/{source.stem}"] = programs.build(source.stem, [source], kernel)

    root = sysroot.root(kernel.arch)
    product = [product_folder(kernel.arch) / name for name in ("dmguardd", "dmguard")]
    wanted: list[str | Path] = ["busybox", *filter(Path.exists, product), *extra_programs]
    for name in wanted:
        program = _find(name, root)
        tree[f"/bin/{program.name}"] = program
        tree.update(elf.libraries(program, kernel.arch, root))
    return tree
