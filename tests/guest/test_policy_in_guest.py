# SPDX-License-Identifier: GPL-2.0
"""What a policy does to a running monitor: modes, exceptions, requirements and reloads."""

import json
from functools import partial

import pytest

from lab import REPOSITORY
from lab.monitor import Monitor
from scenarios.expectations import (
    alerts_about,
    alerts_among,
    assert_all,
    assert_no_other_alert,
    dangles,
    differs,
    holder_pids,
    is_blocked,
    killed_pids,
    of_kind,
)
from scenarios.stage import BYSTANDER_FREES, CPU_BUG, DRIVER, IOMMU_BUG, PROFILE, boot

pytestmark = pytest.mark.kernels("amd64-6.12", "amd64-7", "arm64-6.1")

POLICY = "/etc/dmguard/policy.json"
CGROUPS = "/sys/fs/cgroup"
GPU_BUG = "free-while-mapped.gpu_insert.pool"
STALE_MAP = "map-free-page.remap_pfn_range.pages"
SOFTIRQ_FREES = "softirq-frees.remap_pfn_range.pages"
EACH_PATH = [CPU_BUG, IOMMU_BUG, GPU_BUG, STALE_MAP, BYSTANDER_FREES]

# A hit is a call in the kernel. The first and last page of a buffer stay unmapped.
ONE_PAGE = ("--pages", 3)

EXCEPTED = "excepted"
RESPONSES = {"audit": "reported", "contain": "contained", "block": "blocked"}
ROOMY = {"limits": {"kills_per_minute": 10000, "quarantine_pages": 65536}}

EXPOSED_PROFILE = "/etc/dmguard/profiles/ttm.json"
SAFE_PROFILE = "/etc/dmguard/profiles/kgsl.json"
# A daemon that reads this says so, and ends before it attaches anything.
WAS_READ = 'unknown key "read"'
FILES = """
    cd $(mktemp -d) && mkdir -p a/b && echo '{"read": 1}' >a/b/policy.json
    ln -s b/policy.json a/link && ln -s $PWD/a/link outer
"""
AS_THE_KUBELET = """
    mkdir -p volume/..2026_01_02 mounted && cp a/b/policy.json volume/..2026_01_02
    ln -s ..2026_01_02 volume/..data && ln -s ..data/policy.json volume/policy.json
    chmod 2777 volume && mount --bind volume mounted
"""
READ_ONLY = "mount -o remount,bind,ro mounted"


def has_outcome(report, alerts, outcome):
    responses = [alert["response"] for alert in alerts_about(report, alerts)]
    yield from differs("responses", responses, [] if outcome == EXCEPTED else [RESPONSES[outcome]])
    if outcome == "contain":
        yield from differs("the list of killed processes", killed_pids(report), holder_pids(report))
    else:
        yield from (is_blocked if outcome == "block" else dangles)(report)


def because(**conditions):
    return conditions | {"reason": "A test."}


class Administrator:
    """Edits and reloads the policy of one daemon, and sees what becomes of bugs."""

    def __init__(self, stage, monitor):
        self.stage, self.guest, self.monitor = stage, stage.guest, monitor

    def try_to_load(self, text, permissions=0o644):
        self.guest.put(POLICY, text, permissions)
        return self.guest.run("dmguard reload", check=False)

    def load(self, **policy):
        reloaded = self.try_to_load(json.dumps(ROOMY | policy))
        assert reloaded.status == 0, reloaded.stderr

    def status(self):
        """Whether the monitor is live or not."""
        return json.loads(self.guest.run("dmguard status --json", check=False).stdout)

    def hits(self):
        return [exception["hits"] for exception in self.status()["exceptions"]]

    def expect(self, outcome, names, *options, uid=None, folder=""):
        patience = ["--await-kill"] if outcome == "contain" else []
        reports = self.stage.run_commands(
            self.stage.command(name, *options, *patience, uid=uid, folder=folder) for name in names
        )
        alerts = alerts_among(self.monitor.records())
        assert_all(reports, lambda one: has_outcome(one, alerts, outcome))
        assert_no_other_alert([] if outcome == EXCEPTED else reports, alerts)


