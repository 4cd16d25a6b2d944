# SPDX-License-Identifier: GPL-2.0
"""What the hooks on KVM add to a VM that does nothing but fault its memory in and give it back."""

from collections.abc import Iterator

from guest.virtual_machines import host_of_vms, load_kvm
from lab import Guest, Kernel
from lab.monitor import Monitor

SIZES = {"small": "4 KiB", "huge": "2 MiB"}


def _instructions(guest: Guest) -> list[int]:
    return [int(guest.run(f"tiny_vm balloon {size}").stdout) for size in SIZES]


def lines(kernel: Kernel) -> Iterator[str]:
    with host_of_vms(kernel, icount=True) as guest:
        load_kvm(guest)
        columns, base = {}, _instructions(guest)
        for mode in ("audit", "block"):
            with Monitor(guest, mode):
                columns[mode] = _instructions(guest)
        columns["drift"] = _instructions(guest)
    for row, size in enumerate(SIZES.values()):
        added = (f"{name} {counts[row] / base[row] - 1:+.1%}" for name, counts in columns.items())
        yield f"Pages of {size}: {base[row]:,} instructions per 4 KiB; {', '.join(added)}"
