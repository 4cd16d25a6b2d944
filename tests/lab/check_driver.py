# SPDX-License-Identifier: GPL-2.0
"""Build a driver's folder, and run a command in a QEMU guest under `dmguard audit`.

The command runs as root in a copy of the folder, which has the built modules. Without a command,
it only builds. It exits with the audit's status, or with 125 if it fails itself.
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, NoReturn

from lab import Guest, Kernel, LabError, host, programs
from lab.console import KernelSplat
from lab.targets import TARGETS

OWN_FAILURE = 125
TAINT_OUT_OF_TREE = 1 << 12
# src/inspect/module_code.h has the same, for the advice of `dmguard profile check`.
TRACEABLE_FLAGS = (
    "-g -fno-inline-functions -fno-inline-functions-called-once -fno-inline-small-functions "
    "-fno-partial-inlining -fno-ipa-sra -fno-ipa-cp -fno-ipa-icf -fno-optimize-sibling-calls"
)
LEFT_BY_BUILDS = (".git", "*.o", "*.ko", "*.mod", "*.mod.c", ".*.cmd")
REPORTS = {"--json-file": "audit.json", "--junit": "junit.xml", "--sarif": "audit.sarif"}
TEXT, CONSOLE = "audit.txt", "console.log"
IN_GUEST, INPUTS = "/driver", "/inputs"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse's own status, 2, is one of the audit's."""
        self.exit(OWN_FAILURE, f"{self.format_usage()}{self.prog}: {message}\n")


def _parse_options(words: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="scripts/check-driver",
        usage="%(prog)s [OPTION]... FOLDER [-- COMMAND...]",
        description=__doc__,
    )
    option = parser.add_argument
    option("folder", type=Path, metavar="FOLDER", help="it has the module's Kbuild or Makefile")
    option("--kernel", default="amd64-6.12", choices=TARGETS, help="default: %(default)s")
    option("--out", type=Path, default=Path("dmguard-out"), metavar="FOLDER",
           help="for the modules and the reports (default: %(default)s)")  # fmt: skip
    option("--policy", type=Path, metavar="FILE", help="as for dmguard audit")
    option("--fail-on", choices=("low", "medium", "high"), help="as for dmguard audit")
    option("--settle", type=float, metavar="SECONDS", help="as for dmguard audit")
    option("--timeout", type=float, default=600, metavar="SECONDS", help="default: %(default)s")
    option("--memory", type=int, default=1024, metavar="MIB", help="default: %(default)s")
    for name, kind, value, meaning in (
        ("--profile", Path, "FILE", "as for dmguard audit"),
        ("--program", Path, "FILE", "put an executable, or a C file compiled, into /bin"),
        ("--module", str, "NAME", "load one of the kernel's modules first"),
        ("--device", str, "DEVICE", "add a QEMU device"),
        ("--make", str, "NAME=VALUE", "a variable for the module's build"),
    ):
        option(name, type=kind, action="append", default=[], metavar=value, help=meaning)
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:end])
    options.command = words[end + 1 :]
    if end < len(words) and not options.command:
        parser.error("-- needs a command after it")
    audit_options = (options.profile, options.policy, options.program, options.fail_on)
    if any(audit_options) and not options.command:
        parser.error("these options need -- and a command")
    return options


def _check_inputs(options: argparse.Namespace) -> None:
    if not any((options.folder / name).is_file() for name in ("Kbuild", "Makefile")):
        raise LabError(f"{options.folder} has no Kbuild or Makefile")
    for file in filter(None, [options.policy, *options.profile, *options.program]):
        if not file.is_file():
            raise LabError(f"there is no file {file}")


def _build(kernel: Kernel, options: argparse.Namespace, tree: Path) -> list[Path]:
    """In a copy, whose debug info names the files of the original."""
    source, out = options.folder.resolve(), options.out.resolve()

    def unwanted(folder: str, names: list[str]) -> set[str]:
        ours = {out.name} if Path(folder) == out.parent else set()
        return ours | shutil.ignore_patterns(*LEFT_BY_BUILDS)(folder, names)

    shutil.copytree(source, tree, ignore=unwanted, ignore_dangling_symlinks=True)
    prefix = shlex.quote(f"-fdebug-prefix-map={tree}={source}")
    kernel.make_modules(tree, f"{TRACEABLE_FLAGS} {prefix}", *options.make)
    if not (modules := sorted(tree.rglob("*.ko"))):
        raise LabError(f"{options.folder} gave no module")
    for module in modules:
        shutil.copy(module, out)
    return modules


