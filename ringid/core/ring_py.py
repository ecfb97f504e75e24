"""The ring in Python, for where `ring_c.c` is not compiled.

Each slot holds its IDs as a `range` iterator. Under the GIL one C call on it is atomic, so no
ID comes out twice. The rest is about order, and about knowing which IDs were used:

- A slot dies when it is empty or past its deadline, and both are permanent. Consumers leave only dead
  slots, so every slot before a dead one is dead, and a cursor that a slow thread writes back is harmless.
- The producer retires a slot by exhausting it, before it overwrites or forgets it. A consumer that
  still holds the slot then gets nothing, and the ring learns how much of it was taken.

Only one thread at a time may call the producer's side. Its steps are ordered so that an exception from
a signal handler, landing between any two, can lose IDs but not repeat them.
"""

import math
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from operator import call, length_hint, or_, sub
from random import Random
from typing import Any

from ringid._util.clocks import ReadClock, quick_wall, real_monotonic, real_wall
from ringid._util.values import MAX_ID
from ringid.errors import Unavailable
from ringid.lifecycle import locks, process

# By how Python was built: a free-threaded one has its GIL on for a moment whenever an extension loads.
HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
_NOTHING: Iterator[int] = iter(())


def _state_is_relative() -> bool:
    """A range iterator's `__setstate__(n)` goes to position n in Python 3.11, and on by n after that."""
    probe: Any = iter(range(9))
    next(probe)
    probe.__setstate__(2)
    return {2: False, 3: True}[next(probe)]


_STATE_IS_RELATIVE = _state_is_relative()


class Slot:
    """`left` iterates over what is left of `run`.

    `ids` is the same with genes added, for a taker. That holds no lock, so it is empty without the GIL.
    """

    __slots__ = ("ids", "index", "left", "run", "size", "stale_at")

    def __init__(self, index: int, run: range, stale_at: float) -> None:
        self.index = index
        self.run = run
        self.size = len(run)
        self.left = iter(run)
        self.ids = self.left if HAS_GIL else _NOTHING
        self.stale_at = stale_at

    # Both of these take constant time. Each reads what is left and moves the iterator inside one C-level
    # expression that runs no bytecode and makes no container, so no other thread can come between the two.
    # `__setstate__` stops at the end of the range, so moving too far is harmless.

    def exhaust(self) -> int:
        """Take all that is left, and return how many that was."""
        left: Any = self.left
        steps: Iterator[int] = map(call, (left.__length_hint__, partial(left.__setstate__, self.size)))
        count, _ = steps
        return count

    def take_run(self, most: int) -> range:
        left: Any = self.left
        if _STATE_IS_RELATIVE:
            count, _ = map(call, (left.__length_hint__, partial(left.__setstate__, most)))
        else:  # the hint is read once for the count, and once to work out the new position
            hint = (left.__length_hint__,)
            moved = map(left.__setstate__, map(sub, (self.size + most,), map(call, hint)))
            count, _ = next(zip(map(call, hint), moved))  # noqa: B905
        return self.run[self.size - count : self.size - count + most]


NO_SLOT = Slot(-1, range(0), -math.inf)


def _scramble(value: int) -> int:
    value = value * 0x9E3779B97F4A7C15 % 2**64
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93 % 2**64
    return value ^ value >> 32


