"""What is the matter with a server, worst first. The top line and the list of events both come from here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ringid._util.values import show
from ringid.server.http.page import counters
from ringid.server.http.page.words import duration, sentence, time_of_day
from ringid.settings import Settings

Level = Literal["good", "warn", "starting", "bad"]
LEVELS: tuple[Level, ...] = get_args(Level)

RateOf = Callable[[counters.Row], float]  # IDs a second, of late

_NODE_STATES: dict[str, tuple[Level, str]] = {
    "starting": ("bad", "Starting"),
    "degraded": ("warn", "Degraded"),
    "fallback": ("warn", "On the fallback counter"),
    "unavailable": ("bad", "Unavailable"),
    "closed": ("bad", "Closed"),
}


@dataclass(frozen=True)
class Concern:
    topic: str  # there is at most one concern on each
    level: Level
    state: str
    cause: str
    ending: str = ""  # what to say when it is over
    outlook: str = ""  # how long IDs will last, if this concern decides that
    advice: str = ""
    is_remark: bool = False  # it stops no ID, and comes first only when the node is ready


@dataclass(frozen=True)
class Verdict:
    """`concerns` are in order, so the first is the top line."""

    concerns: list[Concern]
    node_outlook: str

    @property
    def top(self) -> Concern:
        return self.concerns[0] if self.concerns else Concern("node", "good", "Ready", "")

    @property
    def state(self) -> str:
        return f"Ready, {self.top.state.lower()}" if self.top.is_remark else self.top.state

    @property
    def outlook(self) -> str:
        return self.top.outlook or self.node_outlook

    def with_more(self, *more: Concern) -> "Verdict":
        ordered = sorted([*self.concerns, *more], key=lambda concern: -LEVELS.index(concern.level))
        return Verdict(ordered, self.node_outlook)


def judge(status: dict[str, Any], settings: Settings, rate_of: RateOf) -> Verdict:
    """From `Service.status()` alone, so it costs no I/O."""
    node, rows = status["node"], counters.notable(status, settings.fallback_tag)
    outlook = (
        _node_outlook(node, next((row for row in rows if row.is_fallback), None), rate_of) if node else ""
    )
    found = [*_of_node(node, outlook)] if node else []
    found += _of_counters([row for row in rows if row.is_failing], rate_of)
    found += _of_time(node, settings) if node else ()
    return Verdict([], outlook).with_more(*found)


def _node_outlook(node: dict[str, Any], fallback: counters.Row | None, rate_of: RateOf) -> str:
    left = duration(node["lease_left_seconds"])
    if node["state"] == "ready":
        return f"IDs would last {left} without the store"
    if node["state"] == "degraded":
        has_fallback = fallback and fallback.state != "unavailable"
        return f"IDs for {left} more" + (", then the fallback counter" if has_fallback else "")
    if node["state"] == "fallback" and fallback:
        if fallback.is_failing:
            return _stock(fallback, rate_of)
        return "IDs for as long as its database answers"
    return "No snowflake IDs are served"


def _stock(row: counters.Row, rate_of: RateOf) -> str:
    if not (left := row.held["left"] if row.held else 0):
        return f"No IDs for {show(row.tag)}"
    lasting = f", about {duration(left / rate)} at this rate" if (rate := rate_of(row)) else ""
    return f"{left:,} IDs left for {show(row.tag)}{lasting}"


def _of_node(node: dict[str, Any], outlook: str) -> Iterator[Concern]:
    if node["state"] != "ready":
        level, state = _NODE_STATES[node["state"]]
        if node["state"] == "starting" and not node["renewal_failures"]:
            level = "starting"  # nothing has gone wrong
        advice = {
            "degraded": "Do not restart this server: a new process could not get a lease.",
            "fallback": "These IDs are unique, but carry no time and sort below all others.",
            "unavailable": "It recovers by itself once the cause is mended.",
        }.get(node["state"], "")
        ending = "Ready: the store has granted a lease, and the node issues snowflake IDs."
        yield Concern("node", level, state, sentence(node["cause"]), ending, outlook, advice)


def _of_counters(failing: list[counters.Row], rate_of: RateOf) -> Iterator[Concern]:
    for is_fallback, name in ((False, "counter"), (True, "fallback counter")):
        if not (rows := [row for row in failing if row.is_fallback == is_fallback]):
            continue
        worst, more = rows[0], len(rows) - 1
        error = worst.held and worst.held["error"]
        is_empty = worst.state == "unavailable"
        yield Concern(
            name,
            "bad" if is_empty and not is_fallback else "warn",  # a spare that is missing refuses no call
            f"{name.capitalize()} {'unavailable' if is_empty else 'failing'}",
            sentence(f"cannot fetch for {show(worst.tag)}{f' and {more:,} more' if more else ''}: {error}"),
            f"Recovered: {'the' if is_fallback else 'every'} {name} can be fetched again.",
            "" if is_fallback else _stock(worst, rate_of),
            "" if is_empty else "Do not restart this server: it would drop the IDs that it holds.",
        )


def of_missing(tags: set[str]) -> Concern:
    more = f" and {len(tags) - 1:,} more" if len(tags) > 1 else ""
    cause = f"The table has lost {show(min(tags, key=str))}{more}, or is gone. No more can be fetched."
    advice = "A counter that is made again repeats IDs, unless it starts above all that it has given."
    return Concern("table", "warn", "Counters missing", cause, advice=advice)


def _of_time(node: dict[str, Any], settings: Settings) -> Iterator[Concern]:
    def concern(state: str, cause: str, ending: str) -> Concern:
        return Concern(state, "warn", state.capitalize(), cause, ending, is_remark=True)

    if node["fence_ms"] > node["now_ms"]:
        yield concern(
            "fenced",
            f"The store was empty, may have lost writes or got a longer lease, so it has a fence at "
            f"{time_of_day(node['fence_ms'])} UTC. IDs stay unique, but may carry times ahead of the clock.",
            "The fence has passed.",
        )
    if node["clock_in_doubt"]:
        yield concern(
            "clock in doubt",
            "The wall clock made a large step, which the store has not confirmed.",
            "The clock is trusted again.",
        )
    if abs(node["skew_seconds"]) > settings.max_skew:
        yield concern(
            "clock skewed",
            f"The clock is {node['skew_seconds']:+.1f} s from the store's, beyond max_skew, so the node "
            "could not claim a lease again.",
            "The clock agrees with the store's again.",
        )
