# SPDX-License-Identifier: GPL-2.0
"""Boot a guest, run shell commands in it, and print what they print."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from lab import Guest, LabError, programs
from lab.built_kernel import KERNEL_NAMES, kernel_named
from lab.console import KernelSplat
from lab.monitor import Monitor


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/guest", description=__doc__)
    parser.add_argument("commands")
    parser.add_argument("--kernel", default="amd64-6.12", choices=KERNEL_NAMES)
    parser.add_argument("--append", default="", help="kernel arguments")
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--memory", type=int, default=1024, metavar="MIB")
    parser.add_argument("--icount", action="store_true", help="count instructions as time")
    parser.add_argument("--five-level-paging", action="store_true")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS")
    parser.add_argument("--console", action="store_true", help="print it even on success")
    parser.add_argument("--monitor", metavar="MODE", help="run dmguardd, then print its log")
    for option, value, meaning in (
        ("--file", "HOST:GUEST", "copy a file"),
        ("--program", "PROGRAM", "copy an executable with its libraries"),
        ("--program-dir", "DIR[:NAME]", "compile a directory's C files into /bin/NAME or /bin/DIR"),
        ("--module", "NAME", "load one of Debian's modules"),
        ("--module-dir", "DIR", "build and load a module"),
        ("--device", "DEVICE", "add a QEMU device"),
    ):
        parser.add_argument(option, action="append", default=[], metavar=value, help=meaning)
    return parser.parse_args()


def _guest(options: argparse.Namespace) -> Guest:
    kernel = kernel_named(options.kernel)
    compiled = [
        programs.build(name or Path(folder).name, Path(folder).glob("*.c"), kernel)
        for folder, _, name in (pair.partition(":") for pair in options.program_dir)
    ]
    pairs = (pair.partition(":") for pair in options.file)
    return Guest(
        kernel,
        cpus=options.cpus,
        memory_mib=options.memory,
        append=options.append,
        devices=options.device,
        modules=[*options.module, *map(kernel.build_module, options.module_dir)],
        files={path or f"/{Path(source).name}": source for source, _, path in pairs},
        programs=[*options.program, *compiled],
        icount=options.icount,
        five_level_paging=options.five_level_paging,
        timeout=options.timeout,
    )


def _run(guest: Guest, options: argparse.Namespace) -> int:
    with ExitStack() as stack:
        monitor = stack.enter_context(Monitor(guest, options.monitor)) if options.monitor else None
        result = guest.run(options.commands, check=False)
        sys.stdout.buffer.write(result.stdout_bytes)
        sys.stdout.flush()
        sys.stderr.buffer.write(result.stderr_bytes)
        sys.stderr.flush()
    if monitor:
        sys.stdout.buffer.write(guest.read(monitor.log_path))
    return result.status


def main() -> int:
    options = _parse_options()
    status = 1
    try:
        with _guest(options) as guest:
            try:
                status = _run(guest, options)
            finally:
                if status or options.console:
                    print(f"--- console ---\n{guest.console()}", file=sys.stderr)
    except (LabError, KernelSplat, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return status


if __name__ == "__main__":
    sys.exit(main())
