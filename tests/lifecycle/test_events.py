"""The Python guide's table: what each event does to each entry point."""

import asyncio
import gc
import threading
import warnings
from contextlib import contextmanager

import pytest

import ringid
from ringid import ConfigError, InvalidRequest, Unavailable
from tests.harness.checks import increasing
from tests.harness.children import FORKS, start_child
from tests.harness.processes import wait_until
from tests.lifecycle.support import EVERY, Source
from tests.sync.support import leases

ASYNC = ["Node", "Client", "prefetch", "Segments"]
OBJECTS = [kind for kind in EVERY if kind != "module"]
HOLDERS = ["Node", "SyncNode", "module"]


def first_call_close_and_start(source):
    async def main():
        ids = await source.take()
        await source.call("close")
        await source.call("close")
        if source.kind != "module":
            for call in (("next_id",), ("next_ids", 0), ("next_ids", 2)):
                with pytest.raises(Unavailable, match="closed"):
                    await source.call(*call)
            await source.call("start")
            await source.call("start")
        return ids + await source.take()

    ids = asyncio.run(main())
    assert len(ids) == 14 and increasing(ids)


def status_once_closed(source):
    async def main():
        await source.take()
        await source.call("close")
        return await source.call("status")

    status = asyncio.run(main())
    if source.kind == "module":
        assert status == {"node": None, "segments": None}
    elif source.tag:
        assert status == []
    else:
        assert (status["state"], status["issued"]) == ("closed", 7)


def its_loop_has_closed(source):
    async def main():
        return await source.take() + await source.call("next_ids", 5000)

    assert increasing(asyncio.run(main()) + asyncio.run(main()) + asyncio.run(main()))


def its_loop_has_stopped(source):
    with asyncio.Runner() as first, asyncio.Runner() as second:
        ids = first.run(source.take()) + second.run(source.take()) + first.run(source.take())
        if source.kind == "Node":
            granted = (keeper := source.inner.session.keeper).window
            ids += second.run(source.take())
            while keeper.window == granted:
                second.run(asyncio.sleep(0.05))
        second.run(source.call("close"))
    assert len(ids) >= 21 and increasing(ids)
    assert not source.holds_a_lease()


@contextmanager
def running_elsewhere(source):
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield lambda call: asyncio.run_coroutine_threadsafe(call, loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(source.call("close"), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def its_loop_runs_elsewhere(source):
    with running_elsewhere(source) as run:
        ids = run(source.take())
        for call in (("close",), ("next_ids", 10_000_000)):
            if source.kind != "Node" or call == ("close",):  # a node serves what it has at hand
                with pytest.raises(ConfigError if source.tag else InvalidRequest, match="another event loop"):
                    asyncio.run(source.call(*call))
        assert increasing(ids + run(source.take()))


def forked(source, fork="os.fork"):
    async def in_child():
        ids = await source.take() + await source.take()
        await source.call("close")
        return ids

    with asyncio.Runner() as parent:
        ids = parent.run(source.take()) + parent.run(source.take())
        child = start_child(lambda: asyncio.run(in_child()), FORKS[fork])
        ids += parent.run(source.take()) + child() + parent.run(source.take())
    assert len(set(ids)) == 42
    assert source.holds_a_lease() == (source.kind in HOLDERS)


def restored(source):
    """What it held is skipped: a twin could not get the ID that follows the last one."""

    async def main():
        ids = [await source.call("next_id") for _ in range(300)]
        token = source.token()
        meanwhile = await Source("SyncClient", *source.urls).closing("next_id")
        ringid.after_restore()
        id = await source.call("next_id")
        assert increasing([*ids, id])
        if source.kind in HOLDERS:
            assert source.token() != token
        else:
            assert id > (ids[0] + 999 if source.tag else meanwhile)

    asyncio.run(main())


def dropped(source):
    async def main():
        await source.take()
        kept, source.inner = source.inner.next_ids, None
        gc.collect()
        assert not caught
        if asyncio.iscoroutine(ids := kept(*source.tag, 2)):
            await ids
        del kept
        assert [each.category for each in caught] == [ResourceWarning]
        await asyncio.to_thread(wait_until, lambda: not source.holds_a_lease() and not own_threads() - before)
        while len(asyncio.all_tasks()) > 1:
            await asyncio.sleep(0.01)

    gc.collect()
    before = own_threads()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".*was dropped without close")
        asyncio.run(main())


def own_threads():
    return {thread for thread in threading.enumerate() if thread.name == "ringid"}


EVENTS = {
    first_call_close_and_start: EVERY,
    status_once_closed: [*HOLDERS, "Segments", "SyncSegments"],
    its_loop_has_closed: EVERY,
    its_loop_has_stopped: EVERY,
    its_loop_runs_elsewhere: ASYNC,
    forked: EVERY if FORKS else [],
    restored: EVERY,
    dropped: OBJECTS,
}


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize(("event", "kind"), [(event, kind) for event in EVENTS for kind in EVENTS[event]])
def test_event(urls, event, kind):
    source = Source(kind, *urls, prefetch=60)
    held = {lease["worker"] for lease in leases(urls[0]) if lease["state"] == "held"}  # the server's
    source.holds_a_lease = lambda: any(
        lease["state"] == "held" and lease["worker"] not in held for lease in leases(urls[0])
    )
    try:
        event(source)
    finally:
        if source.inner:
            asyncio.run(source.call("close"))
        ringid.configure()
