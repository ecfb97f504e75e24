"""The blocking classes and their base: thread-safe, and usable inside a running event loop.

Each opens on first use, and again on first use in a forked child. A call takes what is at hand on its
own thread, and goes over to the background loop only when it has to wait.
"""

import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypedDict, TypeVar, Unpack

from ringid._util import arrays
from ringid._util.runs import flatten
from ringid._util.values import SMALL_BATCH, check_count
from ringid.core.ring import Ring, TakesFromRing
from ringid.errors import Unavailable
from ringid.lifecycle import exits, forks
from ringid.lifecycle.call import Call
from ringid.lifecycle.loop import LoopThread, aside
from ringid.node import Node
from ringid.settings import SettingsArguments

if TYPE_CHECKING:
    from ringid.counters import Counter, Segments  # noqa: F401


class _Service(Protocol):
    async def start(self) -> None: ...
    async def close(self) -> None: ...


_Inner = TypeVar("_Inner", bound=_Service)
_Result = TypeVar("_Result")


@dataclass
class _Running(Generic[_Inner]):
    inner: _Inner
    thread: LoopThread
    started: Call[None]
    is_ready: bool = False
    pid: int = field(default_factory=os.getpid)

    def run(self, call: Coroutine[Any, Any, _Result]) -> _Result:
        return self.thread.run(call)

    def stop(self) -> None:
        self.started.cancel()  # it may be waiting for a whole lease
        try:
            self.thread.wait(self.thread.submit(self.inner.close()))
        finally:
            self.thread.stop()


class _Blocking(Generic[_Inner]):
    def __init__(self, make: Callable[[], _Inner]) -> None:
        super().__init__()
        self._make = make
        with forks.opening():
            self.inner = make()  # never started: each opening makes its own
        self._running: _Running[_Inner] | None = None
        self._is_closed = False
        forks.watch(self)

    def _own(self) -> _Running[_Inner] | None:
        """After a fork that skipped Python's hooks, a call would wait for ever on the parent's thread."""
        if (running := self._running) and running.pid != os.getpid():
            forks.catch_up()
        return self._running

    def _ready(self) -> _Running[_Inner] | None:
        running = self._own()
        return running if running and running.is_ready else None

    def _begin(self) -> _Running[_Inner]:
        """The attempt to open that is under way, or a new one. Callers that come together share it."""
        if (running := self._own()) and running.started.has_failed:
            self._shut(running)  # its caller was interrupted, and the error is old by now
        with forks.opening():
            if self._is_closed:
                raise Unavailable(f"this {type(self).__name__} is closed")
            if (running := self._running) is None:
                inner = self._make()
                if (running := self._running) is None:  # another greenlet may have come in meanwhile
                    self.inner, thread = inner, LoopThread()
                    running = self._running = _Running(inner, thread, thread.submit(inner.start()))
                    exits.at_exit(self._shut)
            return running

    def _open(self) -> _Running[_Inner]:
        if (running := self._own()) and running.is_ready:
            return running
        running = self._begin()
        try:
            running.thread.wait(running.started)
        except Exception:
            if running.started.has_failed:
                self._shut(running)
            raise
        running.is_ready = True
        return running

    async def _aopen(self) -> _Running[_Inner]:
        if running := self._ready():
            return running
        running = await aside(self._begin)
        try:
            await running.started.aresult()
        except Exception:
            await aside(lambda: self._shut(running))
            raise
        running.is_ready = True
        return running

    def _shut(self, only: _Running[_Inner] | None = None) -> None:
        with forks.opening():
            running = self._running
            if running is None or (only and only is not running):
                return
            self._running = None
            exits.forget(self._shut)
        running.stop()

    def start(self) -> None:
        """Open now rather than on first use."""
        self._is_closed = False
        self._open()

    def close(self) -> None:
        self._is_closed = True
        self._own()
        self._shut()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _after_fork(self) -> None:
        forks.keep_alive(self._running)
        self._running = None


