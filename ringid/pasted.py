"""Decodes an ID in whichever form somebody pasted it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ringid._util import base32, values
from ringid._util.values import MAX_LINE_CHARS, show
from ringid.errors import InvalidId

if TYPE_CHECKING:
    from ringid.layout import Decoded, Layout

_FLAGS = re.ASCII | re.IGNORECASE
_UUID = re.compile(
    r"(?:urn:uuid:)?\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f])[0-9a-f]{3}-?[0-9a-f]{4}-?[0-9a-f]{12}\}?",
    _FLAGS,
)
_PUBLIC = re.compile(
    r"(?:(?P<prefix>[a-z]\w*)_)?"
    f"(?:(?P<plain>{base32.pattern(base32.PLAIN_CHARS)})|{base32.pattern(base32.ENCRYPTED_CHARS)})",
    _FLAGS,
)
_LABEL = re.compile(r"""\A["']?id["']?\s*[:=]""", _FLAGS)
_BRACKET = re.compile(r'(ids": ?)?[][{}]?')  # a line of indented JSON that holds no ID
_LITERAL = re.compile(r"([1-9][0-9]*)[nL]")  # as JavaScript and Java write a 64-bit number
_WRAPPING = " \t\r\n\u00a0,;\"'`\u2018\u2019\u201c\u201d"


@dataclass(frozen=True)
class DecodedUuid:
    """A UUIDv7, whose only field is its time."""

    id: str
    time: datetime

    def as_json(self) -> dict[str, Any]:
        unix_ms = (self.time - values.UNIX_EPOCH) // values.MILLISECOND
        return {"id": self.id, "time": values.iso(unix_ms), "unix_ms": unix_ms}


def decode_pasted(value: object, layout: "Layout") -> "Decoded | DecodedUuid":
    """Read an integer, its digits, a plain public ID or a UUIDv7, alone or as the `id` of a JSON object.

    Digits alone are always a number, though a few public IDs without a prefix look the same.
    Raises `InvalidId`.
    """
    if isinstance(value, str):
        if len(found := ids_in(value)) != 1:
            raise InvalidId(f"{show(value)} holds {len(found):,} IDs: expected one")
        value = found[0]
    if isinstance(value, str) and not value.isdigit():
        if match := _UUID.fullmatch(value):
            return _decode_uuid(match)
        if match := _LITERAL.fullmatch(value):
            value = match[1]
        elif match := _PUBLIC.fullmatch(value):
            value = _read_public(match)
        elif not re.fullmatch(r"[-+0-9,._eE ]*", value):
            raise InvalidId(f"{show(value)} is not an ID: expected a whole number, a public ID or a UUIDv7")
    return layout.decode(values.read_id(value))


def ids_in(pasted: str) -> list[object]:
    """What may be IDs, without their wrapping. There are several only in the `ids` of a JSON object."""
    if len(pasted) > MAX_LINE_CHARS:
        raise InvalidId(f"{show(pasted)} is over {MAX_LINE_CHARS:,} characters long: expected one ID")
    text = values.visible(pasted).strip(_WRAPPING)
    text = re.sub(r"(?<!\.)\.\Z", "", text).strip(_WRAPPING)  # a full stop, and not the end of "..."
    if _BRACKET.fullmatch(text):
        return []
    if not text.startswith("{") or _UUID.fullmatch(text):
        return [_LABEL.sub("", text).strip(_WRAPPING)]
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"id": id}:
                return [id]
            case {"ids": list(ids)}:
                return ids
    raise InvalidId(f'{show(pasted)} is not an ID, nor a JSON object with an "id" or "ids"')


def _decode_uuid(match: re.Match[str]) -> DecodedUuid:
    if match[3] != "7":
        raise InvalidId(f"{show(match[0])} is a version {int(match[3], 16)} UUID: only version 7 is decoded")
    unix_ms = int(match[1] + match[2], 16)
    if unix_ms > values.LAST_MS:
        raise InvalidId(f"{show(match[0])} is a UUID whose time lies after the year 9999")
    return DecodedUuid(match[0].lower(), values.to_datetime(unix_ms))


def _read_public(match: re.Match[str]) -> int:
    if match["plain"]:
        return base32.decode(match["plain"])
    prefix = (match["prefix"] or "''").lower()
    raise InvalidId(
        f"{show(match[0])} may be a ULID or a TypeID, which ringid does not read, or an encrypted public ID, "
        f"which needs its key in RINGID_PUBLIC_KEYS: `ringid public decode {prefix} PUBLIC_ID` prints its ID"
    )
