"""A short, seeded run of each target without atheris, and the inputs that once failed."""

import random

import pytest

from tests.fuzz.mutation import Mutator
from tests.fuzz.targets import TARGETS

FOUND = [
    ("translate", rb'{"id": "c", "messages": "\udf31"}'),
    ("translate", rb'{"\ud83c": 1}'),
    ("translate", rb'{"model": "\ud83c", "messages": [{"role": "user", "content": "c"}]}'),
]


@pytest.mark.parametrize("name", TARGETS)
def test_its_seeds_and_some_changes_to_them_pass(name):
    target, dice = TARGETS[name], random.Random(1)
    mutator = Mutator(target.seeds)
    for data in target.seeds:
        for _ in range(5):
            target.check(data)
            data = mutator.mutate(data, dice) or data[:-1]


@pytest.mark.parametrize(("name", "data"), FOUND)
def test_what_the_fuzzer_found_stays_fixed(name, data):
    TARGETS[name].check(data)
