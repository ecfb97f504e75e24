"""The two operations that every store has, and the history that it may keep beside them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum

from ringid.core.records import HEADER_FIELD, Reading, Write
from ringid.errors import Unavailable

HISTORY_SUFFIX = "/history"  # after a namespace, it makes a name that no namespace can have


class Outcome(Enum):
    WRITTEN = 0
    CONFLICT = 1
    LATE = 2


def replica_error(name: str) -> Unavailable:
    """Not a fault in the settings, since a failover leads to a replica for a moment."""
    return Unavailable(f"{name} is a replica, so it counts as read only and grants no lease")


def rivals_error(rivals: Sequence[str]) -> Unavailable:
    """Not a fault in the settings either, since `init` may be on its way."""
    return Unavailable(
        f"the namespace does not exist, and this server holds another ({', '.join(rivals[:3])}), whose IDs "
        "it would repeat: check the URL and the namespace, and if they are right, run `ringid init`"
    )


class Store(ABC):
    """One namespace. Failures are `Unavailable` or `ConfigError`; a write that failed may have happened.

    The caller owns the deadline, and makes one call at a time.
    """

    name: str  # for messages, so without secrets
    is_local = False  # an empty local store is new; an empty Redis may have been wiped
    is_costly = False  # a renewal is real work for it, so nodes renew no more often than they must
    risks: Sequence[str] = ()  # ways to repeat IDs that the latest read showed, for a node to warn of

    @abstractmethod
    async def read(self, fields: Sequence[str] | None = None) -> Reading:
        """The named fields that exist, or all of them. Changes nothing."""

    @abstractmethod
    async def write(self, write: Write) -> Outcome: ...

    async def prepare(self) -> None:  # noqa: B027 - most stores need nothing
        """For `init`: make whatever a user with fewer privileges will need."""

    async def rivals(self, *, reserve: bool = False) -> list[str]:
        """The server's other namespaces, each as a message names it, such as `'orders' in database 1`.

        With `reserve`, if there is none, this one counts from now on as the others' rival, even before it
        has a header. So of two that ask at the same moment, at most one hears of none.
        """
        return []

    async def read_history(self, field: str) -> str:
        """What `write_history` last stored for a record's field. Empty if nothing, or if none is kept."""
        return ""

    async def write_history(self, field: str, text: str) -> None:  # noqa: B027 - a store need keep none
        """Replace it, on no condition. It is kept apart from the namespace, so `read` never returns it."""

    async def close(self) -> None:  # noqa: B027 - most stores hold nothing open
        """Drop any connection. The store can still be used afterwards."""


def judge(write: Write, fields: Mapping[str, str], incarnation: str, now_ms: int) -> Outcome:
    """A write's condition. Redis has the same in Lua."""
    found = (incarnation, fields.get(HEADER_FIELD), fields.get(write.field))
    if found != (write.incarnation, write.old_header, write.old_value):
        return Outcome.CONFLICT
    if write.within_ms and not write.within_ms[0] <= now_ms <= write.within_ms[1]:
        return Outcome.LATE
    return Outcome.WRITTEN
