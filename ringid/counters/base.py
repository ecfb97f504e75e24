"""What a place that keeps counters must do. `Table` does it in SQL, and `MemoryCounters` for tests."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from ringid.counters.counter import Counter, Fetched, SegmentRequest
from ringid.errors import RingIdError

# What became of one request. None means that another transaction holds its row.
Answer = Fetched | RingIdError | None


class Counters(ABC):
    most_requests = 500  # in one call of `allocate`
    makes_tags = False  # whether a counter is made on first use
    on_doubt: Callable[[], None]  # the user sets it, to drop the IDs that it holds

    @abstractmethod
    async def allocate(self, requests: Sequence[SegmentRequest], *, waits: bool) -> list[Answer]:
        """Commit the requests' segments together. With `waits`, wait for rows that are locked."""

    async def watch(self) -> None:  # noqa: B027 - most places cannot fail over unnoticed
        """For as long as IDs are held, see to it that nobody else is given them."""

    @abstractmethod
    async def tags(self) -> set[str] | None:
        """None if there is no table."""

    @abstractmethod
    async def counters(self) -> list[Counter]: ...

    @abstractmethod
    async def create(self, counter: Counter) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Let go of connections. It can still be used afterwards."""

    @abstractmethod
    def delay_cause(self) -> str:
        """Why a call that is under way has no result yet."""
