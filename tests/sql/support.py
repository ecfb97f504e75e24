import asyncio
import shutil
from contextlib import asynccontextmanager

from ringid import Settings
from ringid.core.records import Write
from ringid.stores import open_store
from ringid.stores.base import Outcome


@asynccontextmanager
async def opened(url, **settings):
    store = open_store(Settings(url, **settings))
    try:
        yield store
    finally:
        await store.close()


async def prepare(store, field, value):
    reading = await store.read()
    return Write(field, value, reading.fields.get(field), reading.fields.get("header"), reading.incarnation)


async def put(store, field, value):
    assert await store.write(await prepare(store, field, value)) is Outcome.WRITTEN


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


def copy_files(server):
    server.run("cp", "-a", server.home / "data", server.home / "copy")


def start_from_the_copy(server):
    server.kill()
    shutil.rmtree(server.home / "data")
    (server.home / "copy").rename(server.home / "data")
    server.start()


def window_end_ms(node):
    """0 before the node's first grant."""
    status = node.status()
    left_ms = round(status["lease_left_seconds"] * 1000)
    return left_ms and status["now_ms"] + left_ms
