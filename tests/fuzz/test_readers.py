# SPDX-License-Identifier: GPL-2.0
"""libFuzzer on the readers of policies, profiles and the alert log, with a fixed seed."""

import re
import subprocess
from itertools import pairwise

import pytest

from lab import REPOSITORY, host

POLICIES = sorted((REPOSITORY / "tests/formats/policy").glob("*.json"))
PROFILES = sorted((REPOSITORY / "profiles").glob("*.json"))
MADE_UP_PROFILE = REPOSITORY / "tests/fuzz/readers/made-up-profile.json"
LOGS = sorted((REPOSITORY / "tests").glob("**/alerts-*.jsonl"))

# json-c is not instrumented, so the fuzzer is told its tokens.
JSON_WORDS = ["null", "true", "{}", "[]", "-1", "1e99", "\\u0000", "\\u009b", "\\u001b", "/*", "//"]


def seeds_of(reader):
    if reader == "policy":
        texts = [path.read_text(encoding="utf-8") for path in POLICIES]
        return [text.encode(encoding) for text in texts for encoding in ("utf-8", "utf-16")]
    if reader == "profile":
        return [path.read_bytes() for path in (*PROFILES, MADE_UP_PROFILE)]
    lines = [line for path in LOGS for line in path.read_bytes().splitlines(keepends=True)]
    return [first + second for first, second in pairwise(lines)]


def dictionary_of(seeds):
    words = {word for seed in seeds for word in re.findall(rb'"[\w:-]{1,30}"', seed)}
    words |= {word.encode() for word in JSON_WORDS}
    spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in sorted(words))
    return "".join(f'"{word}"\n' for word in spelled)


@pytest.mark.parametrize("runs", [5000, pytest.param(300000, marks=pytest.mark.long)])
@pytest.mark.parametrize("reader", ["policy", "profile", "alert_log"])
def test_no_input_breaks_the_reader(reader, runs, tmp_path):
    program = f"build/fuzz-readers/{reader}"
    host.run("make", program, cwd=REPOSITORY)
    seeds, corpus = seeds_of(reader), tmp_path / "corpus"
    assert seeds
    corpus.mkdir()
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    (tmp_path / "words").write_text(dictionary_of(seeds))

    options = ["-seed=1", f"-runs={runs}", "-dict=words", "-timeout=60", "-reload=0"]
    fuzzed = subprocess.run(
        [REPOSITORY / program, corpus, *options],
        cwd=tmp_path,
        capture_output=True,
        errors="replace",
        check=False,
    )
    assert fuzzed.returncode == 0, f"the input is in {tmp_path}:\n{fuzzed.stderr[-6000:]}"
    covered = dict(re.findall(r"(INITED|DONE) +cov: (\d+)", fuzzed.stderr))
    assert int(covered["DONE"]) > int(covered["INITED"]), "it never got beyond its seeds"