@pytest.fixture(scope="module")
def stage(kernel):
    with boot(kernel, modules=[kernel.build_gate()]) as stage:
        yield stage


@pytest.fixture(scope="module")
def daemon(stage):
    stage.guest.put(EXPOSED_PROFILE, REPOSITORY / "profiles/ttm.json", 0o666)
    stage.guest.put(SAFE_PROFILE, REPOSITORY / "profiles/kgsl.json", 0o644)
    stage.guest.put(POLICY, json.dumps({"mode": "block", "exceptions": [because(user=1)]}))
    with Monitor(stage.guest, None, args=["--policy", POLICY, *stage.profile_arguments()]) as one:
        yield one


@pytest.fixture
def admin(stage, daemon):
    daemon.records()
    return Administrator(stage, daemon)


# Block by default. Contain needs a daemon of its own, which is slow to start.
ENFORCING = pytest.mark.parametrize(
    "mode", ["block", pytest.param("contain", marks=pytest.mark.long)], scope="class"
)


class TestModes:
    def test_by_domain_and_kind_the_first_match_counts(self, admin):
        admin.load(
            mode="audit",
            modes=[
                {"domain": "cpu", "kind": "map-after-free", "mode": "audit"},
                {"domain": "cpu", "mode": "block"},
                {"kind": "map-after-free", "mode": "block"},
                {"domain": "iommu", "mode": "contain"},
            ],
        )
        admin.expect("audit", [STALE_MAP, GPU_BUG])
        admin.expect("block", [CPU_BUG, "map-free-page.iommu_map.pages"])
        admin.expect("contain", [IOMMU_BUG, "bystander-frees.iommu_map.pages"])
        status = admin.status()
        assert (status["mode"], status["strongest_mode"]) == ("audit", "block")

    def test_a_driver_is_a_module(self, admin):
        others = [{"driver": name, "mode": "audit"} for name in ("kernel", "dmguard_bug", "ttm")]
        admin.load(mode="block", modes=[*others, {"driver": "dmguard-buggy", "mode": "contain"}])
        admin.expect("contain", EACH_PATH)

    def test_a_driver_is_a_profile(self, admin):
        admin.load(mode="block", modes=[{"driver": PROFILE, "mode": "audit"}])
        admin.expect("audit", [GPU_BUG, "free-while-mapped.vmf_insert_pfn.pool"])
        admin.expect("block", [CPU_BUG])


