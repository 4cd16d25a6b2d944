# SPDX-License-Identifier: GPL-2.0
"""Makes a kernel seem to be another, by what it shows as its BTF."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lab import Guest

BTF = "/sys/kernel/btf/vmlinux"


@contextmanager
def renamed(guest: Guest, names: Mapping[str, str]) -> Iterator[None]:
    """Each old name gives way to a new one that is no longer."""
    btf = guest.read(BTF)
    for old, new in names.items():
        assert btf.count(f"\0{old}\0".encode()) == 1
        btf = btf.replace(f"\0{old}\0".encode(), f"\0{new:\0<{len(old)}}\0".encode())
    guest.put("/tmp/btf", btf)
    guest.run(f"mount --bind /tmp/btf {BTF}")
    try:
        yield
    finally:
        guest.run(f"umount {BTF}")


@contextmanager
def hidden(guest: Guest) -> Iterator[str]:
    """Yields the file that has the BTF meanwhile."""
    guest.run(f"cp {BTF} /tmp/vmlinux.btf && mount -t tmpfs none /sys/kernel/btf")
    try:
        yield "/tmp/vmlinux.btf"
    finally:
        guest.run("umount /sys/kernel/btf")
