"""`ringid.next_id()`: one source for the whole process, from `configure` or the environment."""

from typing import TYPE_CHECKING, Any, Unpack, cast

from ringid import configured
from ringid._util import arrays
from ringid._util.runs import flatten
from ringid.core.ring import speed_up
from ringid.errors import InvalidRequest
from ringid.layout import Decoded
from ringid.lifecycle import forks
from ringid.lifecycle.loop import aside
from ringid.settings import Settings, SettingsArguments
from ringid.sync.blocking import SyncNode, SyncSegments, last_ms_of
from ringid.sync.client import SyncClient

_source: SyncNode | SyncClient | None = None
_segments: SyncSegments | None = None
_floors_ms: dict[tuple[object, ...], int] = {}  # for each namespace, where its last closed node stopped


def settings() -> Settings:
    """The settings of the process-wide source. Reading them opens nothing."""
    return _source.settings if _source else Settings.load(**configured.arguments())


def next_id(gene: int | None = None, tag: str | None = None) -> int:
    """One ID, from any thread. The first call opens the source, and so does the first in a forked child."""
    source = _source_for(gene, tag)
    if isinstance(source, SyncSegments):
        return source.next_id(cast(str, tag))
    id = source.next_id(gene, tag) if isinstance(source, SyncClient) else source.next_id(gene)
    _taker.attach(source.ring)
    return id


next_id.__module__ = "ringid"  # the name that Django's migrations and pickles then hold
_taker, _next_id = speed_up(next_id)
if not TYPE_CHECKING:
    next_id = _next_id


def next_ids(count: int, gene: int | None = None, tag: str | None = None) -> list[int]:
    """`count` increasing IDs."""
    return flatten(next_runs(count, gene, tag))


def next_runs(count: int, gene: int | None = None, tag: str | None = None) -> list[range]:
    """The same as `next_ids`, as ranges, which cost almost nothing per ID."""
    source = _source_for(gene, tag)
    if isinstance(source, SyncClient):
        return source.next_runs(count, gene, tag)
    if isinstance(source, SyncSegments):
        return source.next_runs(cast(str, tag), count)
    return source.next_runs(count, gene)


def next_array(count: int, gene: int | None = None) -> "arrays.IdArray":
    """Up to 100,000,000 increasing IDs as a numpy array of int64. `timeout` applies to each million."""
    return arrays.fill(count, lambda part: next_runs(part, gene))


async def anext_id(gene: int | None = None, tag: str | None = None) -> int:
    """`next_id` for a coroutine on any event loop. It suspends only when no ID is at hand."""
    if gene is None and tag is None and (source := _source) and (ring := source.ring) and (id := ring.take()):
        return id
    return (await _aruns(1, gene, tag))[0][0]


async def anext_ids(count: int, gene: int | None = None, tag: str | None = None) -> list[int]:
    """`next_ids` for a coroutine on any event loop."""
    return flatten(await _aruns(count, gene, tag))


async def _aruns(count: int, gene: int | None, tag: str | None) -> list[range]:
    source = _existing(gene, tag) or await aside(lambda: _source_for(gene, tag))
    if isinstance(source, SyncClient):
        return await source._aruns(count, gene, tag)
    if isinstance(source, SyncSegments):
        return await source._aruns(count, cast(str, tag))
    return await source._aruns(count, gene)


def decode(id: int | str) -> Decoded:
    """The fields of an ID, by the configured layout. It opens nothing."""
    return settings().layout.decode(id)


def _existing(gene: int | None, tag: str | None) -> SyncNode | SyncClient | SyncSegments | None:
    if gene is not None and tag is not None:
        raise InvalidRequest("a counter's IDs cannot carry a gene: give gene or tag, not both")
    if (source := _source) and (tag is None or isinstance(source, SyncClient)):
        return source
    return None if tag is None else _segments


def _source_for(gene: int | None, tag: str | None) -> SyncNode | SyncClient | SyncSegments:
    global _source, _segments
    if source := _existing(gene, tag):
        return source
    with forks.opening():
        if source := _existing(gene, tag):
            return source
        chosen = Settings.load(**configured.arguments())
        if tag is None or chosen.names_servers:
            new = SyncClient(**configured.arguments()) if chosen.names_servers else _new_node(chosen)
            _source = _source or new  # another greenlet may have come in meanwhile
            return _source
        counters = SyncSegments(chosen.segments_url, timeout=chosen.timeout)
        _segments = _segments or counters
        return _segments


def _new_node(chosen: Settings) -> SyncNode:
    node = SyncNode(**configured.arguments())
    node.floor_ms = _floors_ms.get(_namespace_of(chosen), 0)
    node._starts_short = True  # the process may be one job, which ends without giving its lease back
    return node


def _namespace_of(chosen: Settings) -> tuple[object, ...]:
    return chosen.url, chosen.namespace, chosen.layout


def configure(url: str | None = None, **settings: Unpack[SettingsArguments]) -> None:
    """Set the source of `next_id` from code. What is not given comes from the environment.

    It checks the settings, closes the previous source, and connects to nothing.
    """
    Settings.load(url, **settings)
    replace_arguments({"url": url, **settings})


def replace_arguments(given: dict[str, Any]) -> None:
    with forks.opening():
        configured.given = given
    close()


def close() -> None:
    """Give the lease back now. A later `next_id` opens the source again."""
    global _source, _segments
    with forks.opening():
        if isinstance(_source, SyncNode):  # before another thread can open its successor
            _floors_ms[_namespace_of(_source.settings)] = last_ms_of(_source)
        opened, _source, _segments = (_source, _segments), None, None
    for each in filter(None, opened):
        each.close()