@ENFORCING
class TestExceptions:
    def test_by_module(self, admin, mode):
        alike = [DRIVER[:-1], f"{DRIVER}2", "kernel", "dmguard_gate", "bpf"]
        admin.load(mode=mode, exceptions=[because(module=name) for name in alike])
        admin.expect(mode, EACH_PATH)
        assert admin.hits() == [0] * len(alike)

        before = admin.status()["counters"]["excepted"]
        admin.load(mode=mode, exceptions=[because(module="dmguard-buggy")])
        admin.expect(EXCEPTED, EACH_PATH)
        assert admin.hits() == [admin.status()["counters"]["excepted"] - before]
        assert admin.hits()[0] >= len(EACH_PATH)

    def test_by_function(self, admin, mode):
        exceptions = [
            because(function="buggy_free_in"),
            because(function="buggy_free_in_ioctl_too"),
            because(function="buggy_free_in_ioctl", module="kernel"),
            because(function="buggy_free_in_ioctl", module=f"{DRIVER}2"),
            because(function="buggy_free_in_softirq", module=DRIVER),
            because(function="buggy_free_in_worker.isra.0"),
        ]
        admin.load(mode=mode, exceptions=exceptions)
        admin.expect(mode, [CPU_BUG])
        admin.expect(EXCEPTED, [SOFTIRQ_FREES, "worker-frees.dma_map_sg.pages"], *ONE_PAGE)
        assert admin.hits() == [0, 0, 0, 0, 1, 1]

    def test_by_executable(self, admin, mode):
        admin.guest.run("mkdir -p /acme /copy && cp /bin/scenario /acme && cp /acme/* /copy")
        admin.load(mode=mode, exceptions=[because(executable="/acme/scenario")])
        admin.expect(EXCEPTED, EACH_PATH, "--name", "another", folder="/acme/")
        hits = admin.hits()
        admin.expect(mode, [CPU_BUG], folder="/copy/")
        admin.expect(mode, [CPU_BUG], "--name", "/acme/scenario")
        in_its_place = "unshare -m sh -c 'mount --bind /copy /acme && exec $0 $@' /acme/"
        admin.expect(mode, [CPU_BUG], folder=in_its_place)
        assert admin.hits() == hits >= [len(EACH_PATH)]

    def test_by_user(self, admin, mode):
        admin.guest.run("echo acme:x:500:500::/:/bin/sh >>/etc/passwd")
        exceptions = [because(user=name) for name in ("acme", 501, "root", "absent")]
        admin.load(mode=mode, exceptions=exceptions)
        admin.expect(EXCEPTED, [CPU_BUG, "worker-frees.dma_map_sg.pages"], *ONE_PAGE, uid=500)
        admin.expect(EXCEPTED, [STALE_MAP], *ONE_PAGE, uid=501)
        # The worker that frees is root's, and the name is the user's.
        admin.expect(mode, ["worker-frees.vmf_insert_pfn.vmalloc"], "--name", "acme", uid=5000)
        assert admin.hits() == [2, 1, 0, 0]
        assert [one["active"] for one in admin.status()["exceptions"]] == [True, True, True, False]

    def test_a_device_mapping_does_not_get_it_by_a_change_of_user(self, admin, mode):
        admin.load(mode=mode, exceptions=[because(user=550)])
        admin.expect(EXCEPTED, [IOMMU_BUG, GPU_BUG], uid=550)
        admin.expect(mode, [IOMMU_BUG, GPU_BUG], "--later-uid", 550, uid=0)
        admin.expect(EXCEPTED, [CPU_BUG], "--later-uid", 550, uid=0)

    def test_by_cgroup(self, admin, mode):
        covered = ["/acme.slice/a.service", "/acme.slice/a.service/inner"]
        alike = ["/acme.slice", "/acme.slice/a.service2", "/user.slice/acme.slice/a.service"]
        admin.guest.run(f"mkdir -p {' '.join(CGROUPS + path for path in covered + alike)}")
        admin.load(mode=mode, exceptions=[because(cgroup=covered[0])])
        for path in covered:
            admin.expect(EXCEPTED, [IOMMU_BUG], "--cgroup", CGROUPS + path, *ONE_PAGE)
        for path in alike:
            admin.expect(mode, [IOMMU_BUG], "--cgroup", CGROUPS + path)
        assert admin.hits() == [len(covered)]

    def test_the_programs_need_under_half_of_the_verifiers_limit(self, admin, mode):
        admin.load(mode=mode, exceptions=[because(user=1)])
        assert max(admin.status()["verified_instructions"].values()) < 1_000_000 / 2

    def test_every_condition_must_hold(self, admin, mode):
        both = [because(user=600, executable="/bin/scenario"), because(user=601, module="ttm")]
        admin.load(mode=mode, exceptions=both)
        admin.expect(EXCEPTED, [CPU_BUG], uid=600)
        admin.expect(mode, [CPU_BUG], uid=601)

    def test_the_freers_exception_does_not_cover_the_holder(self, admin, mode):
        admin.guest.run(f"mkdir -p {CGROUPS}/freer")
        admin.load(mode=mode, exceptions=[because(cgroup="/freer")])
        patience = ["--await-kill"] if mode == "contain" else []
        paused = admin.stage.pause(BYSTANDER_FREES, "mapped", *patience)
        _holder, freer = paused.children()
        admin.guest.run(f"echo {freer} >{CGROUPS}/freer/cgroup.procs")
        report = paused.finish()
        assert report["freer_pid"] == freer
        alerts = alerts_among(admin.monitor.records())
        assert_all([report], lambda one: has_outcome(one, alerts, mode))

    def test_one_holders_exception_does_not_cover_another(self, admin, mode):
        admin.guest.run(f"mkdir -p {CGROUPS}/parent")
        admin.load(mode=mode, exceptions=[because(cgroup="/parent")])
        paused = admin.stage.pause("forked-copies.remap_pfn_range.pages", "mapped")
        parent, *copies = paused.children()
        admin.guest.run(f"echo {parent} >{CGROUPS}/parent/cgroup.procs")
        report = paused.finish()
        (alert,) = alerts_among(admin.monitor.records())
        assert (alert["response"], sorted(alert["holders"])) == (RESPONSES[mode], copies)
        assert parent not in killed_pids(report)
        assert report["dangles"] == (mode == "contain")

    def test_an_upgrade_does_not_take_it_from_a_running_program(self, admin, mode):
        upgrade = "mkdir -p /opt && cp /bin/scenario /opt/new && mv /opt/new /opt/scenario"
        admin.guest.run(upgrade)
        admin.load(mode=mode, exceptions=[because(executable="/opt/scenario")])
        paused = admin.stage.pause(CPU_BUG, "mapped", folder="/opt/")
        admin.guest.run(f"{upgrade} && dmguard reload")
        assert_all([paused.finish()], dangles)
        admin.expect(EXCEPTED, [CPU_BUG], folder="/opt/")

    @pytest.mark.long
    def test_on_every_bug(self, admin, mode):
        for condition in ({"module": DRIVER}, {"executable": "/bin/scenario"}):
            admin.load(mode=mode, exceptions=[because(**condition)])
            reports = admin.stage.play_each(admin.stage.bugs(with_profile=True))
            alerts = alerts_among(admin.monitor.records())
            covered = [one for one in reports if "module" in condition or holder_pids(one)]
            assert_all(covered, partial(has_outcome, alerts=alerts, outcome=EXCEPTED))


