# SPDX-License-Identifier: GPL-2.0
"""A Debian guest with systemd, and what an administrator does on it."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab import REPOSITORY, Guest, Kernel, programs
from lab.guest import BOOT_SECONDS
from lab.monitor import Json
from lab.qemu import BEHIND_IOMMU
from lab.userland import AGENT_MODULES
from scenarios.stage import DRIVER_SOURCE

HERE = Path(__file__).parent
DISK_MODULES = ("virtio_blk", "crc32c_generic", "ext4")
SYSTEMD_SETTINGS = ("show_status=0", "mask=getty.target", "default_timeout_start_sec=300")
LOG = "/var/log/dmguard/alerts.jsonl"
POLICY = "/etc/dmguard/policy.json"
INSTALL_SECONDS = 1800  # DKMS compiles under emulation


def _initramfs(kernel: Kernel) -> dict[str, Path]:
    loaded = kernel.modules_in_load_order(AGENT_MODULES)
    files = {"/init": HERE / "init.sh", "/agent.service": HERE / "agent.service"}
    for index, module in enumerate(kernel.modules_in_load_order(DISK_MODULES), len(loaded)):
        if module not in loaded:
            files[f"/lib/modules/early/{index:02}-{module.name}"] = module
    return files


class Debian(Guest):
    """Its disk starts afresh from the image, behind the IOMMU. The buggy driver is loaded."""

    def __init__(
        self,
        kernel: Kernel,
        image: Path,
        devices: Sequence[str] = (),
        qemu_args: Sequence[str] = (),
        **machine: Any,
    ) -> None:
        self._driver = kernel.build_module(DRIVER_SOURCE)
        scenario = programs.build("scenario", (REPOSITORY / "tests/scenarios").glob("*.c"), kernel)
        super().__init__(
            kernel,
            append=" ".join(f"systemd.{setting}" for setting in SYSTEMD_SETTINGS),
            devices=[f"virtio-blk-pci,drive=root,{BEHIND_IOMMU}", *devices],
            qemu_args=[
                "-drive",
                f"if=none,id=root,format=raw,snapshot=on,file={image}",
                *qemu_args,
            ],
            files=_initramfs(kernel),
            programs=[scenario],
            modules=[self._driver],
            timeout=300,
            **machine,
        )

    def shut_down(self) -> None:
        self.qmp("set-action", reboot="shutdown", shutdown="pause")
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot")
        self.wait_until(lambda: self.qmp("query-status")["status"] == "shutdown")
        self.qmp("set-action", reboot="reset", shutdown="poweroff")

    def start_up(self) -> None:
        self.qmp("system_reset")
        self.wait_until(lambda: self.qmp("query-status")["status"] != "shutdown")
        self.qmp("cont")
        self._channel.receive(2 * BOOT_SECONDS)
        self.load_modules(self._driver)

    def reboot(self) -> None:
        self.shut_down()
        self.start_up()

    def install(self, *packages: Path) -> str:
        for package in packages:
            self.put(f"/root/{package.name}", package)
        names = " ".join(f"/root/{package.name}" for package in packages)
        return self.run(f"dpkg --install {names} 2>&1", timeout=INSTALL_SECONDS).stdout

    def unit(self, setting: str, name: str = "dmguardd") -> str:
        return self.run(f"systemctl show --value --property {setting} {name}").stdout.strip()

    def override(self, name: str, *settings: str) -> None:
        """Replace the unit's drop-in. It lasts until the next boot."""
        text = "\n".join(["[Service]", *settings, ""])
        self.put(f"/run/systemd/system/{name}.service.d/test.conf", text)
        self.run("systemctl daemon-reload")

    def await_shell(self, condition: str) -> None:
        self.run(f"until {condition}; do sleep 0.5; done")

    def await_new_daemon(self, old_pid: str) -> None:
        self.await_shell(f"[ ! -e /proc/{old_pid} ] && systemctl --quiet is-active dmguardd")

    def set_policy(self, policy: Json | str) -> None:
        self.put(POLICY, policy if isinstance(policy, str) else json.dumps(policy))

    def status(self) -> Json:
        """Asking also makes the daemon write out every pending record."""
        status: Json = json.loads(self.run("dmguard status --json").stdout)
        return status

    def records(self) -> list[Json]:
        return [json.loads(line) for line in self.read(LOG).splitlines()]

    def journal(self, *matches: str) -> list[Json]:
        command = shlex.join(["journalctl", "--boot", "--all", "--output=json", *matches])
        printed = self.run(f"journalctl --sync && {command}").stdout
        return [json.loads(line) for line in printed.splitlines()]

    def attached(self) -> list[str]:
        """What the kernel holds of the monitor. Of BPF, systemd itself uses only filters."""
        found = self.run(
            """find /sys/fs/bpf -mindepth 1 -path '*dmguard*'
            grep -E '(bpf_trampoline_|bpf_prog_[0-9a-f]+_).*\\[bpf\\]' /proc/kallsyms |
                grep -vE '_(sd_|restrict_filesystems)' || true"""
        )
        return found.stdout.splitlines()

    def await_detached(self) -> None:
        """The kernel frees a program a moment after its last user has gone."""
        self.wait_until(lambda: not self.attached())

    def leftovers(self) -> list[str]:
        """Files and units of the packages, apart from what the tests brought."""
        found = self.run(
            """find / /run -xdev -path /root -prune -o -name '*dmguard*' ! -name '*buggy*' -print
            systemctl list-units --all --no-legend 'dmguard*'"""
        )
        return found.stdout.splitlines()
