"""The lease rule, as pure functions from what was read to what to write.

A lease is a stretch of ID time, the window (start, checkpoint], written to the store *before* any ID
in it is issued. Windows on one worker ID never overlap, so uniqueness rests on no node's clock or
timer: a node that wakes after an hour may still own a window, but all of it is in the past.

Invariant: no checkpoint is ever set beyond the store's clock plus the lease.

That is what survives a store that loses writes. Every forgotten window ends below "now plus the lease",
so the first node to notice writes a fence above that, and all later grants are cut to lie above the
fence. Without the invariant no fence would be high enough.

A store that is put back to an old copy shows no sign of it, and only a running node can tell: the store no
longer covers the checkpoint that it acknowledged. That node writes the fence, and gives up its windows if
they have been granted again meanwhile.

Copies of one process, restored from a snapshot, share a token. So a record is a node's own only if the node
proposed that very record, and any other with its token is a *twin's*. Two copies may propose the same
record, so a node that may be a copy, or whose window is over, asks under a new token. Only one can succeed.
"""

from dataclasses import dataclass, replace
from random import Random

from ringid._util.values import iso, printable, show
from ringid.core import records
from ringid.core.records import HEADER_FIELD, Header, Reading, Record, WorkerKey, Write
from ringid.errors import ClockError, ConfigError, Unavailable

FENCE_MARGIN_MS = 2000
HEADER_DEADLINE_MS = 1000
MAX_PROPOSED = 32  # a write that lands after this many later ones have failed is taken for a twin's
NEVER_USED = Record(None, "", 0, 0, None)


class Mismatch(ConfigError):
    """The namespace belongs to nodes with other settings. A node gets no window while that lasts."""


@dataclass(frozen=True)
class View:
    """A decoded reading, with the node's tracked time as of the reply."""

    reading: Reading
    header: Header | None
    records: dict[WorkerKey, Record]
    node_ms: int
    round_trip_ms: int

    @property
    def now_ms(self) -> int:
        return min(self.reading.now_ms, self.node_ms)

    @property
    def fence_ms(self) -> int:
        return self.header.fence_ms if self.header else 0

    @property
    def skew_ms(self) -> int:
        """How far the node is ahead of the store. A slow reply does not count as skew."""
        ahead_ms = self.node_ms - self.reading.now_ms
        return ahead_ms if ahead_ms < 0 else max(0, ahead_ms - self.round_trip_ms)


@dataclass(frozen=True)
class Applicant:
    """What a node brings to the rule."""

    token: str
    holder: str
    layout: str
    lease_ms: int  # the longest that it has been given or has seen recorded
    max_skew_ms: int
    durable: bool
    fallback_tag: str | None
    datacenter: int
    pool: tuple[int, ...]
    in_order: bool  # take the first free worker ID of the pool, not a random one
    empty_means_new: bool  # a local store in which it has never seen the namespace
    worker: int | None = None  # the one that it held last
    last_issued_ms: int | None = None
    short_ms: int | None = None  # how much time it asks for, while that is less than the lease
    may_create: bool | None = True  # True once it has seen the namespace. None: if the server has no other
    acknowledged_ms: int = 0  # the checkpoint of its latest grant, on `worker`
    acknowledged_by: str = ""  # the incarnation of the store that made that grant
    proposed: tuple[tuple[int, Record], ...] = ()  # the latest records that it tried to write, by worker ID
    is_suspended: bool = False  # it may be a copy, and has had no grant since it learnt that


@dataclass(frozen=True)
class Window:
    """The ticks whose first millisecond lies in (start, end] may be issued under this worker ID."""

    worker: int
    start_ms: int
    end_ms: int
    catch_up_ms: int  # when the clock has made up for the latest fence
    most_ahead_ms: int  # how far that fence may carry an ID ahead of the clock


@dataclass(frozen=True)
class Grant:
    """The window counts only once the store has acknowledged the write."""

    write: Write
    window: Window
    record: Record


@dataclass(frozen=True)
class NewHeader:
    write: Write
    fenced_because: str | None


@dataclass(frozen=True)
class Taken:
    """Every worker ID of the pool is held."""

    holders: dict[int, Record]

    def __str__(self) -> str:
        named = [
            f"{worker} by {printable(record.holder)} until {iso(record.checkpoint_ms)}"
            for worker, record in list(self.holders.items())[:8]
        ]
        more = f", and {len(self.holders) - 8} more" if len(self.holders) > 8 else ""
        return f"no worker ID is free; held are {', '.join(named)}{more}"


