"""Counters on `memory://`, for tests. One URL is one table within a process; `memory://name` is another."""

import dataclasses
import threading
from collections.abc import Sequence

from ringid._util import urls
from ringid._util.values import read_bool, show
from ringid.counters.base import Answer, Counters
from ringid.counters.counter import MAX_TAGS, Counter, Fetched, SegmentRequest, next_segment, unknown_tag
from ringid.errors import ConfigError, InvalidRequest, RingIdError
from ringid.lifecycle import process

_counters: dict[str, dict[str, Counter]] = {}
_serials: dict[str, dict[str, int]] = {}
_lock = threading.Lock()


class MemoryCounters(Counters):
    def __init__(self, url: str) -> None:
        name, _, option = url.partition("://")[2].partition("?")
        try:
            self.makes_tags = bool(option) and read_bool(option.removeprefix("create="))
        except ValueError:
            raise ConfigError(
                f"segments_url is '{urls.redact(url)}': expected no option but create=true"
            ) from None
        self._counters = _counters.setdefault(name.rstrip("/"), {})
        self._serials = _serials.setdefault(name.rstrip("/"), {})

    async def allocate(self, requests: Sequence[SegmentRequest], *, waits: bool) -> list[Answer]:
        outcomes: list[Answer] = []
        with _own_lock():
            for request in requests:
                try:
                    outcomes.append(self._grant(request))
                except RingIdError as error:
                    outcomes.append(error)
        return outcomes

    async def tags(self) -> set[str]:
        with _own_lock():
            return set(self._counters)

    async def counters(self) -> list[Counter]:
        with _own_lock():
            return [counter for _, counter in sorted(self._counters.items())]

    async def create(self, counter: Counter) -> None:
        with _own_lock():
            self._add(counter)

    async def next_serial(self, name: str) -> int:
        with _own_lock():
            number = self._serials[name] = self._serials.get(name, 0) + 1
        return number

    async def close(self) -> None:
        """The counters stay, as they would in a database."""

    def delay_cause(self) -> str:
        return "the event loop is too busy"

    def _add(self, counter: Counter) -> None:
        if counter.tag in self._counters:
            raise InvalidRequest(f"the tag {show(counter.tag)} already exists; it is unchanged")
        if len(self._counters) >= MAX_TAGS:
            raise ConfigError(f"memory:// has too many tags: at most {MAX_TAGS:,} are allowed")
        self._counters[counter.tag] = counter

    def _grant(self, request: SegmentRequest) -> Fetched:
        if request.tag not in self._counters:
            if not self.makes_tags:
                raise unknown_tag(request.tag)
            self._add(Counter(request.tag, 1, 1000, None))
        row = self._counters[request.tag]
        segment = next_segment(request, row.max_id, row.step)
        self._counters[request.tag] = dataclasses.replace(row, max_id=segment.stop)
        return segment, row.step


def _own_lock() -> threading.Lock:
    if process.IMPORTER.is_forked:
        raise ConfigError("memory:// would repeat IDs in a forked child: keep counters in a database")
    return _lock
