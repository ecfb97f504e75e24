"""`ringid.next_id()`: one source for the whole process, from `configure` or the environment."""

from typing import TYPE_CHECKING, Any, Unpack

from ringid import configured
from ringid._util import arrays
from ringid._util.runs import flatten
from ringid.core.ring import Taker, speed_up
from ringid.errors import InvalidRequest
from ringid.layout import Decoded
from ringid.lifecycle import forks, loop
from ringid.lifecycle.states import State
from ringid.node import Node
from ringid.settings import Settings, SettingsArguments
from ringid.sync.blocking import Blocking, SyncNode, SyncSegments
from ringid.sync.client import SyncClient


class _Source:
    """A client, or else a node and counters. Each is made when it is first needed, and opens itself."""

    def __init__(self) -> None:
        self.ids: SyncNode | SyncClient | None = None
        self.counters: SyncSegments | SyncClient | None = None
        self.watched: dict[str, Any] = {}  # the async objects that have a status without I/O
        self._closed_nodes: dict[tuple[object, ...], Node] = {}  # the last of each namespace

    def existing(self, gene: int | None, tag: str | None) -> Blocking[Any] | None:
        if gene is not None and tag is not None:
            raise InvalidRequest("a counter's IDs cannot carry a gene: give gene or tag, not both")
        return self.ids if tag is None else self.counters

    def get(self, gene: int | None, tag: str | None) -> Any:
        while not (found := self.existing(gene, tag)):
            forks.building(self._make, tag)
        return found

    def _make(self, tag: str | None) -> None:
        if self.existing(None, tag):
            return
        chosen = Settings.load(**(arguments := configured.arguments()))
        # Each `or` is for another greenlet, which may have come in while this one was loading a module.
        if chosen.names_servers:
            client = SyncClient(**arguments)
            self.ids, self.counters = self.ids or client, self.counters or client
        elif tag is None:
            node = self._new_node(arguments)
            self.ids = self.ids or node
            self.watched["node"] = self.ids.inner
        else:
            segments = SyncSegments(chosen.segments_url, timeout=chosen.timeout)
            self.counters = self.counters or segments
            self.watched["segments"] = self.counters.inner

    def _new_node(self, arguments: dict[str, Any]) -> SyncNode:
        node = SyncNode(**arguments)
        carryover = node.inner.carryover
        carryover.starts_short = True  # the process may be one job, which ends without giving its lease back
        if earlier := self._closed_nodes.get(_namespace_of(node.settings)):
            earlier.lifecycle.stop()  # whoever closes it may not have got that far
            carryover.floor_ms = earlier.carryover.floor_ms
            carryover.applicant = earlier.carryover.applicant if earlier.settings == node.settings else None
        return node

    def detach(self) -> list[Blocking[Any]]:
        """Hand over what is to be closed."""
        if node := self.watched.get("node"):
            self._closed_nodes[_namespace_of(node.settings)] = node
        made, self.ids, self.counters, self.watched = (self.ids, self.counters), None, None, {}
        return [each for each in made if each]


def _namespace_of(chosen: Settings) -> tuple[object, ...]:
    return chosen.url, chosen.namespace, chosen.layout


def _key(gene: int | None, tag: str | None) -> dict[str, Any]:
    return {"gene": gene} if tag is None else {"tag": tag}


_source = _Source()


def settings() -> Settings:
    """The settings of the process-wide source. Reading them opens nothing."""
    return ids.settings if (ids := _source.ids) else Settings.load(**configured.arguments())


def next_id(gene: int | None = None, tag: str | None = None) -> int:
    """One ID, from any thread. The first call opens the source, and so does the first in a forked child."""
    source = _source.get(gene, tag)
    id: int = source.next_id(gene) if tag is None else source.next_id(tag=tag)
    if tag is None:
        _taker.attach(source.inner.ring)
    return id


next_id.__module__ = "ringid"  # the name that Django's migrations and pickles then hold
_taker: Taker
_taker, _next_id = speed_up(next_id)
if not TYPE_CHECKING:
    next_id = _next_id


def next_ids(count: int, gene: int | None = None, tag: str | None = None) -> list[int]:
    """`count` increasing IDs."""
    return flatten(next_runs(count, gene, tag))


def next_runs(count: int, gene: int | None = None, tag: str | None = None) -> list[range]:
    """The same as `next_ids`, as ranges, which cost almost nothing per ID."""
    runs: list[range] = _source.get(gene, tag).runs(count, **_key(gene, tag))
    return runs


def next_array(count: int, gene: int | None = None) -> "arrays.IdArray":
    """Up to 100,000,000 increasing IDs as a numpy array of int64. `timeout` applies to each million."""
    return arrays.fill(count, lambda part: next_runs(part, gene))


async def anext_id(gene: int | None = None, tag: str | None = None) -> int:
    """`next_id` for a coroutine on any asyncio loop. It suspends only when no ID is at hand."""
    if gene is None is tag and (ids := _source.ids) and (ring := ids.inner.ring) and (id := ring.take()):
        return id
    return (await _aruns(1, gene, tag))[0][0]


async def anext_ids(count: int, gene: int | None = None, tag: str | None = None) -> list[int]:
    """`next_ids` for a coroutine on any asyncio loop."""
    return flatten(await _aruns(count, gene, tag))


async def _aruns(count: int, gene: int | None, tag: str | None) -> list[range]:
    source = _source.existing(gene, tag) or await loop.in_thread(lambda: _source.get(gene, tag))
    return await source.aruns(count, **_key(gene, tag))


def decode(id: int | str) -> Decoded:
    """The fields of an ID, by the configured layout. It opens nothing."""
    return settings().layout.decode(id)


def status() -> dict[str, Any]:
    """The status of the source's `node` and `segments`, each None unless it is open. It does no I/O."""
    opened = {
        name: part for name, part in _source.watched.copy().items() if part.lifecycle.state is not State.NEW
    }
    return {name: opened[name].status() if name in opened else None for name in ("node", "segments")}


def configure(url: str | None = None, **settings: Unpack[SettingsArguments]) -> None:
    """Set the source of `next_id` from code. What is not given comes from the environment.

    It checks the settings, closes the previous source, and connects to nothing.
    """
    Settings.load(url, **settings)
    replace_arguments({"url": url, **settings})


def replace_arguments(given: dict[str, Any]) -> None:
    configured.given = given
    close()


def close() -> None:
    """Give the lease back now. A later `next_id` opens the source again."""
    for each in forks.building(_source.detach):
        each.close()