def learn(me: Applicant, view: View) -> Applicant:
    """Remember what a later loss of writes must not make the node forget."""
    if view.header is None:
        return me
    if view.header.layout != me.layout:
        raise Mismatch(f"the namespace has the layout {printable(view.header.layout)}, not {me.layout}")
    if me.fallback_tag and view.header.fallback_tag not in (None, me.fallback_tag):
        recorded = show(view.header.fallback_tag)
        raise Mismatch(f"the namespace has the fallback tag {recorded}, not {show(me.fallback_tag)}")
    return replace(
        me, lease_ms=max(me.lease_ms, view.header.lease_ms), empty_means_new=False, may_create=True
    )


def must_start_over(view: View, me: Applicant) -> bool:
    """Whether a copy has taken the node's lease over, or may have. The node must then drop its windows."""
    return me.is_suspended or me.acknowledged_ms < view.node_ms or has_twin(view, me)


def start_over(view: View, me: Applicant, new_token: str) -> Applicant:
    """Another's record in place of the node's own may be a copy's, and so is no sign of a loss."""
    is_replaced = _last_record(view, me) and me.worker != own_worker(view, me)
    acknowledged_ms = 0 if is_replaced else me.acknowledged_ms
    proposed = () if has_twin(view, me) else me.proposed
    return replace(me, token=new_token, acknowledged_ms=acknowledged_ms, proposed=proposed)


def proposing(me: Applicant, view: View, grant: Grant) -> Applicant:
    """Remember a write before it is sent. The record that it would replace is kept, in case it fails."""
    worker = grant.window.worker
    old = [(worker, view.records[me.datacenter, worker])] if is_own(view, me, worker) else []
    others = [each for each in me.proposed if each not in old]
    return replace(me, proposed=(*others, *old, (worker, grant.record))[-MAX_PROPOSED:])


def granted(me: Applicant, view: View, window: Window) -> Applicant:
    """Remember a grant that the store has acknowledged."""
    return replace(
        me, worker=window.worker, acknowledged_ms=window.end_ms, acknowledged_by=view.reading.incarnation
    )


def decide(view: View, me: Applicant, rng: Random) -> NewHeader | Grant | Taken:
    """The next step towards a window. While a fence is due there is no grant, not even a renewal."""
    if step := mend_header(view, me):
        return step
    worker = own_worker(view, me)
    if worker is not None:
        return _grant(view, me, worker, view.records[me.datacenter, worker].start_ms)
    _check_skew(view, me)
    pool = {worker: view.records.get((me.datacenter, worker), NEVER_USED) for worker in me.pool}
    worker = _choose(pool, view, me, rng)
    if worker is None:
        return Taken(pool)
    # The fence cuts the window anyway. In the record it shows a forgotten holder that this claim came later.
    fenced_ms = min(view.fence_ms, view.reading.now_ms + me.lease_ms + FENCE_MARGIN_MS)
    return _grant(view, me, worker, max(pool[worker].checkpoint_ms, fenced_ms))


def own_worker(view: View, me: Applicant) -> int | None:
    """The worker ID whose record the node wrote, perhaps by a write whose reply was lost."""
    own = [worker for worker in {worker for worker, _ in me.proposed} if is_own(view, me, worker)]
    return me.worker if me.worker in own else min(own, default=None)


def is_own(view: View, me: Applicant, worker: int) -> bool:
    """Whether the node proposed that record: lately, or before a grant that the store has since lost."""
    record = view.records.get((me.datacenter, worker), NEVER_USED)
    is_older = worker == me.worker and record.checkpoint_ms < me.acknowledged_ms
    return (worker, record) in me.proposed or (is_older and _bears_own_token(record, me))


def has_twin(view: View, me: Applicant) -> bool:
    """Whether a copy of the process has renewed the node's lease."""
    record = _last_record(view, me) or NEVER_USED
    return _bears_own_token(record, me) and me.worker != own_worker(view, me)


def _bears_own_token(record: Record, me: Applicant) -> bool:
    return any(record.token == each.token for _, each in me.proposed)


def is_held(record: Record, now_ms: int) -> bool:
    return record.token is not None and record.checkpoint_ms >= now_ms


