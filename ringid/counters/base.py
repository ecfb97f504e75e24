"""What a place that keeps counters must do. `Table` does it in SQL, and `MemoryCounters` for tests."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ringid.counters.counter import Counter, Fetched, SegmentRequest
from ringid.errors import RingIdError

# What became of one request. None means that another transaction holds its row.
Answer = Fetched | RingIdError | None


class Counters(ABC):
    most_requests = 500  # in one call of `allocate`
    makes_tags = False  # whether a counter is made on first use

    @abstractmethod
    async def allocate(self, requests: Sequence[SegmentRequest], *, waits: bool) -> list[Answer]:
        """Commit the requests' segments together. With `waits`, wait for rows that are locked."""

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
