import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringid.counters.buffer import MAX_STEP, Buffer
from ringid.errors import Unavailable
from ringid.lifecycle import process


def take_one(buffer):
    return take_many(buffer, 1) if (value := buffer.take_lent()) is None else [value]


def take_many(buffer, count):
    return list(chain(*buffer.take(count) or []))


@given(st.lists(st.tuples(st.sampled_from(["add", "add apart", "one", "many"]), st.integers(1, 3000))))
def test_it_behaves_as_a_queue(moves):
    buffer, model, stop = Buffer(), [], 2**63 - 10**7
    for move, count in moves:
        if move.startswith("add"):
            start = stop + (move == "add apart")
            buffer.add(range(start, stop := start + count), count, 0, process.current())
            model += range(start, stop)
        else:
            ids = take_one(buffer) if move == "one" else take_many(buffer, count)
            count = 1 if move == "one" else count if count <= len(model) else 0
            assert ids == model[:count]
            del model[:count]
        assert buffer.left == len(model)


@pytest.mark.parametrize(
    ("step", "minutes", "expected"),
    [(1000, 14.9, 2000), (1000, 15, 1000), (1000, 29.9, 1000), (1000, 30, 500), (600_000, 1, MAX_STEP)],
)
def test_the_step_follows_leafs_rule(step, minutes, expected):
    buffer = Buffer()
    buffer.add(range(step), step, 100, process.current())
    assert buffer.next_step(100 + minutes * 60) == expected


def test_threads_mixing_single_takes_and_batches_share_no_id():
    buffer = Buffer()
    buffer.add(range(40_000), 1, 0, process.current())

    def drain(singles):
        ids = []
        while buffer.left:
            ids += take_many(buffer, 2)
            for _ in range(singles):
                ids += take_one(buffer)
        return ids

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            lists = list(threads.map(drain, [1, 1, 20, 200]))
    finally:
        sys.setswitchinterval(interval)
    assert sorted(chain(*lists)) == list(range(40_000))
    assert all(a < b for ids in lists for a, b in pairwise(ids))


def test_re_entry_raises_rather_than_deadlocks():
    buffer = Buffer()
    buffer.add(range(10), 10, 0, process.current())
    with pytest.raises(Unavailable, match="signal handler"):
        buffer._change(lambda: buffer.take(1))
    assert buffer.take(10) == [range(10)]


def test_a_segment_that_was_asked_for_before_a_restore_is_not_held():
    buffer, before = Buffer(), process.current()
    buffer.add(range(10), 10, 0, before)
    process.after_restore()
    buffer.add(range(10, 20), 10, 0, before)
    assert (buffer.take_lent(), buffer.take(1), buffer.left) == (None, None, 0)
    buffer.add(range(20, 30), 10, 0, process.current())
    assert buffer.take(1) == [range(20, 21)]
