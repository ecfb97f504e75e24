"""A node that closes while its claim on a SQLite file is under way."""

import asyncio
import threading
from contextlib import contextmanager

from ringid import Node
from ringid.core import records
from ringid.stores.sqlite import SqliteStore


async def test_a_claim_that_was_given_up_is_not_written_after_the_release(sqlite_url, monkeypatch):
    async with Node(sqlite_url, worker=0):
        pass
    has_begun, may_go_on, has_ended = (threading.Event() for _ in range(3))
    transaction = SqliteStore._transaction

    @contextmanager
    def held_up(store, *, writes):
        is_claim = writes and not has_begun.is_set()
        if is_claim:
            has_begun.set()
            may_go_on.wait(60)
        with transaction(store, writes=writes) as db:
            yield db
        if is_claim:
            has_ended.set()

    monkeypatch.setattr(SqliteStore, "_transaction", held_up)
    await (node := Node(sqlite_url, worker=0, create=True, timeout=60)).start(wait=False)
    assert await asyncio.to_thread(has_begun.wait, 60)
    await node.close()
    may_go_on.set()
    assert await asyncio.to_thread(has_ended.wait, 60)
    assert records.decode((await node.store.read()).fields)[1][0, 0].token is None
