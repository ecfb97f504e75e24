"""The filler on each ring, with no store and no loop. Races show only on a few sequence bits."""

import contextlib
import itertools
import sys
import threading
from collections import Counter
from random import Random

import pytest

from ringid import Settings, Unavailable
from ringid._util.runs import flatten
from ringid.core.filler import Filler
from ringid.core.lease import Window
from tests.harness.checks import increasing, unix_ms
from tests.harness.clocks import START_MS, ManualClock

pytestmark = pytest.mark.usefixtures("rings")

TINY = "time=41,worker=2,sequence=2"
HOUR_MS = 3_600_000


def window(worker, start_ms, end_ms):
    return Window(worker, start_ms, end_ms, 0, 0)


class Rig:
    def __init__(self, *windows, clock=None, **settings):
        self.clock, self.settings = clock or ManualClock(), Settings(**settings)
        self.filler = Filler(self.settings, self.clock.wall, self.clock.monotonic, Random(1))
        self.ring, self.layout = self.filler.ring, self.settings.layout
        self._windows = windows or [window(1, 0, START_MS + 10 * HOUR_MS)]
        self.renew()

    def renew(self):
        for each in self._windows:
            self.filler.grant(each, self.filler.suspension)
        self.fill()

    def fill(self):
        return self.filler.refill(self.ring.size)

    def take(self, count):
        """As many of `count` as the clock allows."""
        ids = flatten(self.ring.take_runs(count))
        while len(ids) < count and self.fill():
            ids += flatten(self.ring.take_runs(count - len(ids)))
        return ids

    def times(self, ids):
        return sorted({unix_ms(self.layout, id) - START_MS for id in ids})


def test_only_ticks_inside_windows_are_issued_and_a_gap_stays_a_gap():
    rig = Rig(window(1, START_MS + 1, START_MS + 3), window(1, START_MS + 6, START_MS + 8), layout=TINY)
    assert rig.times(rig.take(100)) == [2, 3, 7, 8]
    assert rig.filler.out_of_window


def test_a_coarse_tick_belongs_to_the_window_that_has_its_first_millisecond():
    rig = Rig(window(1, START_MS, START_MS + 20), layout=TINY + ",tick=10ms")
    assert rig.times(rig.take(100)) == [10, 20]


def test_ticks_increase_when_the_worker_id_changes():
    rig = Rig(window(3, 0, START_MS + 5), layout=TINY)
    ids = rig.take(100)
    rig.filler.grant(window(0, 0, START_MS + 9))
    later = rig.take(100)
    assert rig.times(later) == [6, 7, 8, 9]
    assert increasing(ids + later)


@pytest.mark.parametrize("max_borrow", [0, 0.05, 5])
def test_borrowing_stops_at_max_borrow_and_uses_every_sequence_number(max_borrow):
    rig = Rig(layout=TINY, max_borrow=max_borrow)
    ids = rig.take(10**6)
    assert rig.times(ids) == list(range(int(max_borrow * 1000) + 1))
    assert len(ids) >= 4 * max_borrow * 1000 + 1
    assert rig.filler.seconds_to_next_fill() == pytest.approx(0.0008, abs=1e-5)
    rig.clock.advance(0.003)
    assert len(rig.take(100)) == 12


def test_above_a_fence_the_node_runs_at_half_speed_until_the_clock_has_caught_up():
    fence = START_MS + 60_000
    rig = Rig(Window(1, fence, fence + HOUR_MS, fence + 60_000, 62_000), layout=TINY, max_borrow=0)
    rig.clock.advance(2)
    assert rig.times(rig.take(10**5)) == list(range(60_001, 61_001))
    rig.clock.advance(130)
    assert rig.times(rig.take(10**5))[-1] == 132_000


def test_a_step_back_above_a_fence_takes_no_id_beyond_the_lease_and_the_margin():
    fence = START_MS + 58_000
    rig = Rig(Window(1, fence, fence + 2000, fence + 60_000, 62_000), layout=TINY)
    rig.clock.step(-3)
    rig.fill()
    assert rig.times(rig.take(10**5))[-1] == 62_000 - 3000


def test_many_fences_in_a_row_leave_the_window_in_use():
    rig = Rig(window(1, 0, START_MS + 60_000))
    for fence in range(START_MS + 62_000, START_MS + 63_000, 5):
        rig.filler.grant(window(1, fence, fence + fence % 2))
    rig.clock.advance(30)
    assert rig.times(rig.take(1))[0] in range(29_989, 30_001)


def test_a_fence_that_has_passed_allows_no_extra_borrowing():
    rig = Rig(
        Window(1, START_MS - 1, START_MS + 60_000, START_MS + 59_999, 62_000), layout=TINY, max_borrow=1
    )
    assert rig.times(rig.take(10**5))[-1] == 1000


@pytest.mark.parametrize("idle_s", [0.3, 1.5, 3600])
def test_after_idling_an_id_is_fresh(idle_s):
    rig = Rig()
    rig.take(5)
    rig.clock.advance(idle_s)
    assert idle_s * 1000 - 11 <= rig.times(rig.take(1))[0] <= idle_s * 1000


def test_closing_reports_the_end_of_the_last_tick_touched():
    assert Rig().filler.close(Unavailable()) == 0
    rig = Rig(layout=TINY + ",tick=10ms")
    last = rig.take(50)[-1]
    assert rig.filler.close(Unavailable()) == unix_ms(rig.layout, last) + 9
    assert rig.take(1) == []


