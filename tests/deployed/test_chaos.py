"""The one-minute chaos run, and evidence that its checker can fail."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from tests.harness.chaos import decks, results, sentinel_faults, terms
from tests.harness.chaos.__main__ import summary
from tests.harness.chaos.checker import check
from tests.harness.chaos.run import run
from tests.harness.chaos.stage import Checker


@pytest.mark.timeout(300)
async def test_a_minute_of_chaos_gives_no_duplicate_where_the_usual_recipe_does(tmp_path):
    report = await run(tmp_path, seed=5, seconds=60)
    assert report["failures"] == [], summary(report)
    assert len(report["faults"]) == len(set(decks.DECKS["redis"]))
    assert report["ringid"]["ids"] > 10_000
    assert all(report["seen"][name] for name in ("leases lost", "fences", "large clock steps seen"))
    assert report["recipe"]["duplicates"] > 0


@pytest.mark.timeout(300)
async def test_postgresqls_own_faults_give_no_duplicate(tmp_path):
    deck = tuple(dict.fromkeys((*decks.POSTGRES, *decks.ANY_STORE)))
    report = await run(tmp_path, 1, len(deck) * decks.MEAN_GAP_S, "postgresql", deck)
    assert report["failures"] == [], summary(report)
    assert len(report["faults"]) == len(deck)
    assert report["ringid"]["ids"] and report["seen"]["fences"]


@pytest.mark.timeout(300)
async def test_a_partition_under_sentinel_gives_no_duplicate(tmp_path):
    report = await run(tmp_path, 1, decks.MEAN_GAP_S, "sentinel", [sentinel_faults.strand_the_primary])
    assert report["failures"] == [], summary(report)
    assert report["ringid"]["ids"] and report["seen"]["fences"]


def test_two_runs_that_end_together_each_record_their_own_result(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(results.PAGE.read_text("utf-8"), "utf-8")

    def record(store, ids):
        report = {"faults": Counter(a=2), "seen": Counter(), "ringid": {"ids": ids, "duplicates": 0}}
        results.record(store, 7, 1200, report | {"failures": []}, page)

    with ThreadPoolExecutor() as threads:
        list(threads.map(record, ["redis", "postgresql"], [1111, 2222]))
    for store, ids in (("Redis", "1,111"), ("PostgreSQL", "2,222")):
        assert f"on {store} | IDs | Duplicates |\n|---|---|---|\n| ringid | {ids} | 0 |" in page.read_text(
            "utf-8"
        )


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
        return [(*step, rng.random()) for *step, rng in decks.plan(decks.DECKS["redis"], seed, 300)]

    assert plan(1) == plan(1) != plan(2)
