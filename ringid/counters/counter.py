"""What a counter is, wherever it is kept: its row, its limits and its errors. Needs no extra."""

from dataclasses import dataclass

from ringid._util.values import MAX_ID, show
from ringid.errors import ConfigError, InvalidRequest, Unavailable, UnknownTag

MAX_TAGS = 100_000
MAX_TAG_LENGTH = 128
MAX_DESCRIPTION_LENGTH = 256
MAX_TABLE_STEP = 2**31 - 1
LAST_ID = MAX_ID - 1


@dataclass(frozen=True)
class Counter:
    """A row of the table. `max_id` is the first ID that no process has fetched yet."""

    tag: str
    max_id: int
    step: int
    description: str | None


@dataclass(frozen=True)
class SegmentRequest:
    """A request for a segment of `size` or the row's step, whichever is larger.

    `floor` is a value that `max_id` is known to have reached.
    """

    tag: str
    size: int
    floor: int


# A committed segment, and its row's step.
Fetched = tuple[range, int]


class Exhausted(Unavailable):
    """Unlike an outage, not worth waiting out."""


def unknown_tag(tag: str) -> UnknownTag:
    return UnknownTag(
        f"no counter has the tag {show(tag)}: make it with `ringid segment create`, "
        "and if it has issued IDs before, give a --start above them"
    )


def no_table(tag: str) -> UnknownTag:
    return UnknownTag(
        f"no counter has the tag {show(tag)}, since the table leaf_alloc does not exist. If it was dropped, "
        "making it again repeats IDs, unless each counter starts above every ID that is in use or that a "
        "process still holds: `ringid segment create TAG --start N`"
    )


def check_tag(tag: object) -> str:
    return _check_text("tag", tag, 1, MAX_TAG_LENGTH)


def _check_text(name: str, text: object, shortest: int, longest: int) -> str:
    if not isinstance(text, str) or not shortest <= len(text) <= longest:
        raise InvalidRequest(f"{name} is {show(text)}: expected text of {shortest} to {longest} characters")
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
        raise InvalidRequest(f"{name} is {show(text)}: expected valid Unicode without NUL")
    return str.__str__(text)  # a plain copy of an enum member's value


def _is_within(number: object, low: int, high: int) -> bool:
    return isinstance(number, int) and not isinstance(number, bool) and low <= number <= high


def new_counter(tag: str, start: int, step: int, description: str | None) -> Counter:
    for name, number, low, high in (("start", start, 0, LAST_ID), ("step", step, 1, MAX_TABLE_STEP)):
        if not _is_within(number, low, high):
            raise InvalidRequest(f"{name} is {show(number)}: expected a whole number from {low} to {high:,}")
    if description is not None:
        description = _check_text("description", description, 0, MAX_DESCRIPTION_LENGTH)
    return Counter(check_tag(tag), start, step, description)


def next_segment(request: SegmentRequest, start: int, step: int) -> range:
    """The segment of a row whose `max_id` is `start`. The counter's last segment may be short."""
    tag = request.tag
    for name, number, low in (("max_id", start, 0), ("step", step, 1)):
        if not _is_within(number, low, MAX_ID):
            raise ConfigError(
                f"the counter {show(tag)} has {name} {show(number)}: "
                f"expected a whole number from {low} to {MAX_ID}"
            )
    if start < request.floor:
        raise ConfigError(
            f"the counter {show(tag)} has gone back from {request.floor} to {start}, as after a restore: "
            "set its max_id above every ID in use"
        )
    if start > LAST_ID:
        raise Exhausted(f"the counter {show(tag)} is exhausted: its last ID is {LAST_ID}")
    return range(start, min(start + max(request.size, step), LAST_ID + 1))
