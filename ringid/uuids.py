"""UUIDv7, for those who can have no store."""

import threading
from uuid import UUID

from ringid.errors import missing_extra
from ringid.lifecycle import process

_thread = threading.local()  # uuid-utils keeps a random generator for each thread, which copies would share


def uuid7() -> UUID:
    """A time-ordered 128-bit ID. It is unique by chance, not by a lease, also in copies of a process."""
    if not (seeded_in := getattr(_thread, "process", None)) or not seeded_in.is_same:
        _reseed()
    value: UUID = _thread.generate()
    return value


uuid7.__module__ = "ringid"  # the name that Django's migrations and pickles then hold


def _reseed() -> None:
    try:
        import uuid_utils.compat  # the top-level UUID is not a `uuid.UUID`
    except ImportError:
        raise missing_extra("uuid7", "uuid") from None
    now = process.current()
    uuid_utils.reseed_rng()
    _thread.generate, _thread.process = uuid_utils.compat.uuid7, now
