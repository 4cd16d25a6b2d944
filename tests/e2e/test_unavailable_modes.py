# SPDX-License-Identifier: GPL-2.0
"""A mode that this kernel cannot give is a clear error, never a silent weaker mode."""

import pytest

from expectations import assert_all, dangles
from stage import CPU_BUG, DRIVER, boot

LIVEPATCH = f"/sys/module/{DRIVER}/parameters/livepatch"


def refusal(stage, mode):
    """What the daemon says as it refuses to start."""
    ended = stage.guest.run(f"dmguardd --mode {mode} --alerts /tmp/alerts.json", check=False)
    assert ended.status != 0
    assert stage.guest.run("dmguard status", check=False).status != 0
    assert len(ended.stderr.splitlines()) == 1, ended.stderr
    assert_all([stage.play(CPU_BUG)], dangles)
    return ended.stderr


class TestBlock:
    @pytest.fixture(scope="class")
    def stage(self, kernel):
        with boot(kernel) as stage:
            yield stage

    def test_without_the_gate(self, stage):
        assert "dmguard_gate" in refusal(stage, "block")

    def test_with_a_livepatch_in_the_way(self, stage):
        stage.guest.put("/tmp/gate.ko", stage.guest.kernel.build_gate())
        stage.guest.run(f"echo __free_pages_ok >{LIVEPATCH}")
        # Either the module or the daemon may be the one to find out.
        loaded = stage.guest.run("insmod /tmp/gate.ko", check=False).status == 0
        said = refusal(stage, "block")
        assert "livepatch" in (said if loaded else stage.guest.run("dmesg").stdout)


def test_contain_without_the_bpf_lsm(kernel):
    with boot(kernel, append="lsm=yama") as stage:
        assert "lsm=" in refusal(stage, "contain")


def test_dmguard_off_keeps_everything_from_loading(kernel):
    with boot(kernel, append="dmguard_off") as stage:
        stage.guest.put("/tmp/gate.ko", kernel.build_gate())
        assert stage.guest.run("insmod /tmp/gate.ko", check=False).status != 0
        ended = stage.guest.run("dmguardd --alerts /tmp/alerts.json", check=False)
        assert "dmguard_off" in ended.stderr
        assert stage.guest.run("dmguard status", check=False).status != 0
