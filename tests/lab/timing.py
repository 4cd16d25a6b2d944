# SPDX-License-Identifier: GPL-2.0
"""How often the lab has done each of its slow steps in this process, and for how long."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

steps: list[tuple[str, float]] = []


@contextmanager
def timed(step: str) -> Iterator[None]:
    began = time.monotonic()
    try:
        yield
    finally:
        steps.append((step, time.monotonic() - began))
