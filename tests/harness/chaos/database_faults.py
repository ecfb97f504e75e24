"""The faults that only PostgreSQL and MariaDB have."""

import asyncio
from contextlib import suppress

from tests.harness.chaos.faults import a_while
from tests.harness.chaos.terms import LEASE_S
from tests.harness.databases import PostgresCopy

RESTORE_TRIES = 10


async def _restart(stage, end, rng):
    async with stage.store.lock:
        await asyncio.to_thread(getattr(stage.store.server, end))
        await asyncio.sleep(rng.uniform(0, LEASE_S / 2))
        await asyncio.to_thread(stage.store.server.start)


async def crash(stage, host, rng):
    await _restart(stage, "kill", rng)


async def restart_the_database_cleanly(stage, host, rng):
    await _restart(stage, "stop", rng)


async def restore_an_old_dump(stage, host, rng):
    async with stage.store.lock:
        dump = await asyncio.to_thread(stage.store.server.dump)
    await a_while(rng)
    async with stage.store.lock:
        for _ in range(RESTORE_TRIES):
            with suppress(RuntimeError):  # a node may make the table, or write to it, at the same moment
                return await asyncio.to_thread(stage.store.server.restore, dump, *stage.store.restore_options)
        raise RuntimeError(f"the dump could not be restored in {RESTORE_TRIES} tries")


async def fail_over_to_a_lagging_replica(stage, host, rng):
    """PostgreSQL's replica has only a base backup. The nodes reach it before it is promoted."""
    async with stage.store.lock:
        replica = await asyncio.to_thread(PostgresCopy, stage.folder, stage.store.server)
    await a_while(rng)
    async with stage.store.lock:
        await asyncio.to_thread(stage.store.use, replica)
        for each in stage.hosts:
            each.to_store.redirect(replica.port)
        await asyncio.sleep(rng.uniform(0, LEASE_S / 2))
        await asyncio.to_thread(replica.promote)
