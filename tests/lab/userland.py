# SPDX-License-Identifier: GPL-2.0
"""The files of a guest's root file system."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from lab import libraries, programs
from lab.host import REPOSITORY, LabError
from lab.kernel import Kernel

LAB = Path(__file__).parent
AGENT_MODULES = ("virtio_pci", "virtio_console")


def _find(program: str | Path) -> Path:
    found = shutil.which(program)
    if found is None:
        raise LabError(f"{program} is missing; scripts/setup installs what the tests need")
    return Path(found)


def files(kernel: Kernel, extra_programs: Iterable[str | Path]) -> dict[str, Path]:
    """Map guest paths to host files."""
    tree = {"/init": LAB / "init.sh"}
    for index, module in enumerate(kernel.modules_in_load_order(AGENT_MODULES)):
        tree[f"/lib/modules/early/{index:02}-{module.name}"] = module
    for source in (LAB / "agent.c", *sorted((REPOSITORY / "tests/guest").glob("*.c"))):
        tree[f"/bin/{source.stem}"] = programs.build(source.stem, [source], kernel)

    product = [REPOSITORY / "build" / name for name in ("dmguardd", "dmguard")]
    wanted: list[str | Path] = ["busybox", *filter(Path.exists, product), *extra_programs]
    for program in map(_find, wanted):
        tree[f"/bin/{program.name}"] = program
        tree.update(libraries.needed_by(program, kernel.arch, Path("/")))
    return tree
