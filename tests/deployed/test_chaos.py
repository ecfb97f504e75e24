"""The one-minute chaos run, and evidence that its checker can fail."""

from random import Random

import pytest

from tests.harness.chaos import faults, terms
from tests.harness.chaos.__main__ import summary
from tests.harness.chaos.checker import check
from tests.harness.chaos.run import run
from tests.harness.chaos.stage import Checker


@pytest.mark.timeout(300)
async def test_a_minute_of_chaos_gives_no_duplicate_where_the_usual_recipe_does(tmp_path):
    report = await run(tmp_path, seed=1, seconds=60)
    assert report["failures"] == [], summary(report)
    assert len(report["faults"]) == len(set(faults.DECK))
    assert report["ringid"]["ids"] > 10_000
    assert all(report["seen"][name] for name in ("leases lost", "fences", "large clock steps seen"))
    assert report["recipe"]["duplicates"] > 0


@pytest.mark.parametrize("planted", [0, 1])
def test_the_checker_finds_one_duplicate_planted_among_100_000_ids(planted):
    ids = Random(1).sample(range(2**62, 2**62 + 10**6), 100_000)
    checker = Checker()
    for start in range(0, len(ids), 100):
        terms.record(checker.pipe, "-", ids[start : start + 100])
    terms.record(checker.pipe, "late", [ids[7]] * planted)
    assert checker.verdict() == {
        "ids": 100_000 + planted,
        "duplicates": planted,
        "out_of_order": 0,
        "examples": [f"{ids[7]} again, from late"] * planted,
    }


def test_the_checker_wants_order_within_a_source_only():
    assert check(["a 5 6", "b 1 2", "- 9 8", "a 7"])["out_of_order"] == 0
    assert check(["a 5 6", "b 1 2", "a 4"])["out_of_order"] == 1


def test_a_seed_fixes_the_faults():
    def plan(seed):
        return [(*step, rng.random()) for *step, rng in faults.plan(seed, 300)]

    assert plan(1) == plan(1) != plan(2)
