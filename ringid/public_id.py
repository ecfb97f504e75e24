"""IDs as prefixed strings, plain or encrypted. Users store them, so the format never changes.

Each ID has one spelling per key, letter case aside: a second one would slip past a cache or a deny list.
So the length is fixed, look-alike letters are refused rather than mapped, and spare bits must be zero.
"""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ringid._util import base32, files
from ringid._util.base32 import ENCRYPTED_CHARS, PLAIN_CHARS
from ringid._util.values import MAX_ID, read_id, show, unquote
from ringid.errors import ConfigError, InvalidId, missing_extra

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers import Cipher

ALPHABET = base32.ALPHABET
KEY_BYTES = 32
MAX_KEYS = 16  # a string that is refused costs one decryption for each
MAX_KEY_FILE_BYTES = 4096
MAX_PREFIX_CHARS = 32

Keys = str | bytes | os.PathLike[str] | Iterable[str | bytes]

_NO_KEYS: Any = object()  # not None, which is what a missing secret looks like
_HOW_TO_MAKE = f"{KEY_BYTES} random bytes, as from `openssl rand -base64 {KEY_BYTES}`"


class PublicId:
    """`PublicId("ord")` writes sortable strings, and `PublicId("ord", keys=[new, old])` encrypted ones.

    `keys` is a list of keys, text with commas or line breaks between them, or the `Path` of such text.
    The first key encodes, and all of them decode. With the prefix `""` there is no underscore either.
    """

    def __init__(self, prefix: str, *, keys: Keys = _NO_KEYS) -> None:
        self.prefix = _read_prefix(prefix)
        self._ciphers = [] if keys is _NO_KEYS else _ciphers_of(_read_keys(keys))
        self._check = hashlib.sha256(f"ringid:{self.prefix}".encode()).digest()[:8]
        self._chars = ENCRYPTED_CHARS if self._ciphers else PLAIN_CHARS
        self.pattern = f"^{self._lead}{base32.pattern(self._chars)}$"
        self._shape = re.compile(self.pattern, re.ASCII | re.IGNORECASE)

    @property
    def _lead(self) -> str:
        return self.prefix and f"{self.prefix}_"

    def __repr__(self) -> str:
        return f"<PublicId {self.prefix or 'with no prefix'}, {'encrypted' if self._ciphers else 'plain'}>"

    def encode(self, id: int | str) -> str:
        number = read_id(id)
        if self._ciphers:
            number = int.from_bytes(self._ciphers[0].encryptor().update(number.to_bytes(8) + self._check))
        return self._lead + base32.encode(number, self._chars)

    def decode(self, text: str) -> int:
        """The ID in `text`, in any letter case. Raises `InvalidId`."""
        if not isinstance(text, str) or not self._shape.fullmatch(text):
            raise InvalidId(
                f"{show(text)} is not {'an encrypted' if self._ciphers else 'a plain'} public ID: expected "
                f"{self._lead and f'{self._lead} and '}{self._chars} letters and digits, the first 0 to 7, "
                "without i, l, o or u"
            )
        number = base32.decode(text[-self._chars :])
        if not self._ciphers:
            return number
        for cipher in self._ciphers:
            block = cipher.decryptor().update(number.to_bytes(16))
            if hmac.compare_digest(block[8:], self._check) and (id := int.from_bytes(block[:8])) <= MAX_ID:
                return id
        raise InvalidId(f"{show(text)} is mistyped, or was made with another key or prefix")


def _read_prefix(prefix: object) -> str:
    if isinstance(prefix, str) and not prefix.strip():
        return ""
    text = prefix.strip().removesuffix("_") if isinstance(prefix, str) else ""
    if len(text) > MAX_PREFIX_CHARS or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", text):
        raise ConfigError(
            f"prefix is {show(prefix)}: expected up to {MAX_PREFIX_CHARS} ASCII letters, digits and "
            'single underscores, starting with a letter, or "" for none'
        )
    return text.lower()


def _read_keys(keys: object) -> list[bytes]:
    """No message shows a key, nor a path, which may be a key that was put in the wrong place."""
    if isinstance(keys, os.PathLike):
        try:
            keys = files.read_text(keys, MAX_KEY_FILE_BYTES)
        except ValueError as error:
            raise ConfigError(f"the key file {error}") from None
    if isinstance(keys, str):
        if len(keys) > MAX_KEY_FILE_BYTES:
            raise ConfigError(f"keys is over {MAX_KEY_FILE_BYTES:,} characters long")
        keys = re.findall(r"[^\s,]+", unquote(keys))
    elif isinstance(keys, bytes):
        keys = [keys]
    elif isinstance(keys, set | frozenset):
        raise ConfigError("keys is a set, which has no first key to encode with: expected a list")
    listed = list(keys) if isinstance(keys, Iterable) else []
    if not 1 <= len(listed) <= MAX_KEYS:
        raise ConfigError(f"found {len(listed)} keys: expected 1 to {MAX_KEYS}, each {_HOW_TO_MAKE}")
    return [_read_key(key, place) for place, key in enumerate(listed, 1)]


def _read_key(key: object, place: int) -> bytes:
    if isinstance(key, bytes) and len(key) == KEY_BYTES:
        return key
    if isinstance(key, str) and (match := re.fullmatch(r"([A-Za-z0-9+/_-]{43})=?", unquote(key))):
        return base64.b64decode(match[1].replace("-", "+").replace("_", "/") + "=")
    raise ConfigError(f"key {place} is not a key: expected {_HOW_TO_MAKE}")


def _ciphers_of(keys: list[bytes]) -> "list[Cipher[Any]]":
    try:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    except ImportError:
        raise missing_extra("a PublicId with keys", "crypto") from None
    # On a single block, ECB is the bare cipher. Each call makes its own context, so threads share nothing.
    return [Cipher(algorithms.AES(key), modes.ECB()) for key in keys]
