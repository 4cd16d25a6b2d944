# SPDX-License-Identifier: GPL-2.0
"""Guests with unusual memory, as keyword arguments for Guest."""

from typing import Any

GIB_IN_MIB = 1024
FAR_DIMMS = (64 << 30, 1 << 40)
DIMM_MIB = 512
BAR_MIB = 64 * GIB_IN_MIB
BAR_FILE = "/sys/bus/pci/devices/0000:00:18.0/resource2"
# For an AMD CPU, QEMU would put all further memory above 1 TiB.
WIDE_CPU = "qemu64,vendor=GenuineIntel,+pdpe1gb,+rdrand,phys-bits=46"


def _dimms() -> list[str]:
    return [
        option
        for slot, address in enumerate(FAR_DIMMS)
        for option in (
            f"-object memory-backend-ram,id=far{slot},size={DIMM_MIB}M",
            f"pc-dimm,memdev=far{slot},addr={address}",
        )
    ]


# 2 GiB: half of it at 64 GiB and at 1 TiB. The rest of the room is for memory that comes later.
WITH_HOLES: dict[str, Any] = {
    "cpu": WIDE_CPU,
    "devices": _dimms(),
    "hotplug_mib": 4 * GIB_IN_MIB,
    "dimm_room_mib": 1100 * GIB_IN_MIB,
}

# The host backs only the pages that the guest touches.
LARGE: dict[str, Any] = {
    "cpu": WIDE_CPU,
    "memory_mib": 16 * GIB_IN_MIB,
    "devices": [
        f"-object memory-backend-ram,id=bar,size={BAR_MIB}M,reserve=off",
        "ivshmem-plain,memdev=bar,addr=18",
    ],
    "timeout": 900,
}
