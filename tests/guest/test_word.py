# SPDX-License-Identifier: GPL-2.0
"""The arithmetic of bpf/state/word.h, as the kernel runs it."""

import random

import pytest

from lab import programs
from scenarios.stage import boot

pytestmark = pytest.mark.once

OPERATIONS = ["token", "place", "plus", "minus"]
ONE = 1 << 23
MOST = 127
FREED = 1
SEED = 7


@pytest.fixture(scope="module")
def calculate(kernel):
    def run(steps):
        lines = [f"{OPERATIONS.index(name)} {first} {second}\n" for name, first, second in steps]
        printed = stage.guest.run("/tmp/word", stdin="".join(lines).encode()).stdout
        return [*map(int, printed.split())]

    with boot(kernel) as stage:
        stage.guest.put("/tmp/word", programs.make("unit/word", kernel))
        yield run


@pytest.fixture(scope="module")
def tokens(calculate):
    return calculate(("token", 5, page) for page in range(200))


def count(word):
    return word // ONE & MOST


def add(calculate, tokens):
    return calculate([("plus", FREED, 0), *(("plus", "-", token) for token in tokens)])[-1]


def remove(calculate, word, tokens):
    return calculate([("plus", word, 0), *(("minus", "-", token) for token in tokens)])[1:]


def test_a_token_gives_its_place_back(calculate):
    draw = random.Random(SEED).randrange
    places = [(0, 0), (2047, 2**23 - 1), *((draw(2048), draw(2**40)) for _ in range(300))]
    steps = [step for place in places for step in (("token", *place), ("place", "-", 0))]
    assert calculate(steps)[1::2] == [domain << 23 | page % 2**23 for domain, page in places]


def test_the_last_token_is_left_in_any_order(calculate, tokens):
    chosen = tokens[: MOST - 1]
    order = random.Random(SEED).sample(chosen, len(chosen))
    words = remove(calculate, add(calculate, chosen), order)
    assert [*map(count, words)] == [*reversed(range(len(chosen)))]
    assert words[-2:] == [FREED + order[-1], FREED]


def test_a_saturated_count_stays(calculate, tokens):
    word = add(calculate, tokens)
    assert count(word) == MOST
    assert set(remove(calculate, word, tokens)) == {word}


def test_tokens_that_were_never_added_cannot_empty_the_word(calculate, tokens):
    assert count(remove(calculate, add(calculate, tokens[:3]), tokens[3:])[-1]) == 1


def test_neighbours_do_not_add_up_to_others(tokens):
    assert all((tokens[n - 1] + tokens[n + 1] - 2 * tokens[n]) % 2**64 for n in range(1, 99))
