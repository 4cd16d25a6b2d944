# SPDX-License-Identifier: GPL-2.0
"""add-to-image, and the machines that boot from what it makes."""

import json
import subprocess

import pytest

from lab import REPOSITORY, host
from lab.fuzzing_kernels import FUZZING
from syzkaller import images
from syzkaller.machine import boot
from syzkaller.reports import reports_in

INITTAB = "::sysinit:/bin/mount -a\n::sysinit:/etc/init.d/rcS\n::respawn:/sbin/getty\n"
BUSYBOX = {"bin/busybox": "", "etc/inittab": INITTAB}
SYSTEMD = {"lib/systemd/systemd": "", "etc/inittab": INITTAB}


@pytest.fixture
def image_of(tmp_path):
    def image_of(files):
        for name, text in files.items():
            (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "tree" / name).write_text(text)
        return images.partitioned(tmp_path / "tree", tmp_path / "disk.img")

    return image_of


def add(file, *options):
    """The programs of the ordinary build will do for an image that is not booted."""
    command = [images.KIT / "add-to-image", file, "--programs", REPOSITORY / "build", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_busybox_starts_it_once_and_before_the_services(image_of):
    image = image_of(BUSYBOX)
    assert [add(image.file).returncode for _ in range(2)] == [0, 0]
    assert image.read("/etc/inittab").splitlines() == [
        "::sysinit:/bin/mount -a",
        "::sysinit:/usr/sbin/dmguard-fuzz start",
        "::respawn:/usr/sbin/dmguard-fuzz watch",
        *INITTAB.splitlines()[1:],
    ]
    assert image.read("/etc/dmguard/fuzzing.json") == (images.KIT / "policy.json").read_text()
    image.check()


def test_systemd_gets_units_and_its_inittab_is_left_alone(image_of):
    image = image_of(SYSTEMD)
    assert add(image.file).stdout.startswith("systemd now starts dmguard")
    assert "Before=sysinit.target" in image.read("/etc/systemd/system/dmguard-fuzz.service")
    assert image.read("/etc/inittab") == INITTAB
    image.check()


def test_an_image_that_cannot_be_served_is_refused(image_of, tmp_path):
    (tmp_path / "packed").write_bytes(b"QFI\xfb" + bytes(4096))
    for file, reason in {
        image_of({"sbin/init": ""}).file: "no ext file system with systemd",
        tmp_path / "packed": "qemu-img convert",
        tmp_path / "absent": "No such file",
    }.items():
        ended = add(file)
        assert (ended.returncode, reason in ended.stderr) == (1, True), ended.stderr


def test_the_policy_is_valid():
    host.run(REPOSITORY / "build/dmguard", "policy", "check", images.KIT / "policy.json")


@pytest.mark.long
@pytest.mark.parametrize("init", ["busybox", "systemd"])
def test_it_is_live_before_sshd_and_its_death_is_a_crash(init, tmp_path):
    image = images.with_dmguard(init, FUZZING, tmp_path / "image", ["fuzzed=1"])
    with boot(FUZZING, image, tmp_path) as machine:
        assert machine.await_ssh(), machine.console()
        status = json.loads(machine.run("cat /run/status-before-sshd"))
        assert status["live"]
        assert {one["name"]: one["state"] for one in status["profiles"]}["buggy"] == "live"
        assert reports_in(machine.console()) == []

        machine.run(f"kill -KILL {status['pid']} $(cat /run/dmguard-fuzz.pid)")
        machine.await_console("] BUG: dmguard: monitor died")


@pytest.mark.long
def test_a_machine_whose_monitor_does_not_start_is_never_fuzzed(tmp_path):
    image = images.with_dmguard("busybox", FUZZING, tmp_path / "image", [])
    image.put({"etc/dmguard/fuzzing.json": '{"mode": "none"}'})
    with boot(FUZZING, image, tmp_path) as machine:
        assert not machine.await_ssh()
        titles = [report.title for report in reports_in(machine.console())]
    assert titles == ["BUG: dmguard: monitor did not start"]
