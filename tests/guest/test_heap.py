# SPDX-License-Identifier: GPL-2.0
"""`dmguard audit --heap` measures the running kernel, in guests that have no config file."""

import json
import re

import pytest

from lab import REPOSITORY, Guest, host
from lab.built_kernel import BUILT_NAME
from lab.monitor import Monitor

AUDIT = "dmguard audit --heap"
RUNS = 20
ADDRESS_OR_ORDER = r"[0-9a-f]{8}|(\d+\W+){8}"
ORDERS = "dmguard_orders"
ONE_KERNEL = pytest.mark.kernels("amd64-6.12")
WITHOUT_RANDOMIZATION = pytest.mark.kernels(BUILT_NAME)


@pytest.fixture(scope="module")
def guest(kernel):
    with Guest(kernel) as guest:
        yield guest


def audit(guest, verdict, status=0):
    done = guest.run(f"{AUDIT} --json", check=False)
    assert done.stdout, done.stderr
    heap = json.loads(done.stdout)["heap"]
    complaints = heap["findings"], done.stderr
    assert (heap["freelist_randomization"], done.status) == (verdict, status), complaints
    return heap


def assert_config_is_hidden(guest):
    guest.run("[ ! -e /proc/config.gz ] && [ ! -e /boot ] && ! find /lib -name '*config*' | grep .")


def orders(heap):
    return {cache["name"]: cache["order"] for cache in heap["orders"]["caches"]}


def settings(heap):
    return {name: setting["state"] for name, setting in heap["settings"].items()}


def observed(heap):
    return {cache["order"] for cache in heap["allocations"]["caches"]}


def load_orders(guest, tmp_path, *parameters):
    btf = tmp_path / "btf"
    btf.write_bytes(guest.read("/sys/kernel/btf/vmlinux"))
    layout = host.run("pahole", "-F", "btf", "-C", "kmem_cache", btf)
    offsets = re.findall(r"\b(random_seq|oo|size|list|name); +/\* +(\d+)", layout)
    guest.put(
        "/tmp/orders.ko", guest.kernel.build_module(REPOSITORY / "tests/workloads/heap/orders")
    )
    guest.run(" ".join(["insmod /tmp/orders.ko", *map("=".join, offsets), *parameters]))


def assert_is_debian(guest, heap):
    assert not re.search(ADDRESS_OR_ORDER, json.dumps(heap))
    slabinfo = [line.split() for line in guest.read("/proc/slabinfo").decode().splitlines()[2:]]
    caches = heap["orders"]["caches"]
    assert [(one["name"], one["objects_per_slab"]) for one in caches] == [
        (fields[0], int(fields[4])) for fields in reversed(slabinfo)
    ]
    early = {one["name"] for one in caches if one["early_boot"]}
    assert {"kmem_cache", "kmem_cache_node", "kmalloc-128"} <= early
    assert "dentry" not in early
    assert orders(heap)["kmalloc-128"] == "shuffled"

    assert heap["allocations"]["independent_samples"] >= 3
    assert heap["allocations"]["neighbour_rate"] < 0.3
    for reuse in heap["pages"].values():
        assert reuse["trials"] >= 128
        assert reuse["rate"] > 0.5
    wanted = {"freelist_hardening": "on", "init_on_alloc": "on", "init_on_free": "off"}
    assert settings(heap).items() >= (wanted | {"slab_merging": "on"}).items()
    assert settings(heap)["page_shuffling"] in ("off", "not_built")


@ONE_KERNEL
def test_it_is_effective_on_debian(guest):
    assert_config_is_hidden(guest)
    assert_is_debian(guest, audit(guest, "effective"))


@ONE_KERNEL
def test_the_table_shows_no_address_and_nothing_stays(guest):
    table = guest.run(AUDIT).stdout
    assert "Slab freelist randomization: effective" in table
    assert re.search(r"vm_area_struct +\d+ +\d+ +[\d.]+% +[\d.]+%", table)
    assert re.search(r"page_shuffling +off +boot with page_alloc.shuffle=1", table)
    assert not re.search(ADDRESS_OR_ORDER, table[table.index("Slab freelist") :])
    guest.run(
        """grep -qx 1 /proc/sys/net/core/bpf_jit_kallsyms || exit
        while grep -q bpf_prog_.*heap_ /proc/kallsyms; do usleep 100000; done
        ! pidof dmguard && [ $(cut -f1 /proc/sys/fs/file-nr) -lt 400 ]"""
    )


@ONE_KERNEL
def test_a_load_that_may_not_grow_is_inconclusive(guest):
    limit = "/proc/sys/fs/file-max"
    before = guest.read(limit).decode().strip()
    guest.run(f"echo 1 >{limit}")
    try:
        heap = audit(guest, "inconclusive", 2)
    finally:
        guest.run(f"echo {before} >{limit}")
    assert heap["allocations"]["rounds"] == heap["allocations"]["independent_samples"] == 0


