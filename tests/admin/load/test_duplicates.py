import tempfile
import tracemalloc
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringid._util.values import MAX_ID
from ringid.admin.load.duplicates import find_duplicates
from ringid.admin.load.spill import HELD_NUMBERS, RUN_BYTES, Spill

RUNS = st.builds(
    lambda first, count, step: range(first, first + count * step, step),
    st.integers(0, 300) | st.integers(MAX_ID - 300, MAX_ID - 57),
    st.integers(1, 20),
    st.integers(1, 3),
)


def spill(path, ids=(), runs=()):
    with closing(Spill(path)) as file:
        for id in ids:
            file.add(id)
        for run in runs:
            file.add_run(run)
    return path


@given(st.lists(st.lists(RUNS, max_size=8), max_size=3), st.integers(1, 12))
def test_it_agrees_with_counting_every_id(processes, held_runs):
    counts = Counter(id for runs in processes for run in runs for id in run)
    with tempfile.TemporaryDirectory() as folder:
        paths = [spill(Path(folder, str(number)), runs=runs) for number, runs in enumerate(processes)]
        found = find_duplicates(paths, held_runs)
    assert (found.checked, found.count) == (counts.total(), counts.total() - len(counts))
    assert bool(found.examples) == bool(found.count)
    assert all(counts[id] > 1 for id in found.examples)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("repeated", [0, 4002, MAX_ID])
def test_one_id_repeated_many_spills_later(tmp_path, step, repeated):
    ids = [MAX_ID, *range(0, 10 * HELD_NUMBERS * step, step), repeated]
    found = find_duplicates([spill(tmp_path / "0", ids)], held_runs=4 if step == 1 else 500)
    assert (found.checked, found.count, found.examples) == (len(ids), 1, [repeated])


def test_consecutive_ids_are_stored_as_runs(tmp_path):
    assert spill(tmp_path / "0", reversed(range(4 * HELD_NUMBERS))).stat().st_size == 4 * RUN_BYTES


def test_memory_stays_far_below_the_size_of_ids_that_do_not_merge(tmp_path):
    ids = np.random.default_rng(1).permutation(500_000) * 2
    find_duplicates([spill(tmp_path / "first", [1])])  # numpy imports more on first use
    tracemalloc.start()
    try:
        with closing(Spill(tmp_path / "0")) as file:
            for at in range(0, len(ids), 1000):
                file.add_many(ids[at : at + 1000])
        found = find_duplicates([tmp_path / "0"], held_runs=16_384)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (found.checked, found.count) == (len(ids), 0)
    assert peak < (tmp_path / "0").stat().st_size / 4
