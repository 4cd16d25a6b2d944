# SPDX-License-Identifier: GPL-2.0
"""The walk of `dmguard audit`, on machines that need a guest of their own."""

import pytest

from guest.auditing import audit, holding
from scenarios.stage import boot

pytestmark = pytest.mark.long

AUDITS = 10
STRESSORS = ("mmap", "mremap", "fork", "vm-splice", "io-uring", "userfaultfd")


def vmstat(guest):
    lines = guest.read("/proc/vmstat").decode().splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}


@pytest.mark.everywhere
def test_a_busy_healthy_machine_is_silent(kernel):
    with boot(
        kernel,
        append="preempt=full",
        devices=["-blockdev file,node-name=swap,filename=swap.img", "nvme,drive=swap,serial=swap"],
        disks={"swap.img": 128},
        modules=["vgem", "nvme"],
        programs=["stress-ng"],
        timeout=600,
    ) as stage:
        guest = stage.guest
        guest.run(
            """set -e
            until [ -e /dev/nvme0n1 ]; do usleep 20000; done
            mkswap /dev/nvme0n1 && swapon /dev/nvme0n1
            cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control
            mkdir tight; echo 8M >tight/memory.high"""
        )
        sizes = "--mmap-bytes 8M --mremap-bytes 8M"
        controls = [one for one in stage.bugs() if "remap_pfn" in one or "vmf_insert" in one]
        guest.put("/tmp/controls", "\n".join(stage.command(name, "--control") for name in controls))
        loads = {
            "drm": "drm_buffers /dev/dri/card0 2",
            "controls": "sh -e /tmp/controls",
            "churn": "mm_churn thp && mm_churn compaction && mm_churn time-namespaces",
            "hugetlb": "mm_churn hugetlb",
            "swap": "sh -c 'echo $$ >/sys/fs/cgroup/tight/cgroup.procs && exec mm_churn swap'",
            "stress": f"stress-ng {' '.join(f'--{one} 1' for one in STRESSORS)} {sizes} -t 20",
        }
        guest.run("touch /tmp/busy")
        before = vmstat(guest)
        for name, load in loads.items():
            guest.run(
                f"""cd /tmp; renice 10 $$; exec >{name}.out 2>&1
                (while [ -e busy ] && {load}; do echo >>{name}.rounds; done; touch {name}.end) &"""
            )
        reports = [audit(guest, status=0) for _ in range(AUDITS)]
        after = vmstat(guest)
        guest.run("cd /tmp; ! tail $(ls *.end | sed s/end/out/) </dev/null | grep . && rm busy")
        for name in loads:
            guest.run(f"cd /tmp; until [ -e {name}.end ]; do sleep 1; done; [ -s {name}.rounds ]")
    print([report["examined"] for report in reports])
    assert after["pgfree"] - before["pgfree"] > 100_000
    assert after["pswpout"] > before["pswpout"]
    assert len({report["examined"]["raw_pages"] for report in reports}) > 1


@pytest.mark.kernels("amd64-6.1", "amd64-6.12")
def test_five_levels_of_tables(kernel):
    with boot(kernel, five_level_paging=True) as stage:
        audit(stage.guest, status=0)
        with holding(stage.guest, "remap pages 60 unmovable page-table"):
            report = audit(stage.guest, status=1)
    assert sum(one["pages"] for one in report["findings"]) > 50


def test_an_ordinary_mapping_after_one_put_too_many(kernel):
    with boot(kernel) as stage:
        stage.guest.expect_splat(r"Bad page|Bad rss")
        # The holder stays, since its end would put the pages once more.
        stage.guest.run("dangle page pages 2")
        report = audit(stage.guest, status=1)
    assert {(one["mapping"], one["page_state"]) for one in report["findings"]} == {
        ("ordinary", "free")
    }