@pytest.mark.long
@pytest.mark.kernels("amd64-6.1")
class TestExceptionsOnTheOldestKernel(TestExceptions):
    pass


class TestRequirements:
    def test_the_daemon_enforces_but_is_not_live_while_one_is_unmet(self, admin):
        met = ["cpu", "iommu", f"profile:{PROFILE}"]
        admin.load(mode="block", require=[*met, "profile:nvidia"])
        status = admin.status()
        assert (status["live"], status["unmet_requirements"]) == (False, ["profile:nvidia"])
        asked = admin.guest.run("dmguard status", check=False)
        assert asked.status and "profile:nvidia" in asked.stdout
        assert_all([admin.stage.play(CPU_BUG)], is_blocked)

        admin.load(mode="block", require=met)
        assert admin.monitor.status()["live"]
        kinds = [record["dmguard"]["kind"] for record in admin.monitor.records()]
        assert [kind for kind in kinds if "requirement" in kind] == [
            "requirement-unmet",
            "requirement-met",
        ]


class TestReload:
    @pytest.mark.parametrize(
        ("text", "permissions", "reason"),
        [
            ('{"mode": "audit",\n"exceptions" []}', 0o644, "line 2"),
            ('{"mode": "audit", "exeptions": []}', 0o644, 'did you mean "exceptions"?'),
            ('{"exceptions": [{"name": "scenario"}]}', 0o644, "a process name never grants"),
            ('{"mode": "audit"}', 0o666, "others can write it"),
        ],
        ids=["syntax", "key", "process-name", "writable"],
    )
    def test_a_bad_file_leaves_the_old_policy(self, admin, text, permissions, reason):
        admin.load(mode="block", exceptions=[because(user=700)])
        refused = admin.try_to_load(text, permissions)
        assert refused.status == 2
        assert reason in refused.stderr
        last = admin.monitor.records()[-1]
        assert last["dmguard"]["kind"] == "policy-refused"
        assert reason in last["message"]
        admin.expect("block", [CPU_BUG])
        admin.expect(EXCEPTED, [CPU_BUG], uid=700)

    def test_hits_follow_their_exception(self, admin):
        kept, dropped, added = (because(user=uid) for uid in (801, 802, 803))
        admin.load(mode="block", exceptions=[dropped, kept])
        admin.expect(EXCEPTED, [STALE_MAP] * 2, *ONE_PAGE, uid=801)
        admin.expect(EXCEPTED, [STALE_MAP], uid=802)
        admin.load(mode="block", exceptions=[kept | {"reason": "Reworded."}, added])
        assert len(of_kind(admin.monitor.records(), "policy")) == 1
        admin.expect("block", [STALE_MAP], uid=802)
        assert admin.hits() == [2, 0]

    @pytest.mark.long
    def test_no_violation_meets_half_of_a_policy(self, admin):
        """Each policy excepts the user, but at a place where the other has a stranger."""
        own, strangers = because(user=900), [because(user=uid) for uid in range(901, 964)]
        for name, exceptions in (("first", [own, *strangers]), ("last", [*strangers, own])):
            admin.load(mode="block", exceptions=exceptions)
            admin.guest.run(f"cp {POLICY} /tmp/{name}")
        played = admin.guest.run(
            f"""(for turn in $(seq 15); do for name in first last; do
                cp /tmp/$name {POLICY}; dmguard reload >/dev/null
            done; done; touch /tmp/reloaded) &
            until [ -e /tmp/reloaded ]; do
                {admin.stage.command(STALE_MAP, *ONE_PAGE, "--repeat", 5, uid=900)}; usleep 50000
            done""",
            timeout=600,
        )
        records = admin.monitor.records()
        assert (len(of_kind(records, "policy")), alerts_among(records)) == (32, [])
        assert admin.hits() == [0] * 63 + [5 * len(played.stdout.splitlines())]


