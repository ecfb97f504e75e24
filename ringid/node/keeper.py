"""The task that claims, renews and releases a node's lease, and passes each grant to the filler."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from random import Random

from ringid._util.background import SafeLog, keep_running
from ringid._util.retry import Backoff
from ringid._util.sleep import Sleeper
from ringid._util.values import iso, printable
from ringid.core import lease, records
from ringid.core.filler import Filler, seconds_left
from ringid.errors import RingIdError, Unavailable
from ringid.node.applicant import new_applicant, new_token, risks
from ringid.node.history_writer import HistoryWriter
from ringid.node.loss_alarm import LossAlarm
from ringid.node.outage_log import OutageLog
from ringid.settings import Settings
from ringid.stores.base import Store, replica_error, rivals_error
from ringid.stores.timed import TimedStore

log = SafeLog()

MIN_SPACING_S = 0.25
MAX_RETRY_S = 1.0
MAX_RENEWAL_S = 3.0
MAX_COSTLY_RENEWAL_S = 15.0  # an old copy of the store, or a twin, goes unnoticed until the next renewal
PROMISED_OUTAGE_S = 45.0
JITTER = 0.05
MAX_RACES = 16
FIRST_SHORT_MS = 3000
SHORT_FOR_S = 7.0  # the next renewal, which asks for the whole lease, comes within 10 s of the first grant


def renewal_interval(lease_s: float, is_costly: bool = False) -> float:
    """The longest pause between two renewals."""
    return min(MAX_COSTLY_RENEWAL_S if is_costly else MAX_RENEWAL_S, lease_s / 4)


def shortest_safe_lease(settings: Settings) -> float:
    """Below this, a fence and the allowed skew can use up a running node's window between two renewals."""
    needed_s = lease.FENCE_MARGIN_MS / 1000 + 2 * settings.max_skew
    return min(needed_s + MAX_RENEWAL_S, needed_s * 4 / 3)


