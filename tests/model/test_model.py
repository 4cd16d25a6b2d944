# SPDX-License-Identifier: GPL-2.0
"""Searches every variant of the models with spin. docs/protocol.md explains the results."""

import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import cache

HERE = Path(__file__).parent
BITS = dict(re.findall(r"#define (\w+) SWITCH\((\d+)\)", (HERE / "variants.pml").read_text()))

UNNOTICED = {"unnoticed_page", "unnoticed_tail"}
ESCAPED = {"escaped_page", "escaped_tail"}
ACCUSED = {"accused_page", "accused_tail"}
MISSED = UNNOTICED | ESCAPED
MISSED_PAGE = {"unnoticed_page", "escaped_page"}

# The switches of a variant, and exactly the assertions that it violates.
# Most variants that fail need no racing unmap, and NO_UNMAP makes their search much shorter.
MAP_FREE = {
    "": set(),
    "WITNESS NO_UNMAP": {
        "refused",
        "held",
        "released",
        "mapper_reported",
        "freer_reported",
        "caught_in_transit",
    },
    # Barriers.
    "RELAX_PENDING NO_UNMAP": UNNOTICED | {"escaped_page"},
    "RELAX_PUT NO_UNMAP": MISSED_PAGE,
    "RELAX_TAG NO_UNMAP": UNNOTICED,
    "RELAX_RECORD NO_UNMAP": MISSED,
    "RELAX_UNMARK RELAX_WARN": set(),
    "RELAX_REREAD NO_UNMAP": MISSED,
    # Steps.
    "CHECK_BEFORE_PENDING NO_UNMAP": MISSED,
    "UNMARK_BEFORE_RECORD NO_UNMAP": MISSED,
    "DROP_BEFORE_ZAP": MISSED,
    "NO_REFCOUNT_CHECK NO_UNMAP": MISSED_PAGE,
    "NO_TAG_CHECK NO_UNMAP": MISSED,
    "NO_FREED_TAG NO_UNMAP": MISSED,
    "NO_TAIL_TAG NO_UNMAP": {"accused_tail"},
    "NO_WARN NO_UNMAP": UNNOTICED,
    "NO_REREAD NO_UNMAP": MISSED,
    "REREAD_IF_PENDING NO_UNMAP": MISSED,
    "NO_CONFIRM NO_UNMAP": ACCUSED,
    "NO_HOLD_ON_CLAIM NO_HOLD_ON_PENDING NO_UNMAP": ESCAPED,
    "NO_WARN NO_HOLD_ON_PENDING NO_UNMAP": MISSED,
    "WARNED_NOT_BLOCKED NO_UNMAP": {"understated"},
    "NO_SECOND_FREE NO_UNMAP": {"escaped_page"},
    "NO_RELEASE_CHECK": set(),
    "NO_RELEASE_CHECK NO_SECOND_FREE NO_UNMAP": ESCAPED,
    # A fault refills an address whose old record is still there.
    "REFILL": set(),
    "REFILL NO_GENERATION": MISSED_PAGE,
    "REFILL BLIND_UNMAP": MISSED_PAGE,
    "REFILL BLIND_JUDGE": MISSED_PAGE,
    "REFILL RELAX_DROP": MISSED_PAGE,
    "REFILL NO_HOLD_ON_RETRACT": set(),
    # Limits of the code.
    "UNREADABLE NO_UNMAP": ACCUSED,
    "REFILL NEW_CHUNK": MISSED_PAGE,
    "REUSE": {"displaced"},
    # Without the check of the frame, the same case also accuses the other page's mapper.
    "REUSE NO_FRAME_CHECK": {"displaced"} | ACCUSED,
}
CHUNK = {
    "": set(),
    "NO_IDENTITY_CHECK": {"lost", "miscounted", "negative"},
    "NO_DEAD_MARK": {"leaked", "lost", "miscounted", "negative"},
    "STATE_COPIED_FIRST": {"leaked", "miscounted"},
    "COUNT_AFTER_FILL": {"negative"},
}
VARIANTS = {"map_free": MAP_FREE, "chunk": CHUNK}
CASES = [(model, variant) for model in VARIANTS for variant in VARIANTS[model]]


def run(*command, folder, env=None):
    result = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(folder, model, *macros):
    for source in HERE.glob("*.pml"):
        shutil.copy(source, folder)
    run("spin", *(f"-D{macro}" for macro in macros), "-a", f"{model}.pml", folder=folder)
    # NOCOMP stores states uncompressed, which saves a fifth of the search time.
    run("gcc", "-w", "-Og", "-DSAFETY", "-DNOREDUCE", "-DNOCOMP", "-opan", "pan.c", folder=folder)
    return folder


def violations(folder, switches=()):
    mask = sum(1 << int(BITS[name]) for name in switches)
    # -c0 goes on after an error, so that a failing variant is searched to the end as well.
    output = run("./pan", "-c0", "-n", "-w20", folder=folder, env={"SWITCHES": str(mask)})
    assert "Full statespace search" in output
    assert not re.search("Search not completed|too small|out of memory", output), output[-2000:]

    errors = set(re.findall(r"^pan:\d+: (.*) \(at depth", output, re.MULTILINE))
    assert bool(errors) != ("errors: 0\n" in output), output[-2000:]
    return {re.sub(r"assertion violated +!\((\w+)\)", r"\1", error) for error in errors}


def remembered(name, search):
    """A search is exhaustive, so its result changes only with the models, this file or spin."""
    inputs = [*sorted(HERE.glob("*.pml")), Path(__file__), Path(shutil.which("spin"))]

    def fill(out):
        (out / "violations").write_text(json.dumps(sorted(search())))

    entry = cache.directory(f"spin/{cache.digest(inputs, name)}", fill)
    return set(json.loads((entry / "violations").read_text()))


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    return functools.cache(lambda model: build(tmp_path_factory.mktemp(model), model))


@pytest.mark.parametrize(("model", "variant"), CASES)
def test_variant(verifier, model, variant):
    found = remembered(f"{model} {variant}", lambda: violations(verifier(model), variant.split()))
    assert found == VARIANTS[model][variant]


def test_macro_chooses_the_same_variant(tmp_path):
    found = remembered("macro", lambda: violations(build(tmp_path, "chunk", "NO_DEAD_MARK")))
    assert found == CHUNK["NO_DEAD_MARK"]


def test_every_switch_is_tried_and_documented():
    tried = {name for table in VARIANTS.values() for variant in table for name in variant.split()}
    page = (HERE.parents[1] / "docs/protocol.md").read_text()
    assert tried == set(BITS)
    assert not [name for name in BITS if f"`{name}`" not in page]
