"""Reads values as people type them, and shows values safely.

The readers raise `ValueError` with what is allowed; the caller adds whose value it was.
"""

import operator
import re
import reprlib
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any

from ringid.errors import InvalidId, InvalidRequest

MAX_ID = 2**63 - 1
MAX_BATCH = 10_000_000
SMALL_BATCH = 100_000  # a larger one is checked for whether it can be filled before any of it is taken
MAX_LINE_CHARS = 4_000_000  # of pasted IDs. A server's longest JSON reply fits
MAX_TEXT_CHARS = 65_536  # of a setting or a URL
MAX_VALUE_CHARS = 256  # of a number, a duration or a time

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
LAST_MS = (datetime.max.replace(tzinfo=UTC) - UNIX_EPOCH) // MILLISECOND

_UNIT_SECONDS = {
    name: Decimal(seconds)
    for seconds, names in {
        "0.001": "ms msec millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hour hours",
    }.items()
    for name in names.split()
}
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
_INTEGER = re.compile(r"[+-]?([0-9]{1,40}|[0-9]{1,3}([,_][0-9]{3}){1,12})")
_ROUNDED = re.compile(r"[0-9]+([.,][0-9]+)?e\+?[0-9]+|[0-9]+\.[0-9]+", re.IGNORECASE)
# `fromisoformat` takes any character before the hour, even a zone's sign, and `09.30` for 9 h and 0.3 s.
# A dash just after the date may also begin a time of day, so it is a sign only in a zone of whole hours.
_TIME = re.compile(
    r"""(?P<day>\d{4}-\d\d-\d\d | \d{8} | \d{4}-W\d\d(-\d)?) (?=[^-] | $ | -(0\d|1[0-2]):00$)
    ((T|_|,?\ ) (?P<clock>\d\d(?!-\d\d$)(:?\d\d)? | (\d\d:\d\d:\d\d|\d{6})([.,]\d+)?))?
    \ ?(([+-]00:?00\ ?)?(Z|UTC|GMT) | (?P<zone>[+-]\d\d(:?[0-5]\d){0,2}))?""",
    re.ASCII | re.VERBOSE,
)
_SECRET = re.compile(r"(?is)\A[^:]*:.*@|(password|pwd|token) ?=")

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 100
_short.maxlevel = 2


def show(value: object) -> str:
    """A short, one-line, escaped form of a caller's value, for a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"a number of {value.bit_length()} bits"
    if isinstance(value, str) and _SECRET.search(value):
        return "a text that may hold a password"
    return _short.repr(value)


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal or a log shows them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def visible(text: str) -> str:
    """`text` without the direction marks and zero-width characters that get copied along with it."""
    return re.sub(r"[\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]", "", text)


def unquote(text: str) -> str:
    """Drop the spaces and the pair of quotes that an env file or a spreadsheet leaves around a value."""
    text = text.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def bounded(value: object, most: int = MAX_VALUE_CHARS) -> str:
    """`value` as text that is short enough to parse, without the spaces around it."""
    if len(text := str(value)) > most:
        raise ValueError(f"at most {most:,} characters")
    return text.strip()


def read_int(value: object) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):  # numpy's integers too
        return int(value)
    if isinstance(value, str) and _INTEGER.fullmatch(bounded(value)):
        return int(value.replace(",", ""))
    raise ValueError("a whole number")


def read_bool(value: object) -> bool:
    try:
        return _BOOLEANS[bounded(value).lower()]
    except KeyError:
        raise ValueError("true or false") from None


def read_seconds(value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*([a-z]*)", bounded(value).lower())
    if not match or (unit := match[2] or "s") not in _UNIT_SECONDS:
        raise ValueError("seconds, or a number with a unit: 500ms, 30s, 2m, 1h")
    return float(Decimal(match[1]) * _UNIT_SECONDS[unit])


def read_time(value: object) -> datetime:
    """An aware time. A date, and text without a zone, are UTC, so that no result depends on the host."""
    if isinstance(value, str) or type(value).__name__ in ("datetime64", "NaTType"):  # numpy's and pandas'
        value = _parse_time(bounded(value))
    if not isinstance(value, date):
        raise ValueError("a date or time such as 2026-01-31, 2026-01-31 21:30 or 2026-01-31T21:30:00+08:00")
    if not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if value.utcoffset() is not None:
        return value
    if time.timezone or time.daylight:
        raise ValueError(
            "a datetime with a zone, since this process does not run in UTC: "
            "use .astimezone() if it is local time, or .replace(tzinfo=UTC) if it is UTC"
        )
    return value.replace(tzinfo=UTC)


def _parse_time(text: str) -> datetime | None:
    text = " ".join(unquote(visible(text)).upper().split())
    text = re.sub(r"^(\d{4})([/.])(\d\d?)\2", r"\1-\3-", text)
    text = re.sub(r"(?<=-)\d(?!\d)(?<!W\d\d-\d)|(?<=[ T])\d(?=:)", r"0\g<0>", text)
    if not (match := _TIME.fullmatch(text)):
        return None
    try:
        return datetime.fromisoformat(f"{match['day']}T{match['clock'] or '00'}{match['zone'] or 'Z'}")
    except ValueError:
        return None


def to_datetime(unix_ms: float) -> datetime:
    return UNIX_EPOCH + int(unix_ms) * MILLISECOND


def iso(unix_ms: float) -> str:
    return to_datetime(min(unix_ms, LAST_MS)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def read_id(value: object) -> int:
    """An ID from an integer or its digits. Raises `InvalidId`."""
    if isinstance(value, str) and len(value) > MAX_VALUE_CHARS:
        raise InvalidId(f"{show(value)} is not an ID: expected at most {MAX_VALUE_CHARS} characters")
    text = unquote(value) if isinstance(value, str) else value
    if isinstance(text, float) or (isinstance(text, str) and _ROUNDED.fullmatch(text)):
        raise InvalidId(
            f"{show(value)} is a floating-point number and has already lost digits: "
            "get the ID from its source as text"
        )
    try:
        number = read_int(text)
    except ValueError:
        number = -1
    if not 0 <= number <= MAX_ID:
        raise InvalidId(f"{show(value)} is not an ID: expected a whole number from 0 to {MAX_ID}")
    return number


def check_count(count: object, most: int = MAX_BATCH) -> int:
    """The size of a batch. Raises `InvalidRequest`."""
    if not isinstance(count, int | Integral) or isinstance(count, bool) or not 0 <= int(count) <= most:
        raise InvalidRequest(f"count is {show(count)}: expected a whole number from 0 to {most:,}")
    return int(count)


def check_key(key: Any) -> int:
    """The key that a gene is cut from. Raises `InvalidRequest`."""
    if isinstance(key, bool) or not hasattr(key, "__index__"):
        raise InvalidRequest(f"gene is {show(key)}: expected an integer")
    return operator.index(key)
