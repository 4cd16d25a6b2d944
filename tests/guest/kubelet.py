# SPDX-License-Identifier: GPL-2.0
"""Runs a manifest's pod in a guest under runc, set up as the kubelet and containerd would."""

import hashlib
import json
import re
import shlex
import uuid
from pathlib import Path

import yaml

from lab import REPOSITORY, Guest, LabError
from lab.channel import Result
from lab.monitor import Json

DEPLOY = REPOSITORY / "deploy"
IMAGE = "/image"
NODE_NAME = "node-7.rack-2"

# What CRI-O takes for RuntimeDefault.
DEFAULT_SECCOMP = Path("/usr/share/containers/seccomp.json")
MASKED = """/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats
    /proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats /sys/firmware"""
READ_ONLY = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"
EVERY_CONTAINERS_MOUNTS = [
    ("/proc", "proc", "nosuid noexec nodev"),
    ("/dev", "tmpfs", "nosuid mode=755 size=65536k"),
    ("/sys", "sysfs", "nosuid noexec nodev ro"),
    ("/sys/fs/cgroup", "cgroup", "nosuid noexec nodev ro"),
]


def documents(name: str) -> list[Json]:
    return list(yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()))


def pod_of(name: str) -> Json:
    (daemon_set,) = (one for one in documents(name) if one["kind"] == "DaemonSet")
    pod: Json = daemon_set["spec"]["template"]["spec"]
    return pod


def config_maps(name: str) -> dict[str, dict[str, str]]:
    maps = (one for one in documents(name) if one["kind"] == "ConfigMap")
    return {one["metadata"]["name"]: one["data"] for one in maps}


def stop_signal() -> str:
    found = re.search(r"^STOPSIGNAL (\w+)", (DEPLOY / "Containerfile").read_text(), re.MULTILINE)
    return found[1] if found else "SIGTERM"


def _seccomp(capabilities: list[str], arch: str) -> Json:
    def applies(rule: Json) -> bool:
        wanted, unwanted = rule.get("includes", {}), rule.get("excludes", {})
        return (
            arch in wanted.get("arches", [arch])
            and set(wanted.get("caps", [])) <= set(capabilities)
            and not set(unwanted.get("caps", [])) & set(capabilities)
        )

    profile: Json = json.loads(DEFAULT_SECCOMP.read_text())
    return profile | {"syscalls": list(filter(applies, profile["syscalls"]))}


