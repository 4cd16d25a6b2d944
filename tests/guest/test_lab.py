# SPDX-License-Identifier: GPL-2.0
"""The lab's own promises, on which every other guest test relies."""

import pytest

from lab import Guest, Kernel, LabError
from lab.console import KernelSplat
from lab.guest import DEAD_TIMER, SLEEP_ON_EACH_CPU
from lab.targets import DEFAULT_TARGETS
from scenarios.stage import boot

APIC_TIMER_REGISTER = 0xFEE00320
MASKED = 1 << 16


@pytest.fixture(scope="module")
def guest():
    with Guest(Kernel(DEFAULT_TARGETS[-1])) as booted:
        yield booted


def test_streams_and_status_come_back_unchanged(guest):
    data = bytes(range(256)) * 1000
    result = guest.run("cat; echo problem >&2; exit 3", stdin=data, check=False)
    assert (result.status, result.stdout_bytes, result.stderr) == (3, data, "problem\n")


def test_a_failing_command_raises(guest):
    with pytest.raises(LabError, match="exited 1"):
        guest.run("false")


def test_the_guest_outlives_a_timeout(guest):
    with pytest.raises(LabError, match="took over"):
        guest.run("sleep 1000", timeout=0.1, check=False)
    assert guest.run("echo alive").stdout == "alive\n"


def test_a_background_process_outlives_its_command(guest):
    pid = guest.run("sleep 1000 & echo $!").stdout.strip()
    assert guest.run(f"kill {pid}", check=False).status == 0


def test_only_an_expected_splat_passes_and_only_once(guest):
    warn = "echo '<2>WARNING: staged' >/dev/kmsg"

    def splat(number):
        guest.run(warn)
        guest.wait_until(lambda: guest.console().count("WARNING: staged\n") == number)

    guest.expect_splat("WARNING: staged")
    splat(1)
    guest.check_console()
    splat(2)
    with pytest.raises(KernelSplat, match="staged"):
        guest.check_console()


def test_the_guest_is_the_machine_that_was_asked_for(guest):
    assert guest.run("uname -r").stdout.strip() == guest.kernel.release
    assert guest.run("ls /sys/class/iommu").stdout


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(f"taskset -c 1 devmem {APIC_TIMER_REGISTER} 32 {MASKED}", id="silent"),
        pytest.param(f"echo '<3>{DEAD_TIMER}' >/dev/kmsg", id="reported-during-the-sleep"),
    ],
)
def test_a_guest_with_a_dead_timer_is_booted_again(fault):
    boot_ids = []

    class DeadAtFirst(Guest):
        def run(self, command, **options):
            if command == SLEEP_ON_EACH_CPU:
                boot_ids.append(self.read("/proc/sys/kernel/random/boot_id"))
                if len(boot_ids) == 1:
                    super().run(fault)
            return super().run(command, **options)

    with (
        pytest.warns(UserWarning, match="without its timer"),
        DeadAtFirst(Kernel(DEFAULT_TARGETS[-1]), append="iomem=relaxed") as guest,
    ):
        assert guest.read("/proc/sys/kernel/random/boot_id") == boot_ids[1] != boot_ids[0]


@pytest.mark.once
def test_a_restored_guest_has_nothing_of_an_earlier_one_and_its_device_works(kernel):
    for _ in range(2):
        with boot(kernel) as stage:
            stage.guest.run("mkdir /tmp/once")
            assert stage.play("device-reads-freed-page.iommu_map.pages")["reads"] == "new-owner"
