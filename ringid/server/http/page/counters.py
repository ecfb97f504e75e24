"""The counters that this server uses, its fallback among them, and those that are only in the table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ringid._util.values import MAX_ID
from ringid.server.http.probes import FAILING

if TYPE_CHECKING:
    from ringid.counters.counter import Counter

_NEVER_FETCHED: dict[str, Any] = {
    "state": "unavailable",
    "error": "its database has not answered since the server started",
    **dict.fromkeys(("left", "step", "issued", "waits", "fetch_failures"), 0),
}


@dataclass(slots=True)
class Row:
    tag: str
    state: str
    held: dict[str, Any] | None = None  # its entry in the server's status
    stored: "Counter | None" = None
    is_fallback: bool = False

    @property
    def is_failing(self) -> bool:
        return self.state in FAILING

    @property
    def key(self) -> tuple[str, bool]:
        """The fallback has a buffer of its own, even where callers ask for the same tag."""
        return self.tag, self.is_fallback


def notable(status: dict[str, Any], fallback_tag: str | None) -> list[Row]:
    """The fallback, and those that fail. The worst come first."""
    rows = [
        Row(held["tag"], held["state"], held) for held in status["segments"] or () if held["state"] in FAILING
    ]
    if status["node"] and fallback_tag:
        held = status["node"]["fallback"] or _NEVER_FETCHED
        rows.insert(0, Row(fallback_tag, held["state"], held, is_fallback=True))
    return sorted(rows, key=lambda row: (row.state != "unavailable", not row.is_failing))


def listed(
    status: dict[str, Any],
    fallback_tag: str | None,
    stored: "dict[str, Counter]",
    missing: set[str],
    most: int,
) -> tuple[list[Row], int]:
    """The first rows, and how many there are beyond them."""
    rows = notable(status, fallback_tag)
    sound = [held for held in status["segments"] or () if held["state"] not in FAILING]
    used = {row.tag for row in rows} | {held["tag"] for held in sound}
    unused = [counter for tag, counter in stored.items() if tag not in used]
    count = len(rows) + len(sound) + len(unused)
    rows += [Row(held["tag"], held["state"], held) for held in sound[:most]]
    rows += [Row(each.tag, "used up" if each.max_id == MAX_ID else "not used here") for each in unused[:most]]
    for row in rows:
        row.stored = stored.get(row.tag)
        if row.tag in missing and not row.is_failing:
            row.state = "missing"
    return rows[:most], max(0, count - most)
