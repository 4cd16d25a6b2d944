# SPDX-License-Identifier: GPL-2.0
"""Builds deploy/Containerfile with buildah, which is allowed to pull nothing."""

import json
import re
import tempfile
from pathlib import Path

from lab import REPOSITORY, archive, cache, host
from lab.monitor import Json
from lab.targets import HOST

RECIPE = REPOSITORY / "deploy/Containerfile"


def _base() -> Path:
    """Stands in for debian:12-slim, which is this variant less its manuals."""

    def bootstrap(out: Path) -> None:
        sources = archive.sources("bookworm", HOST.name)
        host.run("mmdebstrap", "--variant=minbase", "bookworm", out / "root.tar", *sources)

    return cache.directory(f"images/container-base-{HOST.name}", bootstrap) / "root.tar"


def _build_into(out: Path) -> None:
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        storage = [f"--root={scratch}/root", f"--runroot={scratch}/run", "--storage-driver=vfs"]

        def buildah(*arguments: str | Path) -> str:
            return host.run("buildah", *storage, *arguments, cwd=REPOSITORY).strip()

        empty = buildah("from", "scratch")
        buildah("add", empty, _base(), "/")
        buildah("commit", "--rm", empty, "base")
        buildah(
            *("build", "--format=docker", f"--file={RECIPE}", "--tag=dmguard"),
            *("--build-arg=BASE=base", "--pull-never", "--isolation=chroot"),
            *(f"--output=type=tar,dest={out}/image.tar", "."),
        )
        (out / "image.json").write_text(buildah("inspect", "--type=image", "dmguard"))
        buildah("rmi", "--all", "--force")


def build() -> tuple[Path, Json]:
    """Return a tar of the image's files, and its configuration."""
    copied = re.findall(r"^COPY ([^-]\S*)", RECIPE.read_text(), re.MULTILINE)
    digest = cache.digest([RECIPE, *(REPOSITORY / name for name in copied)])
    built = cache.directory(f"images/container-{digest}", _build_into)
    return built / "image.tar", json.loads((built / "image.json").read_text())["Docker"]["config"]
