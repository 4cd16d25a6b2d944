# SPDX-License-Identifier: GPL-2.0
"""The DaemonSet's pod, under runc in a guest, with just the manifest's mounts and capabilities."""

import json
import re
from contextlib import contextmanager

import pytest

from guest import container_image
from guest.kubelet import IMAGE, NODE_NAME, Pod, config_maps, documents, pod_of, stop_signal
from lab import REPOSITORY, userland
from scenarios.expectations import (
    alerts_among,
    assert_all,
    holder_pids,
    is_blocked,
    killed_pids,
    of_kind,
)
from scenarios.stage import (
    BYSTANDER_FREES,
    CPU_BUG,
    DRIVER,
    DRIVER_SOURCE,
    Paused,
    boot,
    driver_btf,
)

pytestmark = pytest.mark.kernels("amd64-6.12")

DAEMON = "dmguardd"
LOG = "/var/log/dmguard/alerts.jsonl"
POD_UID = "5f0e7c1a-93b2-4d6e-8a41-0c27d9e3b6f8"
CONTAINER_ID = "3c" * 32
POD_SLICE = f"kubepods-burstable-pod{POD_UID.replace('-', '_')}.slice"
CGROUP_BY_DRIVER = {
    "cgroupfs": f"/kubepods/burstable/pod{POD_UID}/{CONTAINER_ID}",
    "systemd": f"/kubepods.slice/kubepods-burstable.slice/{POD_SLICE}"
    f"/cri-containerd-{CONTAINER_ID}.scope",
}
# The programs of this build, with busybox for Debian's shell tools.
MAKE_IMAGE = f"""set -e; mkdir -p {IMAGE}/usr/local/bin {IMAGE}/bin
    cp -al /lib /lib64 {IMAGE}; ln /bin/dmguard* {IMAGE}/usr/local/bin
    for tool in sh grep id chown chmod sleep; do ln /bin/busybox {IMAGE}/bin/$tool; done"""
AFTER_THE_SERVICE = f"""set -e; umask 077; mkdir /var/log/dmguard /var/lib/dmguard-ship
    touch {LOG}; chown 0:999 {LOG}; chown 61234:61234 /var/lib/dmguard-ship"""


@pytest.fixture(scope="module")
def stage(kernel):
    files = userland.files(kernel, ["runc", REPOSITORY / "build/dmguard-ship"])
    with boot(kernel, files=files) as stage:
        stage.guest.run(MAKE_IMAGE)
        stage.guest.run(AFTER_THE_SERVICE)
        yield stage


def settings(**policy):
    """The manifest's ConfigMaps, with a sink on the pod's loopback."""
    maps = config_maps("dmguard.yaml")
    shipping = json.loads(maps["dmguard-ship"]["ship.json"])
    shipping["sinks"][0]["url"] = "tcp://127.0.0.1:6514"
    maps["dmguard-ship"]["ship.json"] = json.dumps(shipping)
    policy = json.loads(maps["dmguard-policy"]["policy.json"]) | policy
    maps["dmguard-policy"]["policy.json"] = json.dumps(policy)
    return maps


@contextmanager
def started(guest, spec, maps):
    with Pod(guest, spec, maps) as pod:
        pod.await_startup(DAEMON)
        yield pod


def detach(guest):
    with Pod(guest, pod_of("detach.yaml"), {}):
        assert guest.run("find /sys/fs/bpf -path '*dmguard*' -type f").stdout == ""


def status_of(guest):
    return json.loads(guest.run("dmguard status --json", check=False).stdout)


def records_of(guest):
    status_of(guest)
    return [json.loads(line) for line in guest.read(LOG).splitlines()]


def last_alert(guest):
    return [one for one in records_of(guest) if one["event"]["kind"] == "alert"][-1]


def inner_pids(guest, member):
    """Inner pid -> the node's, for the living processes in the PID namespace of that one."""
    listed = guest.run(
        f"""for status in $(grep -l '^NSpid:.*[0-9]\t[0-9]' /proc/[0-9]*/status); do
            [ "$(readlink ${{status%status}}ns/pid)" = $(readlink /proc/{member}/ns/pid) ] &&
                ! grep -q '^State:.Z' $status && grep ^NSpid: $status
        done; true"""
    )
    return {int(line.split()[-1]): int(line.split()[1]) for line in listed.stdout.splitlines()}


