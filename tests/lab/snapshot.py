# SPDX-License-Identifier: GPL-2.0
"""A guest that is restored from a snapshot of its first boot, which takes a fraction of a boot."""

import shutil
import time
from pathlib import Path

from lab import cache, timing
from lab.guest import Guest
from lab.host import LabError

# QEMU's edu device has no migration state, so the guest keeps its PCI configuration for it.
FOR_EACH_EDU = """cd /sys/bus/pci/devices
for device in *; do
    [ $(cat $device/device) != 0x11e8 ] || {} || exit
done"""
SAVE_EDU = FOR_EACH_EDU.format("head -c 64 $device/config >/run/config.$device")
RESTORE_EDU = FOR_EACH_EDU.format("dd if=/run/config.$device of=$device/config bs=4")
# Each build has a large snapshot of its own. One that is unused for this long makes room.
KEPT_SECONDS = 600
UNLIMITED = 1 << 40


class RestoredGuest(Guest):
    """For the usual machine only: some devices cannot be saved, and disks are not.

    Such guests share their boot id, and the addresses that KASLR has chosen.
    """

    def __enter__(self) -> "RestoredGuest":
        folder = f"snapshots/{self.kernel.name}"
        name = f"{folder}/{self._digest()}"
        with cache.locked(cache.ROOT / folder):
            state = cache.directory(name, self._save) / "state"
            state.touch()
        with timing.timed(f"restore {self.kernel.name}"), self._starting(state):
            self.run(f"date -s @{time.time():.0f} && {RESTORE_EDU}")
            self.load_modules(*self._modules)
        return self

    def _digest(self) -> str:
        files, arguments = self._initramfs_files, self._machine.arguments()
        emulator = next(word for word in arguments if "/bin/qemu-system-" in word)
        lab = sorted(Path(__file__).parent.glob("*.py"))
        inputs = [*files.values(), self.kernel.image, *lab]
        return cache.digest(inputs, *files, *arguments, str(Path(emulator).stat().st_mtime))

    def _save(self, out: Path) -> None:
        for other in out.parent.glob("[!.]*/state"):
            if other.stat().st_mtime < time.time() - KEPT_SECONDS:
                shutil.rmtree(other.parent)
        self._boot_or_retry(modules=())
        with self._cleanup:
            self.run(SAVE_EDU)
            self.check_console()
            self.qmp("stop")
            self.qmp("migrate-set-parameters", **{"max-bandwidth": UNLIMITED})
            self.qmp("migrate", uri=f"file:{out}/state")
            self.wait_until(lambda: self._migration() in ("completed", "failed"))
            if self._migration() == "failed":
                raise LabError(f"QEMU cannot save the guest: {self.qmp('query-migrate')}")
            (out / "console").write_text(self.console())

    def _migration(self) -> str:
        return str(self.qmp("query-migrate").get("status"))