class Pod:
    """Has run its init containers and started the others on entry, and stops them on leaving."""

    def __init__(self, guest: Guest, spec: Json, maps: dict[str, dict[str, str]]) -> None:
        self.guest = guest
        self.spec = spec
        self.sandbox_pid = 0
        self._maps = maps
        self._uid = str(uuid.uuid4())
        self._folder = f"/var/lib/kubelet/pods/{self._uid}"
        self._running: dict[str, Json] = {}

    def __enter__(self) -> "Pod":
        started = self.guest.run(
            f"""mkdir -p -m 750 {self._folder} && cd {self._folder}
            unshare -n -u -i sh -c 'hostname dmguard-x7k2p; ip link set lo up; >up; exec sleep 1d' \
                >/dev/null 2>&1 &
            until [ -e up ]; do usleep 10000; done; echo $!"""
        )
        self.sandbox_pid = int(started.stdout)
        for volume in self.spec["volumes"]:
            self._make_volume(volume)
        for container in self.spec.get("initContainers", []):
            self.start(container)
            if status := self.wait(container["name"]):
                raise LabError(f"init exited {status}: {self.logs(container['name'])}")
        for container in self.spec["containers"]:
            self.start(container)
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()
        self.guest.run(f"kill {self.sandbox_pid}")

    def _source(self, volume: Json) -> str:
        return str(volume.get("hostPath", {}).get("path", f"{self._folder}/{volume['name']}"))

    def _make_volume(self, volume: Json) -> None:
        folder = self._source(volume)
        if "hostPath" in volume:
            creates = volume["hostPath"]["type"] == "DirectoryOrCreate"
            self.guest.run(f"{'mkdir -p' if creates else 'test -d'} {folder}")
            return
        files = self._maps[volume["configMap"]["name"]] if "configMap" in volume else {}
        for name, text in files.items():
            self.guest.put(f"{folder}/..2026_01_02/{name}", text, 0o644)
        self.guest.run(
            f"""set -e; mkdir -p {folder}/..2026_01_02; cd {folder}; ln -s ..2026_01_02 ..data
            for name in {" ".join(files)}; do ln -s ..data/$name .; done
            chgrp -hR {self.spec["securityContext"].get("fsGroup", 0)} .; chmod 2777 ."""
        )

    def _mounts(self, container: Json) -> list[Json]:
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        mounts = [
            {"destination": path, "type": kind, "source": kind, "options": options.split()}
            for path, kind, options in EVERY_CONTAINERS_MOUNTS
        ]
        for mount in container.get("volumeMounts", []):
            volume = volumes[mount["name"]]
            access = "ro" if mount.get("readOnly") or "hostPath" not in volume else "rw"
            source, options = self._source(volume), ["rbind", "rprivate", access]
            mounts.append({"destination": mount["mountPath"], "source": source, "options": options})
        return mounts

    def _namespaces(self) -> list[Json]:
        own = ["mount", "cgroup", *([] if self.spec.get("hostPID") else ["pid"])]
        shared = {"network": "net", "uts": "uts", "ipc": "ipc"}
        return [{"type": kind} for kind in own] + [
            {"type": kind, "path": f"/proc/{self.sandbox_pid}/ns/{file}"}
            for kind, file in shared.items()
        ]

    def _id(self, name: str) -> str:
        return hashlib.sha256(f"{self._uid}/{name}".encode()).hexdigest()

    def _runtime_spec(self, container: Json) -> Json:
        context = self.spec["securityContext"] | container["securityContext"]
        assert context["capabilities"]["drop"] == ["ALL"] and not context.get("privileged")
        assert context["seccompProfile"] == {"type": "RuntimeDefault"}
        capabilities = [f"CAP_{name}" for name in context["capabilities"].get("add", [])]
        fields = {"spec.nodeName": NODE_NAME}
        environment = [
            f"{one['name']}={one.get('value') or fields[one['valueFrom']['fieldRef']['fieldPath']]}"
            for one in container.get("env", [])
        ]
        return {
            "ociVersion": "1.0.2",
            "root": {"path": IMAGE, "readonly": context["readOnlyRootFilesystem"]},
            "mounts": self._mounts(container),
            "process": {
                "args": container["command"],
                "cwd": "/",
                "env": ["PATH=/usr/local/bin:/usr/bin:/bin", *environment],
                "user": {"uid": context["runAsUser"], "gid": context.get("runAsGroup", 0)},
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
                "noNewPrivileges": not context.get("allowPrivilegeEscalation", True),
            },
            "linux": {
                "namespaces": self._namespaces(),
                "cgroupsPath": f"/kubepods/burstable/pod{self._uid}/{self._id(container['name'])}",
                "resources": {"devices": [{"allow": False, "access": "rwm"}]},
                "maskedPaths": MASKED.split(),
                "readonlyPaths": READ_ONLY.split(),
                "seccomp": _seccomp(capabilities, self.guest.kernel.arch.name),
            },
        }

    def _bundle(self, name: str) -> str:
        return f"{self._folder}/containers/{name}"

    def start(self, container: Json) -> None:
        name = container["name"]
        self.guest.put(
            f"{self._bundle(name)}/config.json", json.dumps(self._runtime_spec(container))
        )
        # An initramfs cannot be pivoted away from.
        self.guest.run(
            f"""cd {self._bundle(name)}; rm -f pid status
            (runc run --no-pivot --pid-file pid {self._id(name)}; echo $? >status) >log 2>&1 &
            await pid status"""
        )
        self._running[name] = container

    def pid(self, name: str) -> int:
        """As the node numbers it."""
        return int(self.guest.read(f"{self._bundle(name)}/pid"))

    def logs(self, name: str) -> str:
        return self.guest.read(f"{self._bundle(name)}/log").decode(errors="replace")

    def wait(self, name: str) -> int:
        status = f"{self._bundle(name)}/status"
        ended = self.guest.run(f"await {status}; cat {status}")
        del self._running[name]
        return int(ended.stdout)

    def stop(self) -> dict[str, int]:
        """Signal every container as the image asks, and return each one's exit status."""
        for name in self._running:
            # SIGKILL for the one that only sleeps: as pid 1 it would ignore any other.
            signal = "KILL" if self._running[name]["command"][0] == "sleep" else stop_signal()
            self.guest.run(f"kill -s {signal} {self.pid(name)}", check=False)
        return {name: self.wait(name) for name in list(self._running)}

    def exec(self, name: str, *command: str) -> Result:
        return self.guest.run(shlex.join(["runc", "exec", self._id(name), *command]), check=False)

    def passes(self, name: str, probe: str) -> bool:
        return self.exec(name, *self._running[name][probe]["exec"]["command"]).status == 0

    def await_startup(self, name: str) -> None:
        """Probes only once the container has said something, since runc is slow to emulate."""
        probe, bundle = self._running[name]["startupProbe"], self._bundle(name)
        self.guest.run(f"await {bundle}/log", timeout=600)
        for _ in range(probe["failureThreshold"]):
            if self.passes(name, "startupProbe"):
                return
            if not self.guest.run(f"test -s {bundle}/status", check=False).status:
                break
            self.guest.run(f"sleep {probe['periodSeconds']}")
        raise LabError(f"{name} did not start:\n{self.logs(name)}")