def assert_a_holder_of_the_node_dies_and_not_its_double(stage, pod, member):
    """The double has the holder's pid, but in the PID namespace of that member."""
    guest = stage.guest
    guest.run(f"kill -STOP {pod.pid(DAEMON)}")
    paused = stage.pause(BYSTANDER_FREES, "dangling")
    children = " ".join(map(str, paused.children()))
    guest.run(
        f"""nsenter -t {member} -p sh -ec 'for pid in {children}; do
            echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid; sleep 1d & done' >/dev/null 2>&1"""
    )
    guest.run(f"kill -CONT {pod.pid(DAEMON)}")
    alert = last_alert(guest)
    report = paused.finish()
    (holder,) = holder_pids(report)
    assert killed_pids(report) == alert["dmguard"]["holders"] == [holder]
    assert (alert["process"]["pid"], alert["dmguard"]["response"]) == (holder, "contained")
    assert alert["dmguard"]["freer"]["pid"] == report["freer_pid"]
    assert holder in inner_pids(guest, member)


def assert_a_holder_inside_dies_and_not_its_double(stage, member):
    guest, first, output = stage.guest, 20000 + 10 * stage.new_uid(), "/tmp/inside"
    next_pid = f"echo {first - 1} >/proc/sys/kernel/ns_last_pid"
    command = stage.command(BYSTANDER_FREES, "--pause", "mapped", "--await-kill")
    guest.run(
        f"""{next_pid}; for double in 1 2 3 4; do sleep 1d >/dev/null 2>&1 & done
        nsenter -t {member} -p sh -c '{next_pid}; {command} &' >{output} 2>&1
        until grep -qs '^State:.T' /proc/[0-9]*/status; do usleep 50000; done"""
    )
    on_the_node = inner_pids(guest, member)
    report = Paused(guest, on_the_node[first], output).finish()
    alert = last_alert(guest)
    (holder,) = holder_pids(report)
    assert killed_pids(report) == [holder]
    assert alert["dmguard"]["holders"] == [alert["process"]["pid"]] == [on_the_node[holder]]
    assert re.search(rb"\(sleep\) S", guest.read(f"/proc/{holder}/stat"))


def assert_an_alert_is_delivered(stage, pod):
    stage.play(CPU_BUG)
    alert_id = last_alert(stage.guest)["event"]["id"]
    stage.guest.run(
        f"""(sleep 1d | nsenter -t {pod.sandbox_pid} -n nc -l -p 6514) >/tmp/siem 2>&1 &
        until grep -q '"{alert_id}"' /tmp/siem; do usleep 100000; done"""
    )


class TestInItsOwnPidNamespace:
    """The harder case, and so the one that always runs."""

    @pytest.fixture(scope="class")
    def pod(self, stage):
        spec = pod_of("dmguard.yaml") | {"hostPID": False}
        with started(stage.guest, spec, settings(mode="contain")) as pod:
            yield pod

    def test_it_is_ready_and_says_what_it_cannot_see(self, pod):
        assert pod.passes(DAEMON, "readinessProbe")
        status = status_of(pod.guest)
        assert (status["pinned"], status["denies_devices"]) == (True, True)
        assert (status["pid"], status["coverage"]["lost"]) == (1, ["pid_namespace"])

    def test_contain_tells_the_nodes_pids_from_its_own(self, stage, pod):
        assert_a_holder_of_the_node_dies_and_not_its_double(stage, pod, pod.pid(DAEMON))
        assert_a_holder_inside_dies_and_not_its_double(stage, pod.pid(DAEMON))

    @pytest.mark.parametrize("driver", CGROUP_BY_DRIVER)
    def test_an_alert_names_the_pod_and_the_node(self, stage, pod, driver):
        folder = f"/sys/fs/cgroup{CGROUP_BY_DRIVER[driver]}"
        stage.guest.run(f"mkdir -p {folder}")
        report = stage.play(CPU_BUG, "--cgroup", folder)
        alert = last_alert(stage.guest)
        assert [alert["process"]["pid"]] == holder_pids(report)
        assert alert["dmguard"]["holder"]["cgroup"] == CGROUP_BY_DRIVER[driver]
        assert alert["dmguard"]["guilty"]["module"] == DRIVER
        assert alert["kubernetes"]["pod"]["uid"] == POD_UID
        assert (alert["container"]["id"], alert["host"]["name"]) == (CONTAINER_ID, NODE_NAME)

    def test_the_shipper_delivers_without_root(self, stage, pod):
        assert_an_alert_is_delivered(stage, pod)
        shipper = stage.guest.read(f"/proc/{pod.pid('ship')}/status").decode()
        assert re.search(r"^Uid:\t[1-9].*^CapBnd:\t0+$", shipper, re.MULTILINE | re.DOTALL)

    def test_detach_leaves_the_last_records_in_the_nodes_log(self, stage, pod):
        pod.stop()
        meanwhile = stage.play(CPU_BUG)
        detach(stage.guest)
        records = records_of(stage.guest)
        assert holder_pids(meanwhile) in [alert["holders"] for alert in alerts_among(records)]
        last = records[-1]
        assert (last["dmguard"]["kind"], last["host"]["name"]) == ("detach", NODE_NAME)