class Batches(_Blocking[_Inner]):
    """For a node or a client."""

    def _runs(self, count: int, *key: Any) -> list[range]:
        count = check_count(count)
        running: Any = self._open()
        runs: list[range] = running.inner.next_runs_nowait(count, *key) if count <= SMALL_BATCH else []
        if missing := count - sum(map(len, runs)):
            runs += running.run(running.inner.next_runs(missing, *key))
        return runs

    async def _aruns(self, count: int, *key: Any) -> list[range]:
        count = check_count(count)
        running: Any = await self._aopen()
        runs: list[range] = running.inner.next_runs_nowait(count, *key) if count <= SMALL_BATCH else []
        if missing := count - sum(map(len, runs)):
            runs += await running.thread.arun(running.inner.next_runs(missing, *key))
        return runs

    def next_array(self, count: int, gene: int | None = None) -> "arrays.IdArray":
        """Up to 100,000,000 increasing IDs as a numpy array of int64. `timeout` applies to each million."""
        return arrays.fill(count, lambda part: self._runs(part, gene))


class SyncNode(Batches[Node], TakesFromRing, through="next_id"):
    """A `Node` for blocking code. It takes the same arguments."""

    def __init__(self, url: str | None = None, **settings: Unpack[SettingsArguments]) -> None:
        chosen = {**settings, **vars(Node(url, **settings).settings)}  # so that every opening gets the same
        self.floor_ms = 0  # the next opening issues only above this time
        self._starts_short = False

        def make() -> Node:
            node = Node(**chosen)
            node.floor_ms, node.starts_short = self.floor_ms, self._starts_short
            return node

        super().__init__(make)
        self.settings, self.layout = self.inner.settings, self.inner.layout

    def next_id(self, gene: int | None = None) -> int:
        """One ID. With `gene`, its low bits equal that key's."""
        self._taker.attach(ring := self.ring)
        return ring.take(None if gene is None else self.layout.gene_of(gene)) or self._runs(1, gene)[0][0]

    @property
    def ring(self) -> Ring:
        return self.inner.filler.ring

    def close(self) -> None:
        self._is_closed = True
        try:
            self.floor_ms = last_ms_of(self)
        finally:  # it raises in a signal handler that has interrupted a refill
            super().close()

    def next_ids(self, count: int, gene: int | None = None) -> list[int]:
        return flatten(self._runs(count, gene))

    def next_runs(self, count: int, gene: int | None = None) -> list[range]:
        return self._runs(count, gene)

    def status(self) -> dict[str, Any]:
        return self._open().inner.status()


def last_ms_of(node: SyncNode) -> int:
    """Make `node` issue no more from its ring, and return the end of the last tick that it has used."""
    filler = node.inner.filler
    return (
        node.floor_ms
        if node.ring.is_inherited
        else max(node.floor_ms, filler.close(Unavailable("the node is closed")))
    )


class _SegmentsArguments(TypedDict, total=False):
    timeout: float | str | None
    segments_url: str | None


class SyncSegments(_Blocking["Segments"]):
    """`Segments` for blocking code. It takes the same arguments."""

    def __init__(self, url: str | None = None, **options: Unpack[_SegmentsArguments]) -> None:
        from ringid.counters import Segments

        super().__init__(lambda: Segments(url, **options))

    def next_id(self, tag: str) -> int:
        running = self._open()
        try:
            return running.inner.next_id_nowait(tag)
        except Unavailable:
            pass
        return running.run(running.inner.next_id(tag))

    def next_ids(self, tag: str, count: int) -> list[int]:
        return flatten(self.next_runs(tag, count))

    def next_runs(self, tag: str, count: int) -> list[range]:
        running = self._open()
        return running.run(running.inner.next_runs(tag, count))

    async def _aruns(self, count: int, tag: str) -> list[range]:
        running = await self._aopen()
        held = running.inner.next_runs_nowait(tag, count)
        return held or await running.thread.arun(running.inner.next_runs(tag, count))

    def counters(self) -> "list[Counter]":
        running = self._open()
        return running.run(running.inner.counters())

    def status(self) -> list[dict[str, Any]]:
        return self._open().inner.status()

    def create(self, tag: str, start: int = 1, step: int = 1000, description: str | None = None) -> None:
        running = self._open()
        running.run(running.inner.create(tag, start=start, step=step, description=description))
