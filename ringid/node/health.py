"""The one answer to "can this node issue, and if not, why?": a pure function of a snapshot.

Errors, `status()`, readiness and metrics all read it, so they cannot disagree, and reading changes nothing.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from ringid._util.values import iso
from ringid.core.filler import Span, seconds_left
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.settings import Settings

State = Literal["starting", "ready", "degraded", "fallback", "unavailable", "closed"]
STATES: tuple[State, ...] = ("starting", "ready", "degraded", "fallback", "unavailable", "closed")
UNCONFIRMED = (
    "the clock jumped forward or a snapshot was restored, "
    "and the store has yet to confirm that no copy of this process shares its lease"
)


class EmptyRing(Enum):
    """What a caller who finds the ring empty can hope for."""

    SERVED = "the node is issuing, and is at most busy"
    PENDING = "the store has yet to answer, or the clock to reach the window"
    REFUSED = "the store's last answer was no, and the node is asking again"
    BLOCKED = "no answer from the store would help now"
    FATAL = "the settings are wrong, and no retry will mend them"


@dataclass(frozen=True)
class Snapshot:
    """Times are Unix milliseconds by the node's tracked clock."""

    settings: Settings
    now_ms: float
    closed: RingIdError | None = None
    clock_error: RingIdError | None = None
    issuing_changed_ms: float = 0  # when the node last opened, closed, or began or ceased to trust its clock
    lease_error: RingIdError | None = None  # why the latest attempt to claim or renew failed
    lease_changed_ms: float = 0  # when those attempts began to fail, or to succeed
    has_had_lease: bool = False
    is_suspended: bool = False
    window_start_ms: int = 0  # of the latest grant, which holds no tick until its checkpoint is past this
    fence_ms: int = 0
    ring_has_ids: bool = False
    spans: tuple[Span, ...] = ()  # what is left of the node's windows
    dry_since_ms: float = 0  # when the windows ran out, if they have
    last_issued_ms: int | None = None
    floor_ms: int = 0  # the end of the last tick that it used before it was reopened
    fallback_is_ready: bool = False


@dataclass(frozen=True)
class Health:
    state: State
    cause: RingIdError | None  # None only when ready
    since_ms: int
    seconds_left: float  # of snowflake IDs without the store, with borrowed time taken off
    if_empty: EmptyRing
    shortage: RingIdError  # what a caller who gets no ID is told

    @property
    def is_ready(self) -> bool:
        """Whether calls are being served, from the ring or from the fallback."""
        return self.state in ("ready", "degraded", "fallback")


def assess(node: Snapshot) -> Health:
    if_empty, shortage = _why_empty(node)
    since_ms, cause, left_s = node.issuing_changed_ms, shortage, 0.0
    state: State
    if if_empty is EmptyRing.SERVED:
        since_ms = max(since_ms, node.lease_changed_ms)
        left_s = seconds_left(node.spans, node.now_ms)
        if not node.lease_error:
            return Health("ready", None, int(since_ms), left_s, if_empty, shortage)
        state, cause = "degraded", _worded(node.lease_error, "the lease cannot be renewed: ")
    elif node.closed:
        state = "closed"
    else:
        if not node.clock_error:
            since_ms = max(since_ms, min(node.dry_since_ms, node.now_ms))
        is_ahead = bool(node.spans) or (if_empty is EmptyRing.PENDING and node.window_start_ms > node.now_ms)
        is_starting = not node.has_had_lease or (is_ahead and node.last_issued_ms is None)
        is_starting &= if_empty is not EmptyRing.BLOCKED
        state = "fallback" if node.fallback_is_ready else "starting" if is_starting else "unavailable"
    return Health(state, cause, int(since_ms), left_s, if_empty, shortage)


def _why_empty(node: Snapshot) -> tuple[EmptyRing, RingIdError]:
    layout = node.settings.layout
    if node.closed:
        is_fatal = isinstance(node.closed, ConfigError)
        return EmptyRing.FATAL if is_fatal else EmptyRing.BLOCKED, _worded(node.closed)
    if node.clock_error:
        return EmptyRing.BLOCKED, node.clock_error
    if not node.ring_has_ids and not node.spans:
        if max(node.now_ms, (node.last_issued_ms or 0) + layout.tick_ms) >= layout.end_ms:
            return EmptyRing.FATAL, ConfigError(f"the layout ran out at {iso(layout.end_ms)}")
        if isinstance(node.lease_error, ConfigError) and not node.has_had_lease:
            return EmptyRing.FATAL, ConfigError(*node.lease_error.args)
        lack = UNCONFIRMED if node.is_suspended else "the node has no lease"
        if node.lease_error:
            return EmptyRing.REFUSED, _worded(node.lease_error, f"{lack}: ")
        return EmptyRing.PENDING, Unavailable(lack if node.is_suspended else _why_no_window(node))
    if not node.ring_has_ids and (wait_ms := node.spans[0].first_ms - node.spans[0].reach_ms) > 0:
        first_ms, last_ms = node.spans[0].first_ms, node.last_issued_ms
        if last_ms is None or first_ms > last_ms + layout.tick_ms:
            # A busy node that steps over a short gap between two windows makes its callers wait, no more.
            is_brief = last_ms is not None and wait_ms < node.settings.timeout * 1000
            return EmptyRing.SERVED if is_brief else EmptyRing.PENDING, Unavailable(
                f"the node's lease begins at {iso(first_ms)}, ahead of its clock"
            )
    return EmptyRing.SERVED, Unavailable(
        f"IDs are as far ahead of the clock as max_borrow allows; the layout gives a node "
        f"{2 ** layout.bits['sequence'] * 1000 / layout.tick_ms:,.0f} a second"
    )


def _why_no_window(node: Snapshot) -> str:
    """For a node that the store has not refused."""
    if node.has_had_lease and node.floor_ms > node.now_ms + node.settings.max_borrow * 1000:
        return f"before it was reopened, the node issued IDs up to {iso(node.floor_ms)}, ahead of its clock"
    if node.window_start_ms > node.now_ms:
        is_fenced = node.window_start_ms <= node.fence_ms
        obstacle = "the fence at" if is_fenced else "the time that its worker ID's last holder reserved,"
        return f"the node's lease has yet to reach past {obstacle} {iso(node.window_start_ms)}"
    return "the node has no lease for this moment, and the store has not yet answered"


def _worded(error: RingIdError, prefix: str = "") -> RingIdError:
    """A new error for each reader, since raising one adds to its traceback."""
    return type(error)(f"{prefix}{error}")
