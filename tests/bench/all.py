# SPDX-License-Identifier: GPL-2.0
"""Measure the named parts, or all, and rewrite the tables and plots of the manual."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

from bench import (
    audit,
    breakdown,
    detection,
    kvm,
    login,
    native,
    plots,
    scale,
    side_by_side,
    soak,
    suites,
    tables,
)
from bench import ship as ship_bench
from bench.measure import measure
from bench.operations import USUAL
from bench.publish import publish
from lab import REPOSITORY, Kernel, LabError
from lab.monitor import Json
from lab.targets import DEFAULT_TARGETS
from mali import bench as mali_bench

RESULTS = REPOSITORY / "build/bench"
STOCK = Kernel("amd64-6.12")
ENDURING = ("amd64-6.12", "amd64-7")


def _on_both_at_once(part: Callable[[Kernel], Json]) -> Callable[[], Json]:
    def on_one(kernel: Kernel) -> Json:
        try:
            return part(kernel)
        except (LabError, AssertionError) as error:
            # The other may go on for an hour before this is raised.
            print(f"{kernel.release} has failed: {error}", file=sys.stderr, flush=True)
            raise

    def run() -> Json:
        kernels = [Kernel(name) for name in ENDURING]
        with ThreadPoolExecutor() as pool:
            results = pool.map(on_one, kernels)
            return {one.release: result for one, result in zip(kernels, results, strict=True)}

    return run


def _on_debians_kernels() -> Json:
    return {
        f"{name.removeprefix('amd64-')} {mode}": asdict(measure(Kernel(name), mode, None, USUAL))
        for name in DEFAULT_TARGETS
        for mode in side_by_side.MODES
    }


def _shipper() -> list[list[str]]:
    runs_by_backlog = {100_000: 3, 1_000_000: 1}
    return [row for plan in runs_by_backlog.items() for row, _ in ship_bench.rows(*plan)]


def _scale() -> list[str]:
    return [line for mode in side_by_side.MODES for line in scale.lines(STOCK, mode)]


def _audit() -> list[str]:
    return [line for name in DEFAULT_TARGETS for line in audit.lines(Kernel(name), runs=1)]


@dataclass(frozen=True)
class Part:
    measure: Callable[[], Any]
    tabulate: Callable[[Any], tables.Tables]
    plot: Callable[[Any], None] | None = None


# The first two measure real time, and want an idle machine.
PARTS = {
    "native": Part(native.measure, tables.native),
    "shipper": Part(_shipper, tables.shipper),
    "detection": Part(detection.measure, tables.detection),
    "speed": Part(side_by_side.measure_own_work, tables.speed, plots.speed),
    "lmbench": Part(side_by_side.measure_lmbench, tables.lmbench_tests, plots.lmbench_tests),
    "devices": Part(side_by_side.measure_devices, tables.devices),
    "breakdown": Part(breakdown.measure, tables.where_it_goes),
    "debian": Part(_on_debians_kernels, tables.debian),
    "device-applications": Part(
        lambda: side_by_side.measure_device_applications(STOCK), tables.device_applications
    ),
    "platforms": Part(side_by_side.measure_platforms, tables.platforms),
    "login": Part(lambda: login.measure(STOCK), tables.login),
    "scale": Part(_scale, tables.as_printed("scale")),
    "kvm": Part(lambda: list(kvm.lines(STOCK)), tables.as_printed("kvm")),
    "mali": Part(mali_bench.measure, tables.mali),
    "audit": Part(_audit, tables.as_printed("audit")),
    "selftests": Part(_on_both_at_once(suites.measure_selftests), tables.selftests),
    "stress-ng": Part(_on_both_at_once(suites.measure_stressors), tables.stressors),
    "soak": Part(_on_both_at_once(soak.measure), tables.soak, plots.soak),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.all", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--saved", action="store_true", help="take the results in build/bench")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")

    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in options.parts or PARTS:
        part, saved = PARTS[name], RESULTS / f"{name}.json"
        if name == "mali" and not options.parts and "MALI_KO" not in os.environ:
            print("Leaving the table for Mali as it is: MALI_KO names no module", flush=True)
            continue
        if not options.saved:
            print(f"Measuring {name}", flush=True)
            saved.write_text(json.dumps(part.measure(), indent=1))
        elif not saved.exists():
            raise LabError(f"{name} has not been measured: there is no {saved}")
        result = json.loads(saved.read_text())
        publish(part.tabulate(result))
        if part.plot:
            part.plot(result)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
