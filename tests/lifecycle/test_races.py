"""An opening or a close that meets another thread, an interrupt or a cancellation. Nothing may stay open."""

import asyncio
import selectors
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import ringid
from ringid import InvalidRequest, Node, Unavailable
from ringid.lifecycle import loop
from ringid.lifecycle.states import State
from tests.harness.children import FORKS, start_child
from tests.harness.processes import wait_until
from tests.lifecycle.support import Source
from tests.sync.support import states

BLOCKING = pytest.mark.parametrize("kind", ["SyncNode", "SyncClient", "SyncSegments"])


def before_each_session(lifecycle, act):
    make = lifecycle._make
    lifecycle._make = lambda: (act(), make())[1]


async def until_idle(node):
    """Open it, and wait until its keeper sleeps, so that its connection is not in use."""
    await node.next_id()
    while not node.session.keeper._sleeper._woken:
        await asyncio.sleep(0.001)


@BLOCKING
def test_a_close_that_comes_while_it_opens(urls, kind):
    source = Source(kind, *urls)
    lifecycle = source.inner.inner.lifecycle
    with ThreadPoolExecutor(1) as other:
        before_each_session(lifecycle, lambda: other.submit(source.inner.close).result())
        with pytest.raises(Unavailable, match="closed"):
            source.inner.next_id(*source.tag)
    wait_until(lambda: lifecycle.state is State.CLOSED)


@BLOCKING
def test_a_start_that_comes_in_the_middle_of_a_close(urls, kind):
    source = Source(kind, *urls)
    lifecycle = source.inner.inner.lifecycle

    def start_first():
        del lifecycle._own
        source.inner.start()
        return lifecycle._own()

    lifecycle._own = start_first
    source.inner.close()
    assert lifecycle.state is State.CLOSED


@BLOCKING
def test_a_close_that_is_interrupted(urls, kind, monkeypatch):
    def interrupt(coroutine):
        coroutine.close()
        raise KeyboardInterrupt

    (source := Source(kind, *urls)).inner.next_id(*source.tag)
    monkeypatch.setattr(loop, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        source.inner.close()
    wait_until(lambda: source.inner.inner.lifecycle.state is State.CLOSED)


def test_a_source_whose_close_never_began_keeps_its_order_and_its_lease_comes_back(sqlite_url):
    ringid.configure(sqlite_url, timeout=60, max_borrow=5)
    last = ringid.next_runs(5_000_000)[-1][-1]  # far ahead of the clock
    ringid.source._source.detach()
    assert ringid.next_id() > last
    ringid.configure()
    wait_until(lambda: states(sqlite_url) == {"released"})


def test_two_loops_that_open_one_node_together_take_one_lease(sqlite_url):
    node, making, ended = Node(sqlite_url, timeout=60), threading.Barrier(2), threading.Barrier(2)

    def meet():
        with suppress(threading.BrokenBarrierError):
            making.wait(0.3)

    async def use():
        with suppress(InvalidRequest):
            await node.start()
        await asyncio.to_thread(ended.wait)

    before_each_session(node.lifecycle, meet)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(asyncio.run, [use(), use()]))
    asyncio.run(node.close())
    assert states(sqlite_url) == {"released"}


async def test_it_starts_again_after_a_close_whose_tasks_were_all_cancelled():
    others = asyncio.all_tasks()
    first = await (node := Node("memory://")).next_id()
    closing = asyncio.create_task(node.close())
    await asyncio.sleep(0)
    for task in asyncio.all_tasks() - others:
        task.cancel()
    async with asyncio.timeout(60), node:
        assert closing.cancelled() and await node.next_id() > first


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_second_loop_whose_first_call_is_close_gives_the_lease_back(redis_url, is_closed):
    node = Node(redis_url, timeout=60)
    with asyncio.Runner() as first:
        first.run(until_idle(node))
        if is_closed:
            first.close()
        asyncio.run(node.close())
    assert states(redis_url) == {"released"}


def test_it_starts_on_a_new_loop_after_the_last_one_ended_in_the_middle_of_a_close(redis_url):
    async def begin_to_close():
        await until_idle(node)
        node.lifecycle.close_soon()

    async def failures():
        async with node:
            return node.session.keeper.failures

    node = Node(redis_url, timeout=60)
    asyncio.run(begin_to_close())
    assert asyncio.run(failures()) == 0


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("fork", FORKS)
@pytest.mark.parametrize("is_reading", [False, True])
def test_a_child_that_runs_its_parents_loop_does_not_renew_its_parents_lease(fork, is_reading):
    async def fall_due():
        await until_idle(node)
        reading = await node.store.read(None)

        async def slow_read(_):
            asked.set()
            await answered.wait()
            return reading

        node.store.read = slow_read
        node.session.keeper._sleeper.wake()
        if is_reading:
            await asked.wait()

    async def writes_in_child():
        writes = []
        node.store.write = writes.append
        answered.set()
        await node.session.tasks[1]  # the keeper's
        return len(writes), node.health().state

    node, asked, answered = Node("memory://", timeout=60), asyncio.Event(), asyncio.Event()
    # A child would share an epoll instance with its parent.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
        runner.run(fall_due())
        found = start_child(lambda: runner.run(writes_in_child()), FORKS[fork])()
        del node.store.read
        runner.run(node.close())
    assert found == (0, "closed")