def _choose(pool: dict[int, Record], view: View, me: Applicant, rng: Random) -> int | None:
    free = [worker for worker, record in pool.items() if not is_held(record, view.now_ms)]
    soon_ms = max(view.fence_ms, view.now_ms + me.max_skew_ms + FENCE_MARGIN_MS)
    usable = [worker for worker in free if pool[worker].checkpoint_ms <= soon_ms]
    if me.worker in usable:
        return me.worker
    if me.in_order and usable:
        return usable[0]
    if past := [worker for worker in free if pool[worker].checkpoint_ms < view.now_ms]:
        return rng.choice(past)
    return min(free, key=lambda worker: pool[worker].checkpoint_ms, default=None)


def _grant(view: View, me: Applicant, worker: int, start_ms: int) -> Grant:
    old = view.records.get((me.datacenter, worker), NEVER_USED)
    checkpoint_ms = max(old.checkpoint_ms, view.now_ms + _asked_ms(view, me, start_ms))
    if checkpoint_ms <= view.node_ms - view.round_trip_ms:
        raise Unavailable(
            f"the node's clock is {view.skew_ms / 1000:.3f} s ahead of the store's, so a lease of "
            f"{me.lease_ms / 1000:g} s is over before it begins: correct the clocks or raise the lease"
        )
    record = Record(me.token, me.holder, start_ms, checkpoint_ms, me.last_issued_ms or old.last_issued_ms)
    fence_ms = view.fence_ms
    window = Window(
        worker, max(start_ms, fence_ms), checkpoint_ms, fence_ms + me.lease_ms, me.lease_ms + FENCE_MARGIN_MS
    )
    return Grant(_write(view, records.field_of((me.datacenter, worker)), record), window, record)


def _asked_ms(view: View, me: Applicant, start_ms: int) -> int:
    """Never more than the lease. Only the whole lease gets past a fence."""
    if me.short_ms is None or view.fence_ms > view.now_ms:
        return me.lease_ms
    borrowed_ms = max(0, max(start_ms, me.last_issued_ms or 0) - view.node_ms)
    return min(me.lease_ms, me.short_ms + abs(view.node_ms - view.reading.now_ms) + borrowed_ms)


def release(view: View, me: Applicant, used_until_ms: int) -> Write | None:
    """Give back the unused part of a window. Only for a node whose ring is closed."""
    worker = own_worker(view, me)
    if worker is None or me.is_suspended:  # a copy may be using the part that this one has not
        return None
    old = view.records[me.datacenter, worker]
    checkpoint_ms = min(old.checkpoint_ms, max(old.start_ms, used_until_ms))
    record = Record(None, old.holder, old.start_ms, checkpoint_ms, me.last_issued_ms or old.last_issued_ms)
    return _write(view, records.field_of((me.datacenter, worker)), record)


def is_forgotten(view: View, me: Applicant) -> bool:
    """Whether the store could grant the node's latest window again: no fence and no record covers it."""
    record = _last_record(view, me) or NEVER_USED
    covered_ms = record.checkpoint_ms if _bears_own_token(record, me) else record.start_ms
    return me.acknowledged_ms > max(view.fence_ms, covered_ms)


def usurper(view: View, me: Applicant) -> Record | None:
    """Another's record that may overlap the node's windows, even if a third node has fenced since.

    A new incarnation grants nothing before its fence, so there such a record is merely an old one.
    """
    record = _last_record(view, me)
    is_new_incarnation = not me.durable and not view.reading.continues(me.acknowledged_by)
    if record is None or _bears_own_token(record, me) or is_new_incarnation:
        return None
    return record if record.start_ms < me.acknowledged_ms else None


def _last_record(view: View, me: Applicant) -> Record | None:
    return None if me.worker is None else view.records.get((me.datacenter, me.worker))


def fence_due(view: View, me: Applicant) -> str | None:
    """Why the store may have forgotten windows, if it may."""
    if view.reading.forgotten_ms > view.now_ms:
        return "the store was deleted or replaced while a lease ran"
    if view.header is None:
        return None if me.empty_means_new else "the namespace is new or was wiped"
    if not me.durable and not view.reading.continues(view.header.incarnation):
        return "the store has restarted or failed over"
    if me.lease_ms > view.header.lease_ms:
        return "the lease was raised"  # the recorded one may date from after a wipe
    if is_forgotten(view, me):
        return "the store has gone back to an older state"
    return None


