"""Tokens, and what each one opens."""

import hashlib
import re
from dataclasses import dataclass

from ringid._util.values import show
from ringid.errors import ConfigError, Unauthorized

_TOKEN = re.compile(r"[!#-&(-+\--:<-~]{16,512}")
_TAG = re.compile(r'"((?:[^"]|"")++)"|([^\s",#]++)')
_TAGS = re.compile(rf"(?:(?:{_TAG.pattern})\s*+(?:,\s*+|$))*+")


class NoToken(Unauthorized):
    """The caller has offered none."""


@dataclass(frozen=True)
class Permit:
    tags: frozenset[str] | None  # None opens everything

    def check(self, tag: str | None) -> None:
        """`tag` is None for snowflake IDs and for the server's state."""
        if self.tags is not None and tag not in self.tags:
            raise Unauthorized(
                "this token is valid only for its tags"
                if tag is None
                else f"this token is not valid for {show(tag)}"
            )


EVERYTHING = Permit(None)


class Tokens:
    """With no entries, anyone may do everything."""

    def __init__(self) -> None:
        self._permits: dict[bytes, Permit] = {}

    def __bool__(self) -> bool:
        return bool(self._permits)

    def add(self, text: str, source: str, separator: str = "\n") -> None:
        """Each entry is `TOKEN`, `TOKEN tag,"other tag"` or a `#` comment. No message repeats any of it."""
        follows_tags = is_found = False
        for number, entry in enumerate(map(str.strip, re.split(f"[\n{separator}]", text)), 1):
            if not entry or entry.startswith("#"):
                continue
            token, listed, *_ = *entry.split(maxsplit=1), ""
            place = f"{source}, {'line' if separator.isspace() else 'entry'} {number}"
            if not _TOKEN.fullmatch(token):
                raise ConfigError(
                    f"{place}: expected a token of 16 to 512 ASCII characters without quotes, commas or "
                    "semicolons, such as `openssl rand -hex 24` makes, and then perhaps tags: order,invoice"
                )
            if not _TAGS.fullmatch(listed):
                raise ConfigError(
                    f"{place}: expected commas between the tags, and double quotes around one that holds a "
                    "space or a #. A comment needs a line of its own"
                )
            if follows_tags and not listed and not re.search("[0-9]", token):
                raise ConfigError(
                    f"{place} could be one more tag, or a token that opens everything: "
                    "put a comma before a tag, and such a token before those with tags"
                )
            tags = frozenset(bare or quoted.replace('""', '"') for quoted, bare in _TAG.findall(listed))
            old = self._permits.get(_digest(token), Permit(frozenset()))
            self._permits[_digest(token)] = (
                Permit(old.tags | tags) if tags and old.tags is not None else EVERYTHING
            )
            follows_tags, is_found = bool(tags) and not separator.isspace(), True
        if not is_found:
            raise ConfigError(f"{source} holds no token, which would leave the server open")

    def permit(self, token: object) -> Permit:
        """Raises `Unauthorized`. Only digests are compared, so the time taken reveals nothing of a token."""
        if not self._permits:
            return EVERYTHING
        if not isinstance(token, str) or not token:
            raise NoToken("this server needs a token")
        if not (found := self._permits.get(_digest(token))):
            raise Unauthorized("the token is wrong")
        return found


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="backslashreplace")).digest()
