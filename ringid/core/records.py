"""The stored format: a namespace is a map of text fields, one header and one record per worker ID."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from ringid._util.values import LAST_MS, show
from ringid.errors import ConfigError

FORMAT = 1
HEADER_FIELD = "header"

WorkerKey = tuple[int, int]  # datacenter (0 if the layout has none) and worker ID


@dataclass(frozen=True)
class Header:
    layout: str
    lease_ms: int
    fence_ms: int
    incarnation: str
    fallback_tag: str | None


@dataclass(frozen=True)
class Record:
    token: str | None  # None once released
    holder: str
    start_ms: int
    checkpoint_ms: int
    last_issued_ms: int | None  # for people; no decision reads it


@dataclass(frozen=True)
class Reading:
    """What a store returns, all from one instant."""

    now_ms: int
    incarnation: str
    fields: dict[str, str]
    is_replica: bool = False  # so it may be out of date, and is only for people to look at
    forgotten_ms: int = 0  # the end of the latest window that the store knows it has lost, above the fence
    follows: str | None = None  # an incarnation that ended cleanly just before this one, and so lost no write

    def continues(self, incarnation: str) -> bool:
        """Whether every write that this incarnation acknowledged should still be there."""
        return incarnation in (self.incarnation, self.follows)


@dataclass(frozen=True)
class Write:
    """Set `field` if it, the header and the live incarnation are as they were read.

    With `within_ms`, the store's clock must also lie in that closed interval.
    """

    field: str
    value: str
    old_value: str | None
    old_header: str | None
    incarnation: str
    within_ms: tuple[int, int] | None = None


def field_of(worker_key: WorkerKey) -> str:
    return f"worker:{worker_key[0]}:{worker_key[1]}"


def encode(item: Header | Record) -> str:
    version = {"format": FORMAT} if isinstance(item, Header) else {}
    return json.dumps(version | vars(item), separators=(",", ":"))


def decode(fields: dict[str, str]) -> tuple[Header | None, dict[WorkerKey, Record]]:
    """Raises `ConfigError` on anything that this release did not write, so that nothing overwrites it."""
    header = _decode_header(fields[HEADER_FIELD]) if HEADER_FIELD in fields else None
    return header, dict(_decode_record(*item) for item in fields.items() if item[0] != HEADER_FIELD)


def _decode_header(text: str) -> Header:
    members = _members(HEADER_FIELD, text)
    version = members.pop("format", None)
    if type(version) is int and version > FORMAT:
        raise ConfigError(
            f"the namespace has format {version}, and this release reads {FORMAT}: upgrade ringid"
        )
    if version != FORMAT:
        raise _damaged(HEADER_FIELD, text)
    return _build(Header, members, HEADER_FIELD, text)


@lru_cache(2048)  # nodes that start together in one process each read every record
def _decode_record(field: str, text: str) -> tuple[WorkerKey, Record]:
    match = re.fullmatch(r"worker:(0|[1-9][0-9]{0,18}):(0|[1-9][0-9]{0,18})", field)
    if not match:
        raise _damaged(field, text)
    return (int(match[1]), int(match[2])), _build(Record, _members(field, text), field, text)


def _members(field: str, text: str) -> dict[str, Any]:
    try:
        members = json.loads(text)
    except (ValueError, TypeError, RecursionError):
        members = None
    if not isinstance(members, dict):
        raise _damaged(field, text)
    return members


_Item = TypeVar("_Item", Header, Record)


def _build(kind: type[_Item], members: dict[str, Any], field: str, text: str) -> _Item:
    types = kind.__annotations__
    if members.keys() != types.keys() or not all(
        isinstance(value, types[name]) and not isinstance(value, bool) for name, value in members.items()
    ):
        raise _damaged(field, text)
    if not all(0 <= value <= LAST_MS for value in members.values() if isinstance(value, int)):
        raise _damaged(field, text)
    return kind(**members)


def _damaged(field: str, text: str) -> ConfigError:
    return ConfigError(f"the namespace is damaged and was left alone: field {show(field)} holds {show(text)}")
