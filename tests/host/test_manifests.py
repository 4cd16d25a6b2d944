# SPDX-License-Identifier: GPL-2.0
"""The manifests and the chart, as a real API server on loopback takes them. It has no nodes."""

import json
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack
from functools import partial

import pytest

from host.fleet_files import DEPLOY
from lab import REPOSITORY, cache, conda, host

pytestmark = pytest.mark.long

VERSION = "1.34"
HELM_VERSION = "3"
CHART = DEPLOY / "kubernetes"
VALUES = {
    "image": "registry.invalid/dmguard:1",
    "sinks": [
        {
            "name": "chat",
            "type": "webhook",
            "url": "https://chat.invalid",
            "body": {"t": "{{message}}"},
        }
    ],
}
PATIENCE_SECONDS = 300


def programs():
    def install(prefix):
        packages = ("etcd", f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}")
        conda.install(prefix / "env", *packages)

    return cache.directory(f"toolchains/kubernetes-{VERSION}", install) / "env/bin"


def helm_program():
    def install(prefix):
        conda.install(prefix / "env", f"kubernetes-helm={HELM_VERSION}")

    return cache.directory(f"toolchains/helm-{HELM_VERSION}", install) / "env/bin/helm"


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Runs kubectl or helm against the server."""
    folder, tools, token = tmp_path_factory.mktemp("cluster"), programs(), secrets.token_hex()
    store, peer, api = (f"127.0.0.1:{port}" for port in free_ports(3))
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    host.run("openssl", "genrsa", "-out", folder / "key")
    etcd = f"""etcd --listen-client-urls=http://{store} --advertise-client-urls=http://{store}
        --listen-peer-urls=http://{peer}"""
    server = f"""kube-apiserver --etcd-servers=http://{store} --cert-dir=. --token-auth-file=tokens
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api.split(":")[1]}
        --endpoint-reconciler-type=none --authorization-mode=RBAC --service-account-issuer=test
        --service-account-key-file=key --service-account-signing-key-file=key"""

    cluster = {"server": f"https://{api}", "certificate-authority": "apiserver.crt"}
    settings = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(settings))
    (folder / "config").chmod(0o600)

    def run(*command, stdin=None):
        return subprocess.run(
            command,
            input=stdin,
            cwd=folder,
            env={"HOME": folder, "KUBECONFIG": folder / "config"},
            capture_output=True,
            text=True,
            check=False,
        )

    with ExitStack() as stack:
        for name, *arguments in (etcd.split(), server.split()):
            process = stack.enter_context(subprocess.Popen([tools / name, *arguments], cwd=folder))
            stack.callback(process.kill)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (asked := run(tools / "kubectl", "get", "--raw=/readyz")).returncode:
            assert process.poll() is None and time.monotonic() < deadline, asked.stderr
            time.sleep(1)
        yield run


@pytest.fixture
def kubectl(client):
    return partial(client, programs() / "kubectl", "--warnings-as-errors")


@pytest.fixture
def helm(client):
    def run(*arguments, **values):
        words = (*arguments, CHART, "--namespace=charted", "--values=-")
        return client(helm_program(), *words, stdin=json.dumps(VALUES | values))

    return run


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_manifests_apply_and_their_pods_are_admitted(kubectl):
    def here(*arguments, stdin=None):
        return succeeded(kubectl("--namespace=dmguard", *arguments, stdin=stdin))

    for name in ("dmguard.yaml", "detach.yaml"):
        here("apply", "--validate=strict", "-f", DEPLOY / "kubernetes" / name)
    patch = DEPLOY / "kubernetes/block-mode.patch.yaml"
    here("patch", "daemonset", "dmguard", "--patch-file", patch)

    # What the controllers would do.
    here("create", "serviceaccount", "default")
    usage = json.dumps({"status": {"hard": {"pods": "1M"}, "used": {"pods": "0"}}})
    here("patch", "quota", "critical-pods", "--subresource=status", "--type=merge", "-p", usage)
    pods = {}
    for daemon_set in json.loads(here("get", "daemonsets", "-o", "json"))["items"]:
        name, spec = daemon_set["metadata"]["name"], daemon_set["spec"]["template"]["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        pods[name] = json.loads(here("create", "-f", "-", "-o", "json", stdin=json.dumps(pod)))

    assert pods.keys() == {"dmguard", "dmguard-detach"}
    daemon, _shipper = pods["dmguard"]["spec"]["containers"]
    mounts = {mount["name"] for mount in daemon["volumeMounts"]}
    assert mounts == {"gate", "policy", "log", "lock", "pins"}


def test_the_chart_installs_and_an_upgrade_to_block_replaces_the_pods(kubectl, helm, tmp_path):
    def installed(kind, name):
        return json.loads(succeeded(kubectl("-n", "charted", "get", kind, name, "-o", "json")))

    def pod_and_mounts():
        pod = installed("daemonset", "dmguard")["spec"]["template"]
        return pod, {mount["name"] for mount in pod["spec"]["containers"][0]["volumeMounts"]}

    succeeded(kubectl("create", "namespace", "charted"))
    succeeded(helm("lint", "--strict"))
    succeeded(helm("install", "dmguard", nodeSelector={"gpu": "yes"}))
    before, mounts = pod_and_mounts()
    containers = before["spec"]["initContainers"] + before["spec"]["containers"]
    assert {container["image"] for container in containers} == {VALUES["image"]}
    assert before["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux", "gpu": "yes"}
    assert "gate" not in mounts

    rule = {"modes": [{"domain": "iommu", "mode": "block"}], "limits": {"mapped_pages": 4194304}}
    succeeded(helm("upgrade", "dmguard", mode="contain", policy=rule))
    after, mounts = pod_and_mounts()
    assert "gate" in mounts
    assert after["metadata"]["annotations"] != before["metadata"]["annotations"]

    policy, ship = tmp_path / "policy.json", tmp_path / "ship.json"
    policy.write_text(installed("configmap", "dmguard-policy")["data"]["policy.json"])
    ship.write_text(installed("configmap", "dmguard-ship")["data"]["ship.json"])
    assert (
        json.loads(policy.read_text()) == {"mode": "contain", "outputs": {"journald": False}} | rule
    )
    assert json.loads(ship.read_text())["sinks"] == VALUES["sinks"]
    host.run(REPOSITORY / "build/dmguard", "policy", "check", policy)
    host.run(REPOSITORY / "build/dmguard-ship", "--check", "--config", ship)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": ""}, "image"),
        ({"sinks": []}, "sinks"),
        ({"mode": "blokc"}, "mode"),
        ({"polciy": {}}, "polciy"),
        ({"policy": {"mode": "block"}}, "policy.mode"),
    ],
)
def test_the_chart_names_a_wrong_value(helm, values, named):
    done = helm("template", "dmguard", f"--kube-version={VERSION}", **values)
    assert done.returncode
    assert named in done.stderr