class Keeper:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        filler: Filler,
        rng: Random,
        earlier: lease.Applicant | None,
        *,
        starts_short: bool = False,
    ) -> None:
        self.me = new_applicant(settings, store.is_local)
        if earlier:  # a node that is opened again has a new token, but remembers what it has seen
            self.me = replace(
                self.me,
                lease_ms=earlier.lease_ms,
                empty_means_new=earlier.empty_means_new,
                may_create=earlier.may_create,
            )
        self.window: lease.Window | None = None  # the latest grant
        self.error: RingIdError | None = None  # why the latest attempt failed
        self.changed_mono = 0.0  # when attempts began to fail, or to succeed
        self.expected_by_mono = 0.0  # until then, it is the rule that keeps the node waiting
        self.has_rival = False  # a live node holds the one worker ID that this node may have
        self.fence_ms = self.skew_ms = 0
        self.fences = self.failures = self.losses = 0
        self.on_change: Callable[[], None] = lambda: None
        self._settings = settings
        self._filler = filler
        self._history = HistoryWriter(settings, store)
        self._loss_alarm = LossAlarm(filler, store.is_local)
        self._monotonic = filler.clock.monotonic
        self._outage_log = OutageLog()
        self._deadline_s = min(settings.timeout, settings.lease / 4)
        self._timed = TimedStore(store, filler.clock, self._deadline_s)
        self._backoff = Backoff(MIN_SPACING_S, min(MAX_RETRY_S, settings.lease / 4), rng)
        self._suspension: object = None  # the filler's, as the latest read began
        self._turn: asyncio.Timeout | None = None  # a new suspension cuts it short
        self._rng = rng
        self._sleeper = Sleeper()
        self.due_mono = self._monotonic()  # of the next attempt, or of the one under way
        self._earliest_mono = self._granted_mono = self.due_mono
        self._awaited_checkpoint_ms: int | None = None
        self._excused_rounds = 4 * MAX_RACES
        self._holds = False
        self._first_short_ms = max(FIRST_SHORT_MS, 3 * settings.layout.tick_ms) if starts_short else None
        self._first_grant_mono: float | None = None

    async def run(self) -> None:
        await keep_running(self._keep, "the lease keeper")

    async def _keep(self) -> None:
        while not self._filler.is_closed:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._turn:
                    await self._take_turn()

    async def _take_turn(self) -> None:
        was_working, began_mono = bool(self.window and not self.error), self._monotonic()
        self.due_mono, self._timed.deadline_s = began_mono, self._patience_s()
        await self._attempt()
        if was_working == bool(self.error):
            self.changed_mono = self._monotonic()
        if self.error:
            self._earliest_mono = self.due_mono = self._monotonic() + self._backoff.pause_s()
        else:
            self._backoff.reset()
            self._earliest_mono = began_mono + MIN_SPACING_S
            self.due_mono = max(self._earliest_mono, began_mono + self._pause_s(was_working))
        self.on_change()
        if not self.error:
            await self._history.catch_up()
        await self._sleeper.sleep(self.due_mono - self._monotonic())

    def _left_s(self) -> float:
        """How long the node's windows would last without the store."""
        return seconds_left(self._filler.spans(now_ms := self._filler.clock.now_ms()), now_ms)

    def _pause_s(self, was_working: bool) -> float:
        lease_s = min(self.me.lease_ms, self.me.short_ms or self.me.lease_ms) / 1000
        usual_s = renewal_interval(lease_s)
        if not self._timed.store.is_costly:
            return usual_s
        spare_s = self._left_s() - self._settings.max_borrow - PROMISED_OUTAGE_S - MAX_RETRY_S
        pause_s = max(usual_s, min(spare_s, renewal_interval(lease_s, is_costly=True)))
        # A fleet that started together, or came through one outage, must not go on in step.
        return pause_s * self._rng.uniform(1 - JITTER if was_working else 0, 1)

    def _patience_s(self) -> float:
        """A slow store gets longer at each try, but a dead connection never half of what is left."""
        left_s = self._left_s() if self.error else 0
        return min(self._monotonic() - self._granted_mono, left_s / 2) if left_s else self._deadline_s

    def _short_ms(self) -> int | None:
        """A process that may exit without a release asks for little at first, and for more as it ages."""
        age_s = 0 if self._first_grant_mono is None else self._monotonic() - self._first_grant_mono
        if self._first_short_ms is None or age_s >= SHORT_FOR_S:
            return None
        # The rule adds what the node has borrowed, but knows nothing of the time before it was reopened.
        owed_ms = 0 if self._filler.last_issued_ms else self._filler.floor_ms - self._filler.clock.now_ms()
        return self._first_short_ms + round(age_s * 1000 + max(0, owed_ms))

    @property
    def has_headroom(self) -> bool:
        """The first window above a fence may be a few ticks long, and would not last until the next."""
        return self.window is not None and self.window.end_ms - self.window.start_ms >= 2000 * MIN_SPACING_S

    def is_due(self) -> bool:
        """Whether a renewal is due or under way, and so needs turns on the loop."""
        return self._monotonic() >= self.due_mono or self._suspension is not self._filler.suspension

    def hurry(self) -> None:
        """Renew as soon as the spacing allows, and after a suspension at once."""
        if self._suspension is not self._filler.suspension:
            if turn := self._turn:  # a call that began before a snapshot may never be answered
                self._turn = None
                with suppress(RuntimeError):  # the keeper is not running
                    turn.reschedule(0)
        elif self.due_mono > self._earliest_mono or self.is_due():
            self.due_mono = self._earliest_mono
            self._sleeper.wake_in(self.due_mono - self._monotonic())

    async def _attempt(self) -> None:
        try:
            await self._acquire()
        except Exception as error:
            failure = (
                error
                if isinstance(error, RingIdError)
                else Unavailable(f"the lease keeper failed: {error!r}")
            )
            left_s = self._left_s() if self.window else None
            self._outage_log.failed(failure, left_s, self._monotonic(), is_bug=failure is not error)
            self.error = failure
            self.failures += 1
            if isinstance(error, lease.Mismatch) and not self.window:  # later, it may be put right
                self._filler.close(error)
        else:
            self._outage_log.succeeded(self._monotonic())
            self.error = None

    async def _acquire(self) -> None:
        for _ in range(MAX_RACES):
            view = await self._look_for_own_record()
            step = lease.decide(view, self.me, self._rng)
            if isinstance(step, lease.Taken):
                self._await_holder(step, view)
                raise Unavailable(str(step))
            if isinstance(step, lease.Grant):
                self._history.proposed(view, self.me, step)
                self.me = lease.proposing(self.me, view, step)
            is_written = await self._timed.write(step.write)
            if isinstance(step, lease.Grant):
                if is_written:
                    self._accept(step.window, view)
                    self._history.acknowledged(step)
                    lease.check_reachable(view, self.me, step.window)
                    if not self._filler.is_suspended:
                        return
            elif is_written and step.fenced_because:
                log.info("wrote a fence, because %s", step.fenced_because)
            if self._excused_rounds:  # when a fleet starts together, lost races are no fault of the store
                self._excused_rounds -= 1
                self.expected_by_mono = max(self.expected_by_mono, self._monotonic())
        raise Unavailable(f"other nodes changed the namespace first, {MAX_RACES} times in a row")

    async def _look_for_own_record(self) -> lease.View:
        """A renewal reads one record, so that the store's load grows with the nodes and not their square."""
        if self._holds and self.me.worker is not None:
            view = await self._look([self.me.worker])
            if lease.own_worker(view, self.me) is not None:
                return view
            self._holds = False
            if not self.me.is_suspended:  # all but one of a snapshot's copies must move on
                self.losses += 1
                log.warning("lost the lease on worker ID %d: claiming again", self.me.worker)
        view = await self._look(None)
        if self.me.may_create is None:  # so it has never seen the namespace
            if rivals := await self._timed.rivals(reserve=True):
                raise rivals_error(rivals)
            return await self._look(None)  # a header must be written soon after its read
        return view

    async def _look(self, workers: Iterable[int] | None) -> lease.View:
        """Read the header and these records, or all, and take in what they show."""
        self._filler.observe_clock()
        if self._suspension is not self._filler.suspension:
            self._suspension = self._filler.suspension
            await self._timed.disconnect()  # a restored connection is dead, or shared with other copies
        fields = [records.field_of((self.me.datacenter, worker)) for worker in workers or ()]
        reading, asked_mono = await self._timed.read([records.HEADER_FIELD, *fields] if fields else None)
        if reading.is_replica:  # one that lags would look like a store that has lost writes
            raise replica_error(self._timed.store.name)
        self._filler.witness(reading.now_ms, asked_mono)
        view = self._timed.view(reading, asked_mono)
        self.me = replace(
            lease.learn(self.me, view),
            last_issued_ms=self._filler.last_issued_ms,
            short_ms=self._short_ms(),
            is_suspended=self._filler.is_suspended,
        )
        self._part_from_copies(view)
        self._loss_alarm.check(view, self.me)
        if self.window and abs(view.skew_ms) > self.me.max_skew_ms >= abs(self.skew_ms):
            log.warning("the node's clock is %+.3f s from the store's, beyond max_skew", view.skew_ms / 1000)
        self.skew_ms = view.skew_ms
        return view

    def _part_from_copies(self, view: lease.View) -> None:
        # With no acknowledged checkpoint, as during a release, its own old record looks like a twin's.
        has_twin = self.me.acknowledged_ms and lease.has_twin(view, self.me)
        if lease.must_start_over(view, self.me):
            self._filler.forget_windows()
            self.me = lease.start_over(view, self.me, new_token())
            self._rng.seed(self.me.token)  # or all copies would choose the same worker ID
        if has_twin and not self.me.is_suspended:  # one that knew has issued nothing since
            log.error(
                "a copy of this process has renewed the lease on worker ID %d, so IDs may have been "
                "repeated. This node claims afresh: call ringid.after_restore() when a snapshot is restored",
                self.me.worker,
            )

    def _accept(self, window: lease.Window, view: lease.View) -> None:
        self.me = lease.granted(self.me, view, window)
        self._filler.grant(window, self._suspension)
        self._granted_mono = self._monotonic()
        self._loss_alarm.granted()
        if not self._holds:
            host, _, pid = self.me.holder.rpartition(":")
            log.info(
                "leased worker ID %d in the namespace %s, for process %s on host %s",
                *(window.worker, self._settings.namespace, pid, printable(host)),
            )
        if view.fence_ms != self.fence_ms:
            self.fence_ms = view.fence_ms
            if self.fence_ms > view.now_ms:
                self.fences += 1
                log.warning(
                    "the namespace is fenced until %s, because the store was empty, may have lost writes or "
                    "got a longer lease: IDs stay unique, but carry times up to %.0f s ahead of the clock",
                    iso(self.fence_ms),
                    (self.fence_ms - view.now_ms) / 1000,
                )
        if self.window is None:
            self._first_grant_mono = self._monotonic()
            self._expect(view, window.start_ms)
            for risk in risks(self._settings, self._timed.store, view.header):
                log.warning("%s", risk)
        self.window, self._holds, self.has_rival = window, True, False

    def _await_holder(self, taken: lease.Taken, view: lease.View) -> None:
        """A pinned worker ID whose holder was killed comes free. One that is being renewed will not."""
        if len(taken.holders) == 1:
            (record,) = taken.holders.values()
            if self._awaited_checkpoint_ms is None:
                self._awaited_checkpoint_ms = record.checkpoint_ms
                self._expect(view, record.checkpoint_ms)
                log.warning("%s: waiting in case that holder is gone", taken)
            self.has_rival = record.checkpoint_ms > self._awaited_checkpoint_ms

    def _expect(self, view: lease.View, until_ms: int) -> None:
        if view.now_ms < until_ms <= lease.furthest_ms(view, self.me):  # or waiting would be a hang
            self.expected_by_mono = self._monotonic() + (until_ms - view.now_ms) / 1000 + MAX_RETRY_S

    async def release(self, used_until_ms: int) -> None:
        """Hand the worker ID back. If that fails or is cancelled, the lease merely expires."""
        self._timed.deadline_s = self._deadline_s
        try:
            for _ in range(MAX_RACES):
                if not self.me.proposed or await self._try_release(used_until_ms):
                    break
            await self._history.catch_up()
        except RingIdError as error:
            log.warning("could not release the lease, which will expire instead: %s", error)
        finally:
            await self._timed.disconnect()

    async def _try_release(self, used_until_ms: int) -> bool:
        """Whether nothing is left to do."""
        view = await self._look({worker for worker, _ in self.me.proposed})
        # No other node may be left that could tell that the store has lost writes.
        if self._loss_alarm.is_silently_forgotten(view, self.me):
            if step := lease.mend_header(view, self.me):
                await self._timed.write(step.write)
            return False
        write = lease.release(view, self.me, used_until_ms)
        self.me = replace(self.me, acknowledged_ms=0)  # the release itself takes that back
        return write is None or await self._timed.write(write)