class Ring:
    """`size` slots of up to `most` IDs each. `clock` is None for the real one.

    A single take fills the low `gene_bits` of its ID. The first take after a pause skips up to
    `2 ** skip_bits - 1` IDs: at low rates every ID would be the first of its tick, and `id % 16` would pick
    one shard. The compiled ring reads a cheaper clock if it may drop IDs `slack` seconds early.
    """

    def __new__(cls, *_: Any, **__: Any) -> "Ring":
        return super().__new__(cls if HAS_GIL else LockedRing)

    def __init__(
        self,
        size: int,
        most: int,
        clock: ReadClock | None = None,
        gene_bits: int = 0,
        skip_bits: int = 0,
        seed: int = 0,
        slack: float = 0,
    ) -> None:
        if not 1 <= size <= 2**20 or size.bit_count() != 1 or most < 1 or max(gene_bits, skip_bits) > 62:
            raise ValueError("a ring needs 2^0 to 2^20 slots of 1 ID or more")
        self.size = size
        self.clock = clock or real_monotonic
        self.gene_bits = gene_bits
        self.slot = NO_SLOT  # the consumers' cursor
        self.on_low: Callable[[], None] = lambda: None
        self._slots = [NO_SLOT] * size
        self._mask = size - 1
        self._tail = 0  # slots below this index are retired
        self._head = 0  # slots from this index on are not filled
        self._low_index = math.inf
        self._pace = math.inf
        self._retired_ids = self._skipped_ids = 0
        self._last_id = -1
        self._most, self._seed, self._skip_mask = most, seed, (1 << skip_bits) - 1
        self._random_gene = partial(Random(seed).getrandbits, gene_bits) if gene_bits else int
        self.process = process.current()
        self.born = self.process.number

    # The consumers' side.

    def take(self, key: int | None = None, /) -> int | None:
        """One ID, whose gene is the low bits of `key` or random. None if the ring needs a refill."""
        while live := self._live_slot():
            for id in live.left:
                return id | (self._random_gene() if key is None else key % (1 << self.gene_bits))
        return None

    def take_runs(self, count: int, /) -> list[range]:
        """Up to `count` IDs with the gene field zero; fewer if the ring needs a refill."""
        if count < 0:  # it would move an iterator back, over IDs that are out
            raise OverflowError("cannot take a negative number of IDs")
        runs = []
        while count and (slot := self._live_slot()):
            if run := slot.take_run(min(count, slot.size)):
                runs.append(run)
                count -= len(run)
        return runs

    def _live_slot(self) -> Slot | None:
        if self.process.look() != self.born:
            return None
        slot = behind = self.slot
        now = self.clock()
        index = slot.index
        while now >= slot.stale_at or not length_hint(slot.left):
            if slot.size and now > slot.stale_at:
                # Ticks are mostly consecutive, so time says how far to jump.
                far = self._slots[(index + ((now - slot.stale_at) / self._pace).__int__()) & self._mask]
                if now >= far.stale_at and index < far.index < self._head:
                    index = far.index
            index = max(index + 1, self._tail)
            if index >= self._head:
                return None
            slot = self._slots[index & self._mask]
            if slot.index != index:  # the ring has lapped us, and the tail shows the oldest slot it still has
                slot = NO_SLOT
        if slot is not behind:
            is_busy = now < behind.stale_at
            if self._skip_mask and not is_busy and length_hint(slot.left) == slot.size:
                skipped = len(slot.take_run(_scramble(slot.run.start + self._seed) & self._skip_mask))
                self._skipped_ids += skipped
            passed, self.slot = self.slot, slot
            if passed.index < index:  # or a step back of the wall clock could revive it in a taker's shortcut
                skipped = passed.exhaust()
                self._skipped_ids += skipped
            if is_busy and index >= self._low_index:
                self._low_index = math.inf
                self.on_low()
        return slot

    # What any thread may read.

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, which not even `restart` makes serve."""
        return self.process.is_forked

    @property
    def is_copy(self) -> bool:
        """Whether the process has forked or been restored, so that the ring gives and accepts nothing."""
        return self.process.look() != self.born

    @property
    def level(self) -> int:
        """Slots with IDs left, stale or not."""
        slot = self.slot
        return self._head - max(self._tail, slot.index + (not length_hint(slot.left)))

    def has_ids(self) -> bool:
        newest = self._slots[(self._head - 1) & self._mask]  # it dies last
        return self.clock() < newest.stale_at and length_hint(newest.left) > 0 and not self.is_copy

    @property
    def last_id(self) -> int:
        """The last ID taken, without its gene, or -1. While others take, only `empty` is exact."""
        slot = self.slot
        taken = slot.size - length_hint(slot.left)
        return slot.run[taken - 1] if taken and slot.index >= self._tail else self._last_id

    @property
    def issued(self) -> int:
        """Counted here and not per take, so that a take costs nothing more."""
        live = (self._slots[index & self._mask] for index in range(self._tail, self._head))
        return (
            self._retired_ids + sum(slot.size - length_hint(slot.left) for slot in live) - self._skipped_ids
        )

    # The producer's side.

    def make_room(self) -> int:
        """Retire the dead slots, and return how many can be pushed."""
        now = self.clock()
        while self._tail < self._head:
            slot = self._slots[self._tail & self._mask]
            if now < slot.stale_at and length_hint(slot.left):
                break
            self._retire(slot)
        return self.size - (self._head - self._tail)

    def push(
        self,
        first: int,
        step: int,
        count: int,
        stale_at: float,
        slots: int = 1,
        stride: int = 0,
        pace: float = 0,
        /,
    ) -> None:
        """Add `slots` slots of `count` IDs. Each begins `stride` above the last, and lasts `pace` longer.

        No deadline may lie before that of a slot which is still in the ring.
        """
        last = first + (count - 1) * step + (slots - 1) * stride
        if (
            min(first, stride, step - 1, slots - 1) < 0
            or not self._skip_mask < count <= self._most
            or last > MAX_ID
            or not (stale_at > -math.inf and pace >= 0)
        ):
            raise ValueError("these IDs do not fit the ring's slots")
        if self.is_copy:
            return
        if self._head - self._tail + slots > self.size and slots > self.make_room():
            raise RuntimeError("a push would overwrite a live slot")
        self._pace = pace or self._pace
        for _ in range(slots):
            slot = Slot(self._head, range(first, first + count * step, step), stale_at)
            if self.gene_bits:
                slot.ids = map(or_, slot.ids, map(call, repeat(self._random_gene)))
            self._slots[self._head & self._mask] = slot
            self._head += 1
            first += stride
            stale_at += pace

    def empty(self) -> int:
        """Retire every slot, and return the last ID taken, or -1. Those above it may be pushed again."""
        while self._tail < self._head:
            self._retire(self._slots[self._tail & self._mask])
        self.slot = NO_SLOT
        return self._last_id

    def restart(self) -> int:
        """`empty`, and serve again after a restore. The owner must push nothing that it held before."""
        number, last_id = self.process.mark[0], self.empty()
        self.born = number or self.born
        return last_id

    def _retire(self, slot: Slot) -> None:
        if taken := slot.size - slot.exhaust():
            self._last_id = slot.run[taken - 1]
            self._retired_ids += taken
        self._tail += 1

    def call_when_below(self, level: int, /) -> None:
        """Have a consumer call `on_low` once, when using up a slot brings it to the last `level`."""
        self._low_index = self._head - level if self.level > level else math.inf


class LockedRing(Ring):
    """Without the GIL a shared iterator repeats values, so every take locks."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._lock = locks.new_lock()

    def _locked(self) -> Any:
        return (
            locks.new_lock() if self.is_inherited else self._lock
        )  # a thread of the parent may have held it

    def take(self, key: int | None = None, /) -> int | None:
        if (id := locks.holding(self._locked(), super().take, key)) is None:
            self._refuse_reentry()
        return id

    def take_runs(self, count: int, /) -> list[range]:
        runs = locks.holding(self._locked(), super().take_runs, count)
        if sum(map(len, runs)) < count:
            self._refuse_reentry()
        return runs

    def _refuse_reentry(self) -> None:
        """The caller would refill next, and so wait for a producer who may be waiting for this lock."""
        if locks.is_owned(self._locked()):
            raise Unavailable("a signal handler found the ring empty while its thread was taking an ID")

    def _retire(self, slot: Slot) -> None:
        locks.holding(self._locked(), super()._retire, slot)


