"""Which leases the page shows, and where each lies against now."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from ringid.node.keeper import FIRST_SHORT_MS, SHORT_FOR_S, renewal_interval
from ringid.server.http.page.words import duration
from ringid.settings import Settings

MAX_ENDED = 10
NEW_HOLDER_S = (
    FIRST_SHORT_MS / 1000 + SHORT_FOR_S
)  # the most that a node which starts with short checkpoints asks for


@dataclass(frozen=True)
class Timeline:
    """It begins now, since the past of a window may be older than its holder."""

    now_ms: int
    reach_ms: float

    def percent(self, unix_ms: int) -> float:
        return round(min(100, max(0, 100 * (unix_ms - self.now_ms) / self.reach_ms)), 2)

    def relative(self, unix_ms: int) -> str:
        span = duration(abs(unix_ms - self.now_ms) / 1000)
        return f"in {span}" if unix_ms > self.now_ms else f"{span} ago"


@dataclass(frozen=True)
class Leases:
    report: dict[str, Any]
    timeline: Timeline
    held: list[dict[str, Any]]
    ended: list[dict[str, Any]]
    left_out: int


class _Sighting(NamedTuple):
    """A checkpoint, which was written between two readings of the store. No clock's step moves those."""

    checkpoint_ms: int
    after_ms: float
    by_ms: float


class LeaseWatch:
    """Tells live holders from silent ones. A record does not say when it was written.

    A checkpoint nearly a lease ahead is fresh. A nearer one is old, unless its holder has just started and
    asks for little, or has a slow clock. So a near one is judged by whether it moves between readings.
    """

    def __init__(self, settings: Settings, is_costly: bool = False) -> None:
        self._settings, self._is_costly = settings, is_costly
        self._sightings: dict[tuple[int | None, int], _Sighting] = {}
        self._read_ms = -inf

    def arrange(self, report: dict[str, Any], node: dict[str, Any], mono_ms: float) -> Leases:
        """This node comes first, then the holders that are not seen to renew, then the live ones."""
        now_ms, lease_ms = report["now_ms"], report["lease_ms"] or 1000 * self._settings.lease
        earlier, self._sightings = self._sightings, {}
        held, ended = [], []
        for worker in report["workers"]:
            if worker["state"] != "held":
                ended.append(worker | {"is_own": False, "look": worker["state"]})
                continue
            worker_key = worker["datacenter"], worker["worker"]
            seen = earlier.get(worker_key)
            if not seen or seen.checkpoint_ms != worker["checkpoint_ms"]:
                seen = _Sighting(worker["checkpoint_ms"], self._read_ms, mono_ms)
            self._sightings[worker_key] = seen
            is_own = (*worker_key, worker["holder"]) == (node["datacenter"], node["worker"], node["holder"])
            look = self._look_of(seen, now_ms, mono_ms, lease_ms)
            if is_own:
                look = (
                    "own" if node["state"] == "ready" else "silent" if node["state"] == "degraded" else look
                )
            held.append(worker | {"is_own": is_own, "look": look})
        self._read_ms = mono_ms
        held.sort(key=lambda row: (not row["is_own"], row["look"] == "held"))
        ended.sort(key=lambda row: -row["checkpoint_ms"])
        left_out = max(0, len(ended) - MAX_ENDED)
        return Leases(report, Timeline(now_ms, 1.25 * lease_ms), held, ended[:MAX_ENDED], left_out)

    def _look_of(self, seen: _Sighting, now_ms: int, mono_ms: float, lease_ms: float) -> str:
        patience_ms = 1000 * (2 * renewal_interval(lease_ms / 1000, self._is_costly))
        skew_ms = min(1000 * self._settings.max_skew, lease_ms / 4)
        left_ms = seen.checkpoint_ms - now_ms
        if left_ms >= lease_ms - patience_ms - skew_ms or mono_ms - seen.after_ms <= patience_ms:
            return "held"
        is_beyond_a_new_holder = left_ms > 1000 * (NEW_HOLDER_S + self._settings.max_borrow) + skew_ms
        return "silent" if is_beyond_a_new_holder or mono_ms - seen.by_ms > patience_ms else "unsure"