@pytest.mark.long
class TestAsShipped:
    @pytest.fixture(scope="class")
    def pod(self, stage):
        detach(stage.guest)
        with started(stage.guest, pod_of("dmguard.yaml"), settings(mode="contain")) as pod:
            yield pod

    def test_the_probes_pass_and_nothing_is_lost(self, pod):
        assert pod.passes(DAEMON, "livenessProbe")
        assert pod.passes(DAEMON, "readinessProbe")
        status = status_of(pod.guest)
        assert (status["resumed"], status["coverage"]["lost"]) == ("no", [])

    def test_contain_tells_the_nodes_pids_from_a_containers(self, stage, pod):
        workload = stage.guest.run(
            """unshare -p -f sleep 1d >/dev/null 2>&1 &
            until grep . /proc/$!/task/$!/children; do usleep 10000; done"""
        )
        member = int(workload.stdout)
        assert_a_holder_of_the_node_dies_and_not_its_double(stage, pod, member)
        assert_a_holder_inside_dies_and_not_its_double(stage, member)

    def test_a_new_pod_misses_nothing_and_detach_ends_it_all(self, stage, pod):
        assert pod.stop() == {DAEMON: 0, "ship": 0}
        with Pod(stage.guest, pod.spec, settings(mode="blok")) as broken:
            assert broken.wait(DAEMON) == 2
            assert 'did you mean "block"' in broken.logs(DAEMON)
        meanwhile = stage.play(CPU_BUG)
        assert killed_pids(meanwhile) == holder_pids(meanwhile) != []

        demanding = settings(mode="contain", require=["profile:nvidia"])
        with started(stage.guest, pod.spec, demanding) as successor:
            records = records_of(stage.guest)
            # It is alive, since a restart would not help, but not ready.
            assert successor.passes(DAEMON, "livenessProbe")
            assert not successor.passes(DAEMON, "readinessProbe")
        assert of_kind(records, "start")[-1]["resumed"] == "kept"
        holders = [alert["holders"] for alert in alerts_among(records)]
        assert holders.count(holder_pids(meanwhile)) == 1

        detach(stage.guest)
        assert killed_pids(stage.play(CPU_BUG)) == []


@pytest.mark.long
def test_with_the_patch_a_profiles_pool_is_blocked(stage):
    (patch,) = documents("block-mode.patch.yaml")
    spec, added = pod_of("dmguard.yaml"), patch["spec"]["template"]["spec"]
    spec["volumes"] += added["volumes"]
    daemon = spec["containers"][0]
    daemon["volumeMounts"] += added["containers"][0]["volumeMounts"]
    daemon["command"] += ["--profile", "/etc/dmguard/buggy.json", "--module-btf", f"{DRIVER}=/btf"]
    maps = settings(mode="block")
    maps["dmguard-policy"]["buggy.json"] = (DRIVER_SOURCE / "profile.json").read_text()
    stage.guest.put(f"{IMAGE}/btf", driver_btf(stage.guest.kernel))
    stage.guest.load_modules(stage.guest.kernel.build_gate())
    with started(stage.guest, spec, maps):
        reports = stage.play_each([CPU_BUG, "free-while-mapped.vmf_insert_pfn.pool"])
    detach(stage.guest)
    assert_all(reports, is_blocked)


@pytest.mark.long
def test_the_containerfiles_image_runs_the_pod(stage):
    files, configuration = container_image.build()
    assert configuration["StopSignal"] == stop_signal()
    unpack = f"rm -r {IMAGE} && mkdir {IMAGE} && tar -xC {IMAGE}"
    stage.guest.run(unpack, stdin=files.read_bytes(), timeout=600)
    with started(stage.guest, pod_of("dmguard.yaml"), settings()) as pod:
        assert_an_alert_is_delivered(stage, pod)
        assert pod.passes(DAEMON, "readinessProbe")
    detach(stage.guest)