def _inputs(
    kernel: Kernel, options: argparse.Namespace, modules: list[Path], scratch: Path
) -> tuple[dict[str, Path], list[str]]:
    """What the audit reads in the guest, and the options that name it."""
    files, words = {}, []
    for module in modules:
        btf = files[f"{INPUTS}/{module.stem}.btf"] = scratch / f"{module.stem}.btf"
        host.run(kernel.pahole, f"--btf_encode_detached={btf}", module)
        words += ["--module-btf", f"{module.stem}={INPUTS}/{btf.name}"]
    named = [("--profile", file) for file in options.profile]
    for number, (option, file) in enumerate(
        named + [("--policy", options.policy)] * bool(options.policy)
    ):
        files[f"{INPUTS}/{number}/{file.name}"] = file
        words += [option, f"{INPUTS}/{number}/{file.name}"]
    return files, words


def _audit_command(options: argparse.Namespace, inputs: list[str]) -> str:
    words = [
        "dmguard",
        "audit",
        *inputs,
        "--debug-info",
        IN_GUEST,
        "--source-root",
        str(Path.cwd()),
    ]
    for option, name in REPORTS.items():
        words += [option, f"/tmp/{name}"]
    for option, value in (("--fail-on", options.fail_on), ("--settle", options.settle)):
        words += [option, str(value)] * (value is not None)
    # A process that the command leaves behind must not keep the guest's agent waiting.
    return f"cd {IN_GUEST} && {shlex.join([*words, '--', *options.command])} >/tmp/{TEXT} 2>&1"


def _bring_out(guest: Guest, out: Path, names: list[str]) -> None:
    for name in names:
        (out / name).write_bytes(guest.read(f"/tmp/{name}"))


def _run_audit(guest: Guest, command: str, out: Path) -> int:
    try:
        status = guest.run(command, check=False).status
    finally:
        (out / CONSOLE).write_text(guest.console())
        if guest.answers:
            _bring_out(guest, out, [TEXT])
            sys.stdout.buffer.write((out / TEXT).read_bytes())
            sys.stdout.flush()
    if guest.run(f"[ -s /tmp/{REPORTS['--json-file']} ]", check=False).status:
        raise LabError(f"the audit ended with status {status}, and wrote no report")
    if not status and not int(guest.read("/proc/sys/kernel/tainted")) & TAINT_OUT_OF_TREE:
        raise LabError("the command loaded none of the modules, so nothing was checked")
    _bring_out(guest, out, list(REPORTS.values()))
    return status


def _report_in(out: Path) -> Any:
    return json.loads((out / REPORTS["--json-file"]).read_text())


def _check(options: argparse.Namespace, scratch: Path) -> int:
    kernel, tree = Kernel(options.kernel), scratch / "driver"
    options.out.mkdir(parents=True, exist_ok=True)
    for name in (*REPORTS.values(), TEXT, CONSOLE):
        (options.out / name).unlink(missing_ok=True)
    _check_inputs(options)
    modules = _build(kernel, options, tree)
    if not options.command:
        print("\n".join(str(options.out / module.name) for module in modules))
        return 0

    programs.make("dmguard", kernel)
    files, inputs = _inputs(kernel, options, modules, scratch)
    files |= {
        f"{IN_GUEST}/{file.relative_to(tree)}": file
        for file in tree.rglob("*")
        if file.is_file() and file.suffix not in (".o", ".cmd")
    }
    guest = Guest(
        kernel,
        memory_mib=options.memory,
        devices=options.device,
        modules=[*options.module, *kernel.needed_by(modules)],
        files=files,
        programs=[
            programs.build(file.stem, [file], kernel, flags=["-Wno-error"])
            if file.suffix == ".c"
            else file.resolve()
            for file in options.program
        ],
        timeout=options.timeout,
    )
    status = 0
    try:
        with guest:
            status = _run_audit(guest, _audit_command(options, inputs), options.out)
    except KernelSplat as splat:
        # A dangling mapping often makes the kernel complain too.
        if not status or _report_in(options.out)["result"] != "findings":
            raise
        print(splat, file=sys.stderr)
    if status == OWN_FAILURE:
        print(f"The command's status, {status}, is passed on as {status + 1}.", file=sys.stderr)
    return status + (status == OWN_FAILURE)


def main() -> int:
    options = _parse_options(sys.argv[1:])
    try:
        with tempfile.TemporaryDirectory(prefix="dmguard-") as scratch:
            return _check(options, Path(scratch))
    except (LabError, KernelSplat, OSError) as error:
        print(f"scripts/check-driver: {error}", file=sys.stderr)
    except Exception:
        # Python's own status, 1, would stand for findings.
        traceback.print_exc()
    return OWN_FAILURE


if __name__ == "__main__":
    sys.exit(main())