class TestTrust:
    @pytest.mark.parametrize(
        ("change", "path", "said"),
        [
            ("", "outer", WAS_READ),
            ("chmod 1777 a a/b", "$PWD/a/./b/../link", WAS_READ),
            ("exec <a/link", "/dev/fd/0", WAS_READ),
            ("chmod g+w a/link", "outer", "others can write it: it has mode 0664"),
            ("chmod o+w a/link", "outer", "others can write it: it has mode 0646"),
            ("chown 1000 a/b/policy.json", "outer", "it belongs to user 1000"),
            ("chown 1000 a/b", "outer", "/a/b belongs to user 1000"),
            ("chmod 775 a/b", "outer", "/a/b has mode 0775"),
            ("chmod 757 a && cd a/b", "policy.json", "/a has mode 0757"),
            ("chmod 1775 a && chown -h 1000 a/link", "outer", "/a/link belongs to user 1000"),
            ("mkdir -m 777 c && ln -s ../outer c/link", "c/link", "/c has mode 0777"),
            (AS_THE_KUBELET + READ_ONLY, "mounted/policy.json", WAS_READ),
            (AS_THE_KUBELET, "mounted/policy.json", "/mounted has mode 2777"),
            (
                f"mkdir mounted && chmod 777 a/b && mount --bind a/b mounted && {READ_ONLY}",
                "mounted/policy.json",
                "/mounted has mode 0777",
            ),
        ],
        ids=lambda value: value.split()[-1] if value else "plain",
    )
    def test_a_policy_is_read_only_if_root_alone_can_change_it(self, stage, change, path, said):
        ran = stage.guest.run(f"set -e{FILES}{change}\ndmguardd --policy {path}", check=False)
        assert said in ran.stderr
        assert ran.status == 2

    def test_a_profile_that_others_can_write_is_refused_and_replaces_none(self, admin):
        assert "dmguardd would refuse" in admin.guest.run("dmguard profile list").stderr
        profiles = {one["name"]: one for one in admin.status()["profiles"]}
        assert (profiles["ttm"]["source"], profiles["kgsl"]["source"]) == ("built-in", SAFE_PROFILE)
        assert profiles[EXPOSED_PROFILE]["state"] == "refused"
        assert "others can write it" in profiles[EXPOSED_PROFILE]["reason"]
