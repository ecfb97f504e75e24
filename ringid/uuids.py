"""UUIDv7, for those who can have no store."""

from uuid import UUID

from ringid.errors import missing_extra

try:
    from uuid_utils.compat import uuid7 as _uuid7  # the top-level one is not a `uuid.UUID`
except ImportError:
    _IS_INSTALLED = False
else:
    _IS_INSTALLED = True


def uuid7() -> UUID:
    """A time-ordered 128-bit ID. It is unique by chance rather than by a lease, also across forks."""
    if not _IS_INSTALLED:
        raise missing_extra("uuid7", "uuid")
    return _uuid7()
