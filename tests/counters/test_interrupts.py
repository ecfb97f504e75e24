"""An exception from a signal handler, and a fork that Python is not told of."""

import asyncio
import ctypes
import os
import sys
from itertools import count, pairwise

import pytest

from ringid.counters import Segments
from ringid.errors import Unavailable
from ringid.lifecycle import locks
from tests.counters.support import on_virtual_time


class TimeLimit(Exception):
    pass


def interrupted(call, at):
    """Raise at the `at`-th place where a signal handler can run: as a function begins, or a call returns."""
    places = count()

    def profile(frame, event, _):
        if event in ("call", "return", "c_return") and next(places) == at:
            raise TimeLimit

    try:
        sys.setprofile(profile)
        return call()
    finally:
        sys.setprofile(None)


@on_virtual_time(step=10)
async def test_an_exception_anywhere_in_a_take_leaves_nothing_held_and_repeats_nothing(segments, table):
    kept = []  # with their frames, as an error tracker keeps them
    for at in count():
        table.rows[tag := f"tag{at}"] = 1
        await segments.warm(tag)
        try:  # this ID reaches the low-water mark, so it is taken under the lock and starts a fetch
            interrupted(lambda tag=tag: segments.next_id_nowait(tag), at)
            break
        except TimeLimit as error:
            kept.append(error)
        assert not locks.holds_any()
        ids = []
        for _ in range(30):
            try:
                ids.append(segments.next_id_nowait(tag))
            except Unavailable:
                await asyncio.sleep(1)
        assert len(ids) > 20
        assert all(a < b for a, b in pairwise(ids))
    assert len(kept) > 20


@on_virtual_time()
async def test_an_exception_that_ends_a_fetch_is_followed_by_another_fetch(segments, table):
    async def fail_once(orders, waits):
        segments._table.allocate = table.allocate
        raise TimeLimit

    segments._table.allocate = fail_once
    assert await segments.next_id("order") == 1
    assert "TimeLimit" in segments.status()[0]["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the Python ring relies on the hooks")
async def test_a_fork_that_runs_no_hook_gets_none_of_the_held_ids():
    async with Segments("memory://no-hook?create=true") as segments:
        first = await segments.next_id("order")
        if not (pid := ctypes.PyDLL(None).fork()):
            try:
                segments.next_id_nowait("order")
            except Unavailable:
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == 0
        assert await segments.next_id("order") == first + 1
