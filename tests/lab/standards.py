# SPDX-License-Identifier: GPL-2.0
"""Checks reports against the schemas of their formats, which come from Debian's source packages."""

import json
import shutil
import tempfile
from pathlib import Path

from lab import cache, host
from lab.archive import open_archive
from lab.targets import HOST

RELEASE = "bookworm"


def _schema(binary: str, source: str, file: str) -> Path:
    def fetch(out: Path) -> None:
        version = open_archive(RELEASE, HOST.name).newest(binary).version
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, source)
            open_archive(RELEASE, HOST.name, "deb-src").unpack_source(source, version, tree)
            shutil.copy(tree / file, out)

    return cache.directory(f"schemas/{source}", fetch) / Path(file).name


def check_junit(report: Path) -> None:
    """By the schema of Jenkins' xUnit plugin, the strictest in common use."""
    schema = _schema("python3-pytest", "pytest", "testing/example_scripts/junit-10.xsd")
    host.run("xmllint", "--noout", "--nonet", "--schema", schema, report)


def sarif_schema() -> object:
    file = _schema("python3-sarif-python-om", "python-sarif-python-om", "sarif-2.1.0-rtm.4.json")
    return json.loads(file.read_text(encoding="utf-8-sig"))
