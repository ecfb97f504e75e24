"""The blocking classes and their base: thread-safe, and usable inside a running event loop.

Each wraps one async object for life. A call takes what is at hand on its own thread, and goes over to
ringid's loop only when it has to wait, which is also where the object opens.
"""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack

from ringid._util import arrays
from ringid._util.runs import flatten
from ringid._util.values import SMALL_BATCH, check_count
from ringid.core.ring import TakesFromRing
from ringid.errors import RingIdError
from ringid.lifecycle import forks, loop
from ringid.lifecycle.states import Managed, State
from ringid.node import Node
from ringid.settings import SettingsArguments

if TYPE_CHECKING:
    from ringid.counters import Counter, Segments

_Inner = TypeVar("_Inner", bound=Managed[Any])
_Result = TypeVar("_Result")


class Blocking(Generic[_Inner]):
    def __init__(self, make: Callable[[], _Inner]) -> None:
        super().__init__()
        self.inner = forks.building(make)

    def start(self) -> None:
        """Open now rather than on first use, or again after `close`."""
        loop.run(self.inner.start())

    def close(self) -> None:
        """Give back or drop all that it holds. Calls that are waiting raise `Unavailable`."""
        try:
            if self.inner.lifecycle.stop():
                loop.run(self.inner.close())
        except BaseException:  # it was interrupted, or this thread may not wait
            self.inner.lifecycle.close_soon()
            raise

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, call: Callable[..., Coroutine[Any, Any, _Result]], *values: Any, **named: Any) -> _Result:
        self.inner.lifecycle.check_not_closed()
        return loop.run(call(*values, **named))

    def _at_hand(self, count: int, key: dict[str, Any]) -> tuple[list[range], int]:
        """The IDs that need no waiting, and how many are missing."""
        inner: Any = self.inner
        count = check_count(count)
        runs = inner.next_runs_nowait(count=count, **key) if count <= SMALL_BATCH else []
        if (missing := count - sum(map(len, runs))) or not count:
            inner.lifecycle.check_not_closed()
        return runs, missing

    def runs(self, count: int, **key: Any) -> list[range]:
        """`next_runs`, with the gene or the tag by name."""
        runs, missing = self._at_hand(count, key)
        return runs + loop.run(self.inner.next_runs(count=missing, **key)) if missing else runs  # type: ignore[attr-defined]

    async def aruns(self, count: int, **key: Any) -> list[range]:
        """`runs` for a coroutine on any asyncio loop."""
        runs, missing = self._at_hand(count, key)
        return runs + await loop.arun(self.inner.next_runs(count=missing, **key)) if missing else runs  # type: ignore[attr-defined]


class SyncNode(Blocking[Node], TakesFromRing, through="next_id"):
    """A `Node` for blocking code. It takes the same arguments."""

    def __init__(self, url: str | None = None, **settings: Unpack[SettingsArguments]) -> None:
        super().__init__(lambda: Node(url, **settings))
        self.settings, self.layout = self.inner.settings, self.inner.layout

    def next_id(self, gene: int | None = None) -> int:
        """One ID. With `gene`, its low bits equal that key's."""
        self._taker.attach(ring := self.inner.ring)
        return ring.take(None if gene is None else self.layout.gene_of(gene)) or self.runs(1, gene=gene)[0][0]

    def next_ids(self, count: int, gene: int | None = None) -> list[int]:
        return flatten(self.runs(count, gene=gene))

    def next_runs(self, count: int, gene: int | None = None) -> list[range]:
        return self.runs(count, gene=gene)

    def next_array(self, count: int, gene: int | None = None) -> "arrays.IdArray":
        return arrays.fill(count, lambda part: self.runs(part, gene=gene))

    def status(self) -> dict[str, Any]:
        """As `Node.status`, but it opens a node that was never opened."""
        if self.inner.lifecycle.state is State.NEW:
            self._run(self.inner.next_runs, 0)
        return self.inner.status()


class _SegmentsArguments(TypedDict, total=False):
    timeout: float | str | None
    segments_url: str | None


class SyncSegments(Blocking["Segments"]):
    """`Segments` for blocking code. It takes the same arguments."""

    def __init__(self, url: str | None = None, **options: Unpack[_SegmentsArguments]) -> None:
        def make() -> "Segments":
            from ringid.counters import Segments

            return Segments(url, **options)

        super().__init__(make)

    def next_id(self, tag: str) -> int:
        try:
            return self.inner.next_id_nowait(tag)
        except RingIdError:
            pass
        return self._run(self.inner.next_id, tag)

    def next_ids(self, tag: str, count: int) -> list[int]:
        return flatten(self.runs(count, tag=tag))

    def next_runs(self, tag: str, count: int) -> list[range]:
        return self.runs(count, tag=tag)

    def counters(self) -> "list[Counter]":
        return self._run(self.inner.counters)

    def status(self) -> list[dict[str, Any]]:
        return self.inner.status()

    def create(self, tag: str, start: int = 1, step: int = 1000, description: str | None = None) -> None:
        self._run(self.inner.create, tag, start, step, description)