def mend_header(view: View, me: Applicant) -> NewHeader | None:
    """Write the fence that is due, create the namespace, or record the fallback tag or a clean restart."""
    if view.header is None and me.may_create is False:
        raise Unavailable(
            "the namespace does not exist, and create is false: check the URL and the namespace, "
            "and if they are right, run `ringid init`, or in Django `manage.py migrate`"
        )
    old = view.header or Header(me.layout, me.lease_ms, 0, view.reading.incarnation, None)
    fence_ms = max(old.fence_ms, view.reading.forgotten_ms)
    new = replace(old, fence_ms=fence_ms, fallback_tag=old.fallback_tag or me.fallback_tag)
    if old.incarnation == view.reading.follows:  # or the next restart, or a node of 0.2.0, would fence
        new = replace(new, incarnation=view.reading.incarnation)
    if reason := fence_due(view, me):
        # A checkpoint that a fast clock set is left to its record, or it would hold up every node.
        forgotten_ms = me.acknowledged_ms if is_forgotten(view, me) else 0
        new = _fenced(view, me, new, max(fence_ms, forgotten_ms))
    return None if new == view.header else NewHeader(_write_header(view, new), reason)


def reset_fence(view: View, header: Header, me: Applicant) -> Write:
    """A fresh fence, even if it is lower. Only on the word that no window above it has been forgotten."""
    return _write_header(view, _fenced(view, me, header, 0))


def _fenced(view: View, me: Applicant, header: Header, at_least_ms: int) -> Header:
    _check_skew(view, me)  # or one false reading of either clock would block the namespace
    fence_ms = max(view.reading.now_ms, view.node_ms) + me.lease_ms + FENCE_MARGIN_MS
    incarnation = view.reading.incarnation or header.incarnation
    return replace(header, fence_ms=max(at_least_ms, fence_ms), lease_ms=me.lease_ms, incarnation=incarnation)


def furthest_ms(view: View, me: Applicant) -> int:
    """No fence or checkpoint lies beyond this, unless a clock was wrong."""
    return view.now_ms + me.lease_ms + FENCE_MARGIN_MS + 2 * me.max_skew_ms


def check_reachable(view: View, me: Applicant, window: Window) -> None:
    """A window that is still empty will open within seconds, unless a clock was wrong."""
    if window.end_ms <= window.start_ms > furthest_ms(view, me):
        what = "the namespace is fenced" if window.start_ms == view.fence_ms else "its worker ID is reserved"
        raise Unavailable(
            f"{what} until {iso(window.start_ms)}, so a clock was ahead or is behind now: run `ringid doctor`"
        )


def lower_lease(view: View, header: Header, lease_ms: int) -> Write:
    """Record a shorter lease, if the invariant already holds for it. `view` has every record."""
    held = {
        worker_key[1]: record for worker_key, record in view.records.items() if is_held(record, view.now_ms)
    }
    if held:
        raise Unavailable(
            f"stop every node before lowering the lease: worker IDs {show(sorted(held))} are held"
        )
    reserved_ms = max([header.fence_ms, *(record.checkpoint_ms for record in view.records.values())])
    if reserved_ms > view.now_ms + lease_ms:
        raise Unavailable(f"time is reserved beyond the new lease: try after {iso(reserved_ms - lease_ms)}")
    return _write_header(view, replace(header, lease_ms=lease_ms))


def _check_skew(view: View, me: Applicant) -> None:
    if abs(view.skew_ms) > me.max_skew_ms:
        side = "ahead of" if view.skew_ms > 0 else "behind"
        raise ClockError(
            f"the node's clock is {abs(view.skew_ms) / 1000:.3f} s {side} the store's, "
            f"and max_skew is {me.max_skew_ms / 1000:g} s"
        )


def _write(view: View, field: str, item: Header | Record) -> Write:
    fields = view.reading.fields
    return Write(
        field, records.encode(item), fields.get(field), fields.get(HEADER_FIELD), view.reading.incarnation
    )


def _write_header(view: View, header: Header) -> Write:
    # "No header" reads the same after a second wipe, so a late write could cover too little.
    read_ms = view.reading.now_ms
    within_ms = (read_ms - HEADER_DEADLINE_MS, read_ms + HEADER_DEADLINE_MS)
    return replace(_write(view, HEADER_FIELD, header), within_ms=within_ms)
