# SPDX-License-Identifier: GPL-2.0
"""A Debian 12 root file system, made by mmdebstrap and kept in the cache."""

from collections.abc import Sequence
from pathlib import Path

from lab import Kernel, archive, cache, host

RELEASE = "bookworm"
SIZE = "3G"  # sparse
# The guest has no network, so it comes with what the packages depend on.
BASE = ("systemd", "udev", "kmod", "libbpf1", "libdw1", "libjson-c5", "libunistring2", "libcurl4")
# Under emulation depmod takes minutes over all of a kernel's modules.
UNPACKING = (
    *(f"path-exclude=*/modules/*/kernel/{part}/*" for part in ("drivers", "fs", "net", "sound")),
    "path-include=*/modules/*/kernel/drivers/nvme/*",
    "path-exclude=/usr/share/locale/*",
)

# fakeroot keeps the owners of the files for a user who is not root.
MAKE_DISK = """
    mkdir tree && tar -C tree -xpf root.tar &&
    PATH=$PATH:/usr/sbin mke2fs -q -t ext4 -d tree root.img $0 && rm -rf tree root.tar
"""


def with_packages(kernel: Kernel, further: Sequence[str]) -> Path:
    packages = [*BASE, *further]

    def fill(out: Path) -> None:
        host.run(
            *("mmdebstrap", "--variant=essential", f"--architectures={kernel.arch.name}"),
            f"--include={','.join(packages)}",
            *(f"--dpkgopt={option}" for option in UNPACKING),
            *(RELEASE, f"{out}/root.tar", *archive.sources(RELEASE, kernel.arch.name)),
            env={"INITRD": "No"},  # the lab brings the initramfs
        )
        host.run("fakeroot", "sh", "-c", MAKE_DISK, SIZE, cwd=out)

    name = f"images/{RELEASE}-{kernel.arch.name}-{cache.digest([], *packages, *UNPACKING)}"
    return cache.directory(name, fill) / "root.img"


def plain(kernel: Kernel) -> Path:
    """With no kernel modules, and no compiler."""
    return with_packages(kernel, [])


def with_dkms(kernel: Kernel) -> Path:
    """With the packages of this very kernel, which the archive must still have."""
    own = [f"linux-{part}-{kernel.release}" for part in ("image", "headers")]
    return with_packages(kernel, ["dkms", "openssl", *own])
