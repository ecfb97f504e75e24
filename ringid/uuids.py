"""UUIDv7, for those who can have no store."""

from collections.abc import Callable
from functools import cache
from uuid import UUID

from ringid.errors import missing_extra


def uuid7() -> UUID:
    """A time-ordered 128-bit ID. It is unique by chance rather than by a lease, also across forks."""
    return _generator()()


uuid7.__module__ = "ringid"  # the name that Django's migrations and pickles then hold


@cache
def _generator() -> Callable[[], UUID]:
    try:
        from uuid_utils.compat import uuid7  # the top-level one is not a `uuid.UUID`
    except ImportError:
        raise missing_extra("uuid7", "uuid") from None
    return uuid7
