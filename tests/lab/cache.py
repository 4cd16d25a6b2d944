# SPDX-License-Identifier: GPL-2.0
"""Downloads and build products, shared safely between concurrent runs."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import timing

ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dmguard"


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_name(f".{entry.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def directory(name: str, fill: Callable[[Path], object]) -> Path:
    """Return the named entry. If it is new, fill() makes it; it appears whole or not at all."""
    entry = ROOT / name
    if entry.exists():
        return entry
    with locked(entry):
        if not entry.exists():
            partial = entry.with_name(f".{entry.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            with timing.timed(f"fill the cache's {name.partition('/')[0]}"):
                fill(partial)
            partial.rename(entry)
    return entry


def digest(paths: Iterable[Path], *settings: str) -> str:
    """Name the contents of these files and directories, built with these settings."""
    state = hashlib.sha256(repr(settings).encode())
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if not file.is_dir():
                state.update(bytes(file.relative_to(path.parent)))
                state.update(hashlib.sha256(file.read_bytes()).digest())
    return state.hexdigest()[:16]