@ONE_KERNEL
def test_hidden_symbols_leave_the_log_and_then_unknown(guest):
    guest.run("echo 2 >/proc/sys/kernel/kptr_restrict")
    try:
        from_log = audit(guest, "effective")["settings"]
        forged = "mem auto-init: stack:off, heap alloc:on, heap free:on"
        guest.run(
            f"""dmesg -n 1
            until dmesg | awk '/auto-init/ {{ exit 1 }}' && [ "$flooded" ]; do
                for i in $(seq 300); do printf '<7>%900s\\n' x >/dev/kmsg; done; flooded=1
            done
            echo '<6>{forged}' >/dev/kmsg; dmesg -n 7"""
        )
        without_log = settings(audit(guest, "effective"))
    finally:
        guest.run("echo 0 >/proc/sys/kernel/kptr_restrict")
    assert from_log["init_on_alloc"] == {"state": "on", "source": "kernel_log"}
    assert from_log["init_on_free"]["state"] == "off"
    assert without_log["init_on_alloc"] == without_log["init_on_free"] == "unknown"


@ONE_KERNEL
def test_defective_orders_are_findings(guest, tmp_path):
    load_orders(guest, tmp_path)
    try:
        heap = audit(guest, "inconclusive", 1)
    finally:
        guest.run(f"rmmod {ORDERS}")
    assert {one["cache"]: one["kind"] for one in heap["findings"]} == {
        "orders_copied": "repeated",
        "orders_sorted": "sequential",
        "orders_rotated": "sequential",
        "orders_doubled": "broken",
        "orders_outside": "broken",
        "orders_misaligned": "broken",
        "orders_missing": "missing",
    }
    harmless = [orders(heap)[f"orders_{name}"] for name in ("sound", "few", "single")]
    assert harmless == ["shuffled", "too_small", "single_object"]


@pytest.mark.long
@pytest.mark.everywhere
def test_sorted_orders_show_in_the_allocations(kernel, tmp_path):
    with Guest(kernel) as guest:
        load_orders(guest, tmp_path, "everywhere=1")
        heap = audit(guest, "absent", 1)
    assert observed(heap) == {"sequential"}
    assert heap["allocations"]["neighbour_rate"] > 0.8


@pytest.mark.long
def test_boot_parameters_show(kernel):
    append = "page_alloc.shuffle=1 slab_nomerge init_on_alloc=0 init_on_free=1 iommu.strict=1"
    with Guest(kernel, append=append) as guest:
        hardened = audit(guest, "effective")["settings"]
    for name, state in (
        ("page_shuffling", "on"),
        ("slab_merging", "off"),
        ("init_on_free", "on"),
        ("iommu", "strict"),
    ):
        assert (hardened[name]["state"], hardened[name].get("remedy")) == (state, None)
    assert hardened["init_on_alloc"]["state"] == "off"

    with Guest(kernel, append="iommu.passthrough=1 slub_debug=FZP") as guest:
        assert settings(audit(guest, "effective"))["iommu"] == "passthrough"


@pytest.mark.long
def test_it_works_beside_a_daemon_and_while_caches_come_and_go(kernel):
    with Guest(kernel, modules=["mbcache"]) as guest, Monitor(guest, "block") as monitor:
        (module,) = kernel.modules_in_load_order(["mbcache"])
        guest.put("/tmp/churn.ko", module)
        guest.run(
            """touch /tmp/churn; exec >/dev/null 2>&1
            while [ -e /tmp/churn ]; do
                rmmod mbcache && insmod /tmp/churn.ko && echo >>/tmp/turns
            done &"""
        )
        for _ in range(5):
            audit(guest, "effective")
        guest.run("rm /tmp/churn; [ -s /tmp/turns ]")
        assert monitor.alerts() == []


def print_figures(kernel, heaps):
    figures = {
        "neighbour rate": [heap["allocations"]["neighbour_rate"] for heap in heaps],
        "chance": [heap["allocations"]["chance"] for heap in heaps],
        "rounds": [heap["allocations"]["rounds"] for heap in heaps],
        "kernel pages": [heap["pages"]["kernel"]["rate"] for heap in heaps],
        "user pages": [heap["pages"]["user"]["rate"] for heap in heaps],
    }
    for name, values in figures.items():
        mean = sum(values) / len(values)
        print(f"{kernel.name} {name}: mean {mean:.3f}, {min(values)} to {max(values)}")


def audit_fresh_boots(kernel, verdict, status):
    """Orders are drawn at boot. The second audit of each meets the objects that the first freed."""
    heaps = []
    for _ in range(RUNS):
        with Guest(kernel) as guest:
            assert_config_is_hidden(guest)
            heaps += [audit(guest, verdict, status) for _ in range(2)]
    print_figures(kernel, heaps)
    return heaps


@pytest.mark.long
@pytest.mark.everywhere
def test_effective_in_every_run(kernel):
    with Guest(kernel) as guest:
        assert_config_is_hidden(guest)
        heaps = [audit(guest, "effective") for _ in range(RUNS)]
        assert_is_debian(guest, heaps[-1])
    print_figures(kernel, heaps)


@pytest.mark.long
def test_effective_in_every_boot(kernel):
    audit_fresh_boots(kernel, "effective", 0)


@pytest.mark.long
@WITHOUT_RANDOMIZATION
def test_absent_in_every_boot(kernel):
    for heap in audit_fresh_boots(kernel, "absent", 1):
        assert observed(heap) == {"sequential"}
        assert [one["kind"] for one in heap["findings"]] == ["absent"]
        assert settings(heap)["page_table_check"] == settings(heap)["init_on_alloc"] == "off"
        assert settings(heap)["freelist_hardening"] == "not_built"


@pytest.mark.long
@WITHOUT_RANDOMIZATION
def test_the_page_table_check_shows(kernel):
    with Guest(kernel, append="page_table_check=on") as guest:
        assert settings(audit(guest, "absent", 1))["page_table_check"] == "on"
