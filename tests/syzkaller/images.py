# SPDX-License-Identifier: GPL-2.0
"""Disk images like Syzkaller's own two, without dmguard, and copies to which the kit adds it."""

import struct
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import REPOSITORY, Kernel, cache, host
from lab.archive import open_archive
from scenarios.stage import DRIVER_SOURCE
from system import image as debian

KIT = REPOSITORY / "syzkaller"
SECTOR_BYTES = 512
FIRST_SECTOR = 2048
ROOT_MIB = 1024  # sparse; syz-executor makes a swap file

SSHD_CONFIG = """PermitRootLogin yes
UsePAM no
StrictModes no
HostKey /etc/ssh/lab_key
AuthorizedKeysFile /etc/ssh/lab_key.pub
Subsystem sftp internal-sftp
"""
# Both inits run this just before sshd, so that a test can tell who came first.
BEFORE_SSHD = """#!/bin/sh
dmguard status --json >/run/status-before-sshd
busybox ip link set lo up
busybox ip link set eth0 up
busybox ip address add 10.0.2.15/24 dev eth0
mkdir -p /run/sshd
"""
BUSYBOX_FILES = {
    "etc/passwd": "root::0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n",
    "etc/group": "root:x:0:\n",
    "etc/inittab": """::sysinit:/bin/mount -t proc proc /proc
::sysinit:/bin/mount -t sysfs sysfs /sys
::sysinit:/bin/mount -t tmpfs -o mode=755 tmpfs /run
::sysinit:/bin/mount -t debugfs debugfs /sys/kernel/debug
::sysinit:/etc/init.d/rcS
""",
    "etc/init.d/rcS": "#!/bin/sh\n/etc/before-sshd\n/usr/sbin/sshd\n",
}
SSHD_DROP_IN = "[Service]\nExecStartPre=\nExecStartPre=/etc/before-sshd\nTimeoutStartSec=infinity\n"


@dataclass(frozen=True)
class Image:
    file: Path
    root_device: str
    root_offset: int = 0
    init: str = "/sbin/init"

    def put(self, files: Mapping[str, str | Path]) -> None:
        """A folder is made if the one above it exists."""
        with tempfile.TemporaryDirectory() as scratch:
            requests = []
            for number, (name, content) in enumerate(files.items()):
                source, path = Path(scratch, str(number)), Path("/", name)
                source.write_bytes(
                    content.encode() if isinstance(content, str) else content.read_bytes()
                )
                source.chmod(0o700)
                requests += [f"cd {path.parent.parent}", f"mkdir {path.parent.name}"] * (
                    not self._has(path.parent)
                )
                requests += [f"cd {path.parent}", f"rm {path.name}", f"write {source} {path.name}"]
            Path(scratch, "requests").write_text("\n".join(requests))
            self._debugfs("-w", "-f", f"{scratch}/requests")

    def _debugfs(self, *arguments: str) -> str:
        return host.run("/usr/sbin/debugfs", *arguments, f"{self.file}?offset={self.root_offset}")

    def _has(self, path: Path) -> bool:
        return "Inode:" in self._debugfs("-R", f"stat {path}")

    def read(self, path: str) -> str:
        return self._debugfs("-R", f"cat {path}")

    def check(self) -> None:
        host.run("/usr/sbin/e2fsck", "-fn", f"{self.file}?offset={self.root_offset}")


def ssh_key() -> Path:
    def generate(out: Path) -> None:
        host.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", out / "key")

    return cache.directory("ssh-key", generate) / "key"


def partitioned(tree: Path, file: Path) -> Image:
    """A disk with the tree in its first partition."""
    offset, sectors = FIRST_SECTOR * SECTOR_BYTES, (ROOT_MIB << 20) // SECTOR_BYTES
    entry = struct.pack("<4xB3xII", 0x83, FIRST_SECTOR, sectors)
    with file.open("wb") as disk:
        disk.write(bytes(446) + entry.ljust(64, b"\0") + b"\x55\xaa")
        disk.truncate(offset + (ROOT_MIB << 20))
    make = ("/usr/sbin/mke2fs", "-qF", "-t", "ext4", "-E", f"offset={offset}", "-d", tree)
    host.run("fakeroot", *make, file, f"{ROOT_MIB}M")
    return Image(file, "/dev/vda1", offset)


def _busybox_tree(out: Path) -> None:
    archive = open_archive("bookworm", "amd64")
    archive.unpack(archive.with_dependencies(["openssh-server", "busybox-static"]), out)
    for folder in ("dev", "proc", "sys", "run", "tmp", "root", "etc/init.d", "var/log"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    for applet in host.run(out / "bin/busybox", "--list-full").split():
        if applet != "bin/busybox":
            (out / applet).unlink(missing_ok=True)
            (out / applet).symlink_to("/bin/busybox")


def plain(init: str, kernel: Kernel, file: Path) -> Image:
    if init == "systemd":
        base = debian.with_packages(kernel, ["openssh-server", "busybox"])
        host.run("cp", "--sparse=always", base, file)
        image = Image(file, "/dev/vda", init="/lib/systemd/systemd")
        image.put({"etc/systemd/system/ssh.service.d/lab.conf": SSHD_DROP_IN})
    else:
        image = partitioned(cache.directory("images/busybox-sshd", _busybox_tree), file)
        image.put(BUSYBOX_FILES)
    key = ssh_key()
    image.put({"etc/ssh/sshd_config": SSHD_CONFIG, "etc/before-sshd": BEFORE_SSHD})
    image.put({"etc/ssh/lab_key": key, "etc/ssh/lab_key.pub": key.with_suffix(".pub")})
    return image


def with_dmguard(init: str, kernel: Kernel, file: Path, driver_parameters: Sequence[str]) -> Image:
    image = plain(init, kernel, file)
    profile, driver = DRIVER_SOURCE / "profile.json", kernel.build_module(DRIVER_SOURCE)
    add = KIT / "add-to-image"
    host.run(add, file, "--profile", profile, "--module", driver, *driver_parameters)
    return image
