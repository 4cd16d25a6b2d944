# SPDX-License-Identifier: GPL-2.0
"""The manifests, as a real Kubernetes API server on loopback takes them. It has no nodes."""

import json
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from host.fleet_files import DEPLOY
from lab import cache, host

pytestmark = pytest.mark.long

VERSION = "1.34"
PATIENCE_SECONDS = 300


def programs():
    def install(prefix):
        packages = ("etcd", f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}")
        host.run(
            "micromamba", "create", "-qy", "-p", prefix / "env", "-c", "conda-forge", *packages
        )

    return cache.directory(f"toolchains/kubernetes-{VERSION}", install) / "env/bin"


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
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

    def run(*arguments, stdin=None):
        where = [f"--server=https://{api}", "--certificate-authority=apiserver.crt"]
        command = [
            tools / "kubectl",
            *where,
            f"--token={token}",
            "--warnings-as-errors",
            *arguments,
        ]
        return subprocess.run(
            command,
            input=stdin,
            cwd=folder,
            env={"HOME": folder},
            capture_output=True,
            text=True,
            check=False,
        )

    with ExitStack() as stack:
        for name, *arguments in (etcd.split(), server.split()):
            process = stack.enter_context(subprocess.Popen([tools / name, *arguments], cwd=folder))
            stack.callback(process.kill)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (asked := run("get", "--raw=/readyz")).returncode:
            assert process.poll() is None and time.monotonic() < deadline, asked.stderr
            time.sleep(1)
        yield run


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
