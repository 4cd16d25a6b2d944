# SPDX-License-Identifier: GPL-2.0
"""The architectures and kernels that the lab can boot."""

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    name: str  # as Debian spells it
    triplet: str


AMD64 = Architecture("amd64", "x86_64-linux-gnu")
ARM64 = Architecture("arm64", "aarch64-linux-gnu")
ARCHITECTURES = {arch.name: arch for arch in (AMD64, ARM64)}
HOST = ARM64 if platform.machine() == "aarch64" else AMD64


@dataclass(frozen=True)
class Target:
    """A kernel: the newest linux-image-FLAVOUR and linux-headers-FLAVOUR of a release.

    The flavour is a regular expression. It names a meta-package where there
    is one, because versioned packages leave the archive.
    """

    name: str
    arch: Architecture
    release: str
    flavour: str
    has_headers: bool = True  # else they are made from the source package
    page_size: int = 4096
    has_trampolines: bool = True
    maps_vvar_raw: bool = True
    has_thp: bool = True  # PREEMPT_RT excludes transparent huge pages


TARGETS = {
    target.name: target
    for target in (
        Target("amd64-6.1", AMD64, "bookworm", r"amd64"),
        Target("amd64-6.12", AMD64, "bookworm", r"6\.12-amd64"),
        # The archive keeps only the images and the source of superseded backports.
        Target("amd64-6.18", AMD64, "trixie", r"6\.18\.[0-9]+\+deb13-amd64", has_headers=False),
        Target("amd64-7", AMD64, "trixie", r"amd64", maps_vvar_raw=False),
        Target("amd64-6.1-rt", AMD64, "bookworm", r"rt-amd64", has_thp=False),
        Target("amd64-7-rt", AMD64, "trixie", r"rt-amd64", maps_vvar_raw=False, has_thp=False),
        Target("arm64-6.1", ARM64, "bookworm", r"arm64", has_trampolines=False),
        Target("arm64-6.12", ARM64, "bookworm", r"6\.12-arm64"),
        Target("arm64-7", ARM64, "trixie", r"arm64", maps_vvar_raw=False),
        Target("arm64-7-16k", ARM64, "trixie", r"arm64-16k", page_size=16384, maps_vvar_raw=False),
    )
}

DEFAULT_TARGETS = ("amd64-6.1", "amd64-6.12")
# By default these run only the tests marked short.
SHORT_TARGETS = ("amd64-7", "arm64-6.1")
