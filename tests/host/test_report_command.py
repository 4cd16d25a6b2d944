# SPDX-License-Identifier: GPL-2.0
"""`dmguard report`, where no daemon runs."""

import json
import stat
import tarfile

from host.command import as_lines, dmguard, objects_in
from host.ship.alert_log import ALERT


def report(folder, *records):
    (folder / "log").write_text(as_lines(*records))
    done = dmguard("report", "--log=log", cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    with tarfile.open(folder / "dmguard-report.tar.gz") as archive:
        return {one.name: archive.extractfile(one).read().decode() for one in archive}


def test_it_has_each_part_and_says_what_is_missing(tmp_path):
    parts = report(tmp_path, ALERT)
    assert parts["versions.txt"].startswith(dmguard("--version").stdout)
    assert len(json.loads(parts["probe.json"])["modes"]) == 3
    status = json.loads(parts["status.json"])
    assert f"dmguard: {status['reason']}" in parts["notes.txt"]
    assert objects_in(parts["alerts.jsonl"]) == [ALERT]
    assert {one.name for one in tmp_path.iterdir()} == {"log", "dmguard-report.tar.gz"}
    assert stat.S_IMODE((tmp_path / "dmguard-report.tar.gz").stat().st_mode) == 0o600


def test_it_keeps_the_last_records_in_order_and_no_heartbeat(tmp_path):
    alerts = [ALERT | {"message": str(number)} for number in range(250)]
    parts = report(tmp_path, *alerts, *[{"dmguard": {"kind": "heartbeat"}}] * 300)
    assert objects_in(parts["alerts.jsonl"]) == alerts[50:]


def test_kernel_addresses_are_zeroed_and_nothing_else(tmp_path):
    kept = {"fingerprint": "ffffffff81234567", "pfn": "0xfffff"}
    details = {"address": "0xff11000004a2c000", "free_stack": ["f+0xf/0xf0 at 0xffffffff81234567"]}
    (record,) = objects_in(report(tmp_path, {"dmguard": kept | details})["alerts.jsonl"])
    zero = "0x" + "0" * 16
    assert record["dmguard"] == kept | {"address": zero, "free_stack": [f"f+0xf/0xf0 at {zero}"]}


def test_it_overwrites_nothing(tmp_path):
    (tmp_path / "precious").write_text("data")
    done = dmguard("report", "--output=precious", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "precious").read_text()) == (2, "data")
    assert "File exists" in done.stderr