def test_emptying_does_not_walk_the_ids():
    rig = Rig(layout="time=24,worker=1,sequence=38,tick=1m", max_borrow=3600)  # 2^38 IDs a slot
    rig.ring.take()
    assert rig.ring.level > 50
    rig.filler.close(Unavailable())
    assert rig.ring.level == 0


@pytest.mark.parametrize("idle_ms", range(5, 60, 3))
def test_a_lone_call_lands_on_the_oldest_fresh_tick_also_across_a_gap(idle_ms):
    rig = Rig(window(1, 0, START_MS + 15), window(1, START_MS + 25, START_MS + 900))
    rig.ring.take()
    rig.clock.advance(idle_ms / 1000)
    oldest = max(0, idle_ms - 10)
    assert rig.times([rig.ring.take()]) == [26 if 15 < oldest <= 25 else oldest]


def test_a_step_back_after_the_ring_has_wrapped():
    rig = Rig(ring_size=64)
    first = rig.take(20_000)
    for _ in range(10):
        rig.clock.advance(0.1)
        rig.fill()
    rig.clock.step(-2)
    rig.fill()
    second = rig.take(20_000)
    assert len(second) == 20_000
    assert increasing(first + second)


@pytest.mark.parametrize("modulus", [4, 256])
@pytest.mark.parametrize(
    "take", [lambda rig: rig.ring.take(), lambda rig: None], ids=["singly", "as a batch"]
)
def test_ids_at_a_low_rate_spread_over_shards(modulus, take):
    rig, counts = Rig(), Counter()
    for _ in range(25_600):
        counts[(take(rig) or rig.take(1)[0]) % modulus] += 1
        rig.clock.advance(0.01)
    even = 25_600 / modulus
    assert len(counts) == modulus
    assert max(abs(count - even) for count in counts.values()) < 4.5 * even**0.5


def test_the_layouts_last_tick_then_the_next():
    layout = Settings().layout
    rig = Rig(window(1023, 0, layout.end_ms + 60_000), clock=ManualClock(layout.end_ms - 1))
    ids = rig.take(10_000)
    assert 3840 < len(ids) <= 4096
    assert ids[-1] == 2**63 - 1
    rig.fill()
    assert (rig.take(1), rig.filler.spans(rig.filler.clock.now_ms())) == ([], ())


def test_the_first_hour_is_never_issued():
    layout = Settings().layout
    rig = Rig(clock=ManualClock(layout.epoch_ms + HOUR_MS - 10))
    assert min(rig.take(10)) >= layout.fallback_limit


def test_issued_ids_are_counted_without_the_skipped():
    rig = Rig(ring_size=16)
    for _ in range(50):
        rig.take(1000)
        rig.clock.advance(0.03)
    assert rig.ring.issued == 50_000


def test_reentry_from_a_signal_handler_raises_rather_than_deadlocks():
    rig = Rig()
    rig.filler.clock._wall = rig.fill
    with pytest.raises(Unavailable, match="signal handler"):
        rig.fill()


def test_an_exception_at_any_line_of_a_refill_repeats_nothing():
    """A signal handler may raise anywhere: Ctrl-C, or a task's time limit."""

    # A trace function, unlike a signal handler, can raise between a `with` block and its lock's release.
    locking = ("Filler.refill", "LockedRing._retire")

    def interrupt_at(line):
        countdown = itertools.count(line, -1)

        def trace(frame, event, _):
            inside = (
                frame.f_globals["__name__"].startswith("ringid") and frame.f_code.co_qualname not in locking
            )
            if event == "line" and inside and next(countdown) == 0:
                raise KeyboardInterrupt
            return trace

        return trace

    for line in range(330):
        rig = Rig(layout=TINY, ring_size=4)
        ids = flatten(rig.ring.take_runs(6))
        rig.clock.step(-0.01)
        sys.settrace(interrupt_at(line))
        with contextlib.suppress(KeyboardInterrupt):
            rig.fill()
        sys.settrace(None)
        ids += rig.take(9)
        rig.clock.step(-0.01)
        rig.fill()
        ids += rig.take(9)
        assert increasing(ids), line
        assert rig.filler.close(Unavailable()) >= unix_ms(rig.layout, ids[-1])


@pytest.mark.parametrize("layout", [TINY, "time=41,sequence=3,worker=2,gene=2"])
def test_threads_race_with_refills_jumps_and_deadlines(rapid_switching, rings, layout):
    rig = Rig(layout=layout, ring_size=4, max_borrow=3600, max_age=0)
    taken = [[] for _ in range(4)]
    (taker := rings.Taker()).attach(rig.ring)
    take = taker.take

    def consume(ids, rng):
        while len(ids) < 10_000:
            if rng.random() < 0.8 and (id := take()):
                ids.append(id)
            else:
                ids += rig.take(3)

    threads = [threading.Thread(target=consume, args=(ids, Random(n))) for n, ids in enumerate(taken)]
    for thread in threads:
        thread.start()
    rng = Random(0)
    while any(thread.is_alive() for thread in threads):
        newest_ms = (rig.filler.last_issued_ms or START_MS) + rng.randrange(-2, 3)
        rig.clock.advance(max(0, newest_ms / 1000 - rig.clock.wall()))
        rig.clock.step(rng.choice([0, 0, -0.002, 0.002]))
        rig.fill()
    everything = [id >> rig.layout.bits["gene"] for ids in taken for id in ids]
    assert len(set(everything)) == len(everything) >= 40_000
    assert all(map(increasing, taken))
