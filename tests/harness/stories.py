"""Whole nodes on virtual time, against a store that can be cut off and wiped."""

import asyncio
import functools
import inspect
import uuid
from random import Random

from ringid import Node, Unavailable
from ringid.core import records
from ringid.stores.memory import MemoryStore
from tests.harness.checks import unix_ms
from tests.harness.virtual import run_virtual, seeded_tokens


class Line(MemoryStore):
    """One node's way to the store. Unless `is_local`, it is like Redis: empty is not new."""

    is_cut = loses_replies = False
    delay_s = 0.001

    def __init__(self, world, is_local):
        super().__init__(world.url, "default", world.loop.wall)
        self.is_local, self.writes, self.widest_read = is_local, [], 0
        self.calls = []

    async def _travel(self, call):
        self.calls.append(call)
        await asyncio.sleep(self.delay_s)
        if self.is_cut:
            raise Unavailable("the line is cut")

    async def read(self, fields=None):
        await self._travel("read")
        reading = await super().read(fields)
        self.widest_read = max(self.widest_read, len(reading.fields))
        return reading

    async def write(self, write):
        await self._travel("write")
        self.writes.append(self._wall())
        outcome = await super().write(write)
        if self.loses_replies:
            raise Unavailable("the reply was lost")
        return outcome

    async def close(self):
        self.calls.append("close")


class World:
    def __init__(self):
        self.loop, self.url = asyncio.get_running_loop(), f"memory://{uuid.uuid4()}"
        self.rng = Random(0)
        self.fields = Line(self, True).fields

    def node(self, skew_s=0, is_local=True, is_costly=False, starts_short=False, **settings):
        skew = [skew_s]
        clocks = {"wall_clock": lambda: self.loop.wall() + skew[0], "monotonic_clock": self.loop.time}
        node = Node(store=Line(self, is_local), rng=Random(self.rng.random()), **clocks, **settings)
        node.skew, node.carryover.starts_short = skew, starts_short
        node.store.is_costly = is_costly
        return node

    async def start(self, **settings):
        await (node := self.node(**settings)).start()
        return node

    def kill(self, node):
        for task in node.session.tasks:
            task.cancel()

    def record(self, worker):
        return records.decode(self.fields)[1][0, worker]

    def ahead_s(self, node, id):
        return unix_ms(node.layout, id) / 1000 - self.loop.wall()


def story(test):
    """Run an async test on virtual time, with a new `World` as its first argument."""

    async def main(arguments):
        await test(World(), **arguments)

    @functools.wraps(test)
    def run(**arguments):
        with seeded_tokens(0):
            run_virtual(main(arguments))

    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return run
