"""The counters that this server uses, its fallback among them, and those that are only in the table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ringid._util.values import MAX_ID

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
        return self.state in ("degraded", "unavailable")

    @property
    def key(self) -> tuple[str, bool]:
        """The fallback has a buffer of its own, even where callers ask for the same tag."""
        return self.tag, self.is_fallback


def in_use(status: dict[str, Any], fallback_tag: str | None) -> list[Row]:
    """The worst come first."""
    rows = [Row(held["tag"], held["state"], held) for held in status["segments"] or ()]
    if status["node"] and fallback_tag:
        held = status["node"]["fallback"] or _NEVER_FETCHED
        rows.insert(0, Row(fallback_tag, held["state"], held, is_fallback=True))
    return sorted(rows, key=lambda row: (row.state != "unavailable", not row.is_failing))


def every(status: dict[str, Any], fallback_tag: str | None, table: "Iterable[Counter]") -> list[Row]:
    stored, rows = {counter.tag: counter for counter in table}, in_use(status, fallback_tag)
    used = {row.tag for row in rows}
    for row in rows:
        row.stored = stored.get(row.tag)
    return rows + [
        Row(tag, "used up" if counter.max_id == MAX_ID else "not used here", stored=counter)
        for tag, counter in stored.items()
        if tag not in used
    ]
