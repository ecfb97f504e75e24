"""Every way to take an ID, behind the same awaited calls."""

import inspect

import ringid
from ringid import Client, Node, Segments, SyncClient, SyncNode, SyncSegments

SNOWFLAKES = ["Node", "Client", "prefetch", "SyncNode", "SyncClient", "module"]
EVERY = [*SNOWFLAKES, "Segments", "SyncSegments"]


class Source:
    def __init__(self, kind, store, server, counters, prefetch=0.05):
        self.kind, self.urls = kind, (store, server, counters)
        self.tag = ("order",) if "Segments" in kind else ()
        self.inner = {
            "Node": lambda: Node(store, timeout=60),
            "SyncNode": lambda: SyncNode(store, timeout=60),
            "Client": lambda: Client(server, timeout=60),
            "prefetch": lambda: Client(server, timeout=60, prefetch=prefetch),
            "SyncClient": lambda: SyncClient(server, timeout=60),
            "Segments": lambda: Segments(segments_url=counters, timeout=60),
            "SyncSegments": lambda: SyncSegments(segments_url=counters, timeout=60),
            "module": lambda: ringid.configure(store, timeout=60) or ringid,
        }[kind]()

    async def call(self, name, *arguments):
        result = getattr(self.inner, name)(*(self.tag if name.startswith("next") else ()), *arguments)
        return await result if inspect.isawaitable(result) else result

    async def closing(self, name):
        result = await self.call(name)
        await self.call("close")
        return result

    def token(self):
        """Of the node behind it, if there is one."""
        node = ringid.source._source.ids if self.kind == "module" else self.inner
        node = getattr(node, "inner", node)
        return node.session.keeper.me.token if isinstance(node, Node) else None

    async def take(self):
        runs = await self.call("next_runs", 3)
        return [
            *(id for run in runs for id in run),
            await self.call("next_id"),
            *await self.call("next_ids", 3),
        ]
