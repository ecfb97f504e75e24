"""A server's recent past, so that a page which is opened after a fault still shows it.

It looks at the service's status once a second, or less often with many tags. All that it keeps is bounded.
"""

import asyncio
import re
from collections import deque
from dataclasses import dataclass
from typing import Any

from ringid._util.background import keep_running
from ringid._util.clocks import ReadClock, real_monotonic, real_wall
from ringid.server.http.page import counters
from ringid.server.http.page.verdict import Concern, Level, Verdict, judge
from ringid.server.service import Service

SAMPLE_S = 1.0
TAGS_PER_SAMPLE = 1000  # more lengthen the pause in proportion, so looking takes a fixed share of the time
SPAN_S = 300
MAX_EVENTS = 50
RATE_SAMPLES = 30  # over which a counter's rate is taken
REPEAT_S = 60  # a mishap that recurs within this is one event

_CALLERS_ERRORS = ("InvalidRequest", "InvalidId", "UnknownTag", "Unauthorized")
_FAILED_RENEWAL = "An attempt to renew the lease failed, and the next succeeded."


@dataclass(frozen=True, slots=True)
class Sample:
    at_mono: float
    level: Level
    ids_per_second: float
    seconds_left: float
    borrowed_seconds: float


@dataclass(slots=True)
class Event:
    at_ms: float
    at_mono: float
    level: Level
    text: str
    times: int = 1
    last_mono: float = 0


class Recorder:
    def __init__(self, service: Service, monotonic: ReadClock = real_monotonic) -> None:
        self.samples: deque[Sample] = deque(maxlen=round(SPAN_S / SAMPLE_S) + 1)
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)  # the latest first
        self._service, self._monotonic = service, monotonic
        self._task: asyncio.Task[None] | None = None
        self.now_ms = self.now_mono = 0.0  # of the latest look
        self._concerns: dict[str, Concern] = {}
        self._mishaps: dict[str, int] | None = None
        self._issued = self._tags = 0
        self._issued_by_counter: dict[tuple[str, bool], deque[tuple[float, int]]] = {}  # of failing ones

    def start(self) -> None:
        self._task = asyncio.create_task(keep_running(self._look_on, "the status page's recorder"))

    async def close(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def _look_on(self) -> None:
        while True:
            self.note(await self._service.status())
            await asyncio.sleep(SAMPLE_S * max(1, self._tags / TAGS_PER_SAMPLE))

    def note(self, status: dict[str, Any]) -> Verdict:
        """What the server's status means. What has changed is noted, so the events are as new."""
        self.now_mono = self._monotonic()
        self.now_ms = status["node"]["now_ms"] if status["node"] else real_wall() * 1000
        verdict = judge(status, self._service.settings, self._rate_of)
        self._note_mishaps(status, verdict)
        self._note_changes({concern.topic: concern for concern in reversed(verdict.concerns)})
        # A timer may run a little early.
        if not self.samples or self.now_mono - self.samples[-1].at_mono >= 0.95 * SAMPLE_S:
            self._sample(status, verdict)
        return verdict

    def _add(self, level: Level, text: str, times: int = 1) -> None:
        self.events.appendleft(Event(self.now_ms, self.now_mono, level, text, times, self.now_mono))

    def _note_changes(self, concerns: dict[str, Concern]) -> None:
        for topic, old in self._concerns.items():
            if topic not in concerns:
                self._add("good", old.ending)
        for topic, new in concerns.items():
            if topic not in self._concerns or _gist(new) != _gist(self._concerns[topic]):
                self._add(new.level, f"{new.state}: {new.cause}")
        self._concerns = concerns

    def _note_mishaps(self, status: dict[str, Any], verdict: Verdict) -> None:
        """What can begin and end between two looks is known by its count."""
        earlier, self._mishaps = self._mishaps, _count_mishaps(status)
        if earlier is None:
            self._add("good", "The server started.")
            return
        if "node" in self._concerns or any(concern.topic == "node" for concern in verdict.concerns):
            earlier[_FAILED_RENEWAL] = self._mishaps[_FAILED_RENEWAL]  # the node's state says more
        for text, count in self._mishaps.items():
            if (times := count - earlier.get(text, 0)) > 0:
                same = next((event for event in self.events if event.text == text), None)
                if same and self.now_mono - same.last_mono < REPEAT_S:
                    same.times, same.last_mono = same.times + times, self.now_mono
                else:
                    self._add("warn", text, times)

    def _sample(self, status: dict[str, Any], verdict: Verdict) -> None:
        node, in_use = status["node"] or {}, status["segments"] or ()
        issued = sum(part["issued"] for part in (node, node.get("fallback"), *in_use) if part)
        rate = (issued - self._issued) / (self.now_mono - self.samples[-1].at_mono) if self.samples else 0
        self._issued, self._tags = issued, len(in_use)
        left_s, borrowed_s = node.get("lease_left_seconds", 0), node.get("borrowed_seconds", 0)
        self.samples.append(Sample(self.now_mono, verdict.top.level, max(0, rate), left_s, borrowed_s))
        earlier, self._issued_by_counter = self._issued_by_counter, {}
        for row in counters.notable(status, self._service.settings.fallback_tag):
            if row.is_failing and row.held:
                counts = self._issued_by_counter[row.key] = earlier.get(row.key) or deque(maxlen=RATE_SAMPLES)
                counts.append((self.now_mono, row.held["issued"]))

    def _rate_of(self, row: counters.Row) -> float:
        counts = self._issued_by_counter.get(row.key)
        if not counts or len(counts) < 2:
            return 0
        return (counts[-1][1] - counts[0][1]) / (counts[-1][0] - counts[0][0])


def _gist(concern: Concern) -> tuple[str, str]:
    """Without its figures, since a cause that differs only in a time or a count is no news."""
    return concern.state, re.sub(r"[0-9]+", "", concern.cause)


def _count_mishaps(status: dict[str, Any]) -> dict[str, int]:
    found = {
        f"A request failed with {kind}.": count
        for kind, count in status["errors"].items()
        if kind not in _CALLERS_ERRORS
    }
    if node := status["node"]:
        found[_FAILED_RENEWAL] = node["renewal_failures"]
        found["The node found its lease gone, and claimed again."] = node["leases_lost"]
        found["The wall clock made a large step."] = node["clock_steps"]["ignored"]
        found["The store confirmed a large step of the clock."] = node["clock_steps"]["accepted"]
    return found