_NO_SHORTCUT = _NOTHING, -math.inf, -math.inf, process.IMPORTER.mark, 0


class Taker:
    """`take(gene, tag)` takes one ID from a ring, and else calls `behind` or returns None.

    A second frame would cost a third more, so `take` and `as_method` each spell out the shortcut: a slot's
    IDs, the wall times between which they may be taken, and the mark that shows a copy of the process. A step
    of the clock leaves that short span, so the shortcut needs no second clock.
    """

    __slots__ = ("_attached", "shortcut", "take")

    def __init__(self, behind: Callable[..., int] | None = None) -> None:
        self.shortcut = _NO_SHORTCUT  # harmless when out of date
        self._attached: tuple[Ring | None, float] = (None, math.inf)

        def take(gene: int | None = None, tag: str | None = None) -> int | None:
            ids, since, until, mark, born = self.shortcut
            if gene is None is tag and mark[0] == born and since <= quick_wall() < until:
                for id in ids:
                    return id
            if (found := self.move_on(gene, tag)) is None and behind:
                return behind(gene) if tag is None else behind(gene, tag)
            return found

        self.take = take

    def move_on(self, gene: int | None, tag: str | None) -> int | None:
        ring, until = self._attached
        if not ring or tag is not None or not (gene is None or (ring.gene_bits and type(gene) is int)):
            return None
        if until < math.inf and ring.clock() >= until:
            return None
        if gene is not None or ring.clock is not real_monotonic or not ring.process.shows_forks:
            return ring.take(gene)
        # Read before the take, which looks at the process. A jump after that is more than the time allowed.
        since, born = real_wall(), ring.born
        if (id := ring.take()) is not None:
            slot = ring.slot
            lasts_s = min(slot.stale_at - real_monotonic(), process.DRIFT_S)
            self.shortcut = slot.ids, since, since + lasts_s, ring.process.mark, born
        return id

    def attach(self, ring: Ring | None, until: float = math.inf, /) -> None:
        """Name the ring, and a time on its clock from which no new slot is begun."""
        if ring is not self._attached[0]:
            self.shortcut = _NO_SHORTCUT
        self._attached = ring, until


def as_method(behind: Callable[..., int]) -> Callable[..., int]:
    """`take` of the object's own taker, with the method `behind`."""

    def take(self: Any, gene: int | None = None, tag: str | None = None) -> int:
        ids, since, until, mark, born = self._taker.shortcut
        if gene is None is tag and mark[0] == born and since <= quick_wall() < until:
            for id in ids:
                return id  # type: ignore[no-any-return]
        if (found := self._taker.move_on(gene, tag)) is None:
            return behind(self, gene) if tag is None else behind(self, gene, tag)
        return found  # type: ignore[no-any-return]

    return take
