"""One contract for the compiled ring and its Python twin, and a seeded comparison of the two."""

import gc
import math
import os
import threading
import weakref
from itertools import chain
from random import Random

import pytest

from ringid import after_restore
from ringid._util.clocks import real_monotonic
from ringid.core import ring_py
from ringid.core.ring import Ring, TakesFromRing
from tests.harness.checks import increasing
from tests.harness.children import FORKS, start_child

RACED_IDS = int(os.environ.get("RACED_IDS", 10_000))  # for each thread; scripts/check-ring asks for more


class Now:
    s = 100.0

    def __call__(self):
        return self.s


def taking(module, ring):
    (taker := module.Taker()).attach(ring)
    return taker.take


def ids(ring, count=10**6):
    return list(chain.from_iterable(ring.take_runs(count)))


@pytest.mark.parametrize("first", [0, 2**63 - 39], ids=["from zero", "up to the largest"])
def test_runs_and_single_takes_share_a_slot_without_gap_or_overlap(rings, first):
    ring = rings.Ring(1, 20)
    ring.push(first, 2, 20, math.inf)
    taken = [ring.take(), *ids(ring, 3), *ids(ring, 0), ring.take(), *ids(ring)]
    assert taken == list(range(first, first + 40, 2))
    assert (ring.take(), ids(ring), ring.issued, ring.empty()) == (None, [], 20, taken[-1])


def test_a_slot_is_stale_from_its_deadline_on(rings):
    ring = rings.Ring(8, 4, now := Now())
    ring.push(0, 1, 4, 101.0, 8, 100, 1.0)
    assert ring.take() == 0
    now.s = 101.0
    assert ring.take() == 100
    now.s = 107.5
    assert (ring.has_ids(), ring.take()) == (True, 700)
    now.s = 108.0
    assert (ring.has_ids(), ring.take(), ring.make_room(), ring.last_id) == (False, None, 8, 700)


def test_deadlines_are_on_the_packages_clock_by_default(rings):
    ring = rings.Ring(2, 1)
    ring.push(1, 1, 1, real_monotonic() - 0.001, 2, 1, 600.0)
    assert ids(ring) == [2]


def test_emptying_gives_the_last_id_taken_and_the_rest_may_be_pushed_again(rings):
    ring = rings.Ring(4, 4)
    assert ring.empty() == -1
    ring.push(10, 1, 4, math.inf, 4, 10)
    assert ids(ring, 5) == [10, 11, 12, 13, 20]
    assert (ring.empty(), ring.empty(), ring.level, ring.take()) == (20, 20, 0, None)
    ring.push(30, 1, 4, math.inf, 4, 10)
    assert (ring.last_id, ring.take(), ring.issued) == (20, 30, 6)


def test_a_live_slot_is_never_overwritten(rings):
    ring = rings.Ring(2, 2)
    ring.push(0, 1, 2, math.inf, 2, 2)
    ring.take()
    with pytest.raises(RuntimeError, match="overwrite"):
        ring.push(4, 1, 2, math.inf)
    ring.take()
    assert ring.make_room() == 1
    ring.push(4, 1, 2, math.inf)
    assert ids(ring) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    "slot", [(-1, 1, 1), (0, 0, 1), (0, 1, 0), (0, 1, 5), (2**63 - 2, 1, 3), (2**62, 1, 1, 2, 2**62)]
)
def test_ids_that_do_not_fit_are_refused(rings, slot):
    with pytest.raises(ValueError, match="do not fit"):
        rings.Ring(2, 4).push(*slot[:3], math.inf, *slot[3:])


@pytest.mark.parametrize("stale_at, pace", [(math.nan, 1), (-math.inf, 1), (1, math.nan), (1, -1)])
def test_deadlines_that_have_no_order_are_refused(rings, stale_at, pace):
    with pytest.raises(ValueError, match="do not fit"):
        rings.Ring(2, 4).push(0, 1, 4, stale_at, 2, 4, pace)


def test_a_negative_count_brings_no_id_back_and_a_huge_one_takes_all(rings):
    ring = rings.Ring(1, 4)
    ring.push(1, 1, 4, math.inf)
    assert ids(ring, 2) == [1, 2]
    with pytest.raises(OverflowError):
        ring.take_runs(-1)
    assert ids(ring, 2**64 - 1) == [3, 4]


def test_a_pause_of_more_slots_than_an_integer_holds(rings):
    ring = rings.Ring(4, 1, now := Now())
    ring.push(1, 1, 1, 101.0, 3, 1, 1e-12)
    ring.push(4, 1, 1, math.inf)
    assert ring.take() == 1
    now.s = 1e18
    assert ids(ring) == [4]


def test_genes_are_the_keys_low_bits_or_spread(rings):
    ring = rings.Ring(1, 1000, gene_bits=3)
    ring.push(8, 8, 1000, math.inf)
    assert [ring.take(key) for key in (5, -1, 2**70 + 2)] == [8 + 5, 16 + 7, 24 + 2]
    assert {ring.take() % 8 for _ in range(900)} == set(range(8))


def test_the_producer_is_called_once_when_the_ring_runs_low(rings):
    ring, calls = rings.Ring(16, 4), []
    ring.on_low = lambda: calls.append(None)
    ring.push(0, 1, 4, math.inf, 16, 4)
    ring.call_when_below(8)
    ids(ring, 32)
    assert not calls
    ids(ring, 1), ids(ring, 20)
    assert len(calls) == 1


def test_a_ring_with_no_producer_may_run_low(rings):
    ring = rings.Ring(4, 1)
    ring.push(1, 1, 1, math.inf, 4, 1)
    ring.call_when_below(2)
    assert ids(ring) == [1, 2, 3, 4]


def test_the_producer_may_be_called_into_a_take_that_takes_and_empties(rings):
    ring, inner = rings.Ring(4, 2), []
    ring.on_low = lambda: inner.extend([ring.take(), ring.empty()])
    ring.push(1, 1, 2, math.inf, 4, 2)
    ring.call_when_below(3)
    outer = ids(ring)
    assert (sorted([*outer, inner[0]]), inner[1]) == (list(range(1, inner[1] + 1)), len(outer) + 1)


def test_a_ring_outlives_the_call_during_which_it_is_detached(compiled):
    taker = compiled.Taker()
    ring = compiled.Ring(1, 2, lambda: taker.attach(None) or 0.0)
    ring.push(1, 1, 2, math.inf)
    taker.attach(ring)
    del ring
    assert taker.take() == 1


def test_a_cycle_through_a_ring_and_its_taker_is_collected(rings):
    now = Now()
    now.take = rings.Taker(now)
    now.take.attach(ring := rings.Ring(1, 1, now))
    ring.on_low, alive = now, weakref.ref(now)
    del now, ring
    gc.collect()
    assert alive() is None


def test_a_method_outlives_the_call_during_which_its_object_is_made_anew():
    class Source(TakesFromRing, through="next_id"):
        def next_id(self, gene=None):
            return 7

    source = Source()
    source._taker.attach(Ring(1, 1, lambda: source.__init__() or 0.0))
    assert source.next_id() == 7


def test_a_clock_that_raises_takes_nothing(rings):
    readings = iter([0.0])
    ring = rings.Ring(1, 2, readings.__next__)
    ring.push(1, 1, 2, math.inf)
    assert ring.take() == 1
    with pytest.raises(StopIteration):
        ring.take()
    assert ring.empty() == 1


def test_a_taker_passes_on_what_its_ring_cannot_serve(rings):
    take = (taker := rings.Taker(lambda gene=None, tag=None: ("behind", gene, tag))).take
    assert take() == ("behind", None, None)
    ring = rings.Ring(2, 3, now := Now(), gene_bits=2)
    ring.push(4, 4, 3, 200.0, 2, 100)
    taker.attach(ring, 150.0)
    assert (take(1), take(gene=2), take(None) >> 2) == (5, 10, 3)
    for call in ({"gene": True}, {"gene": "1"}, {"tag": "order"}):
        assert take(**call) == ("behind", call.get("gene"), call.get("tag"))
    now.s = 150.0
    assert take() == ("behind", None, None)
    taker.attach(ring)
    assert take(0) == 104
    ring.empty()
    assert take() == ("behind", None, None)
    assert rings.Taker().take() is None


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("fork", FORKS)
def test_a_forked_child_gets_nothing_and_cannot_refill(rings, fork):
    ring = rings.Ring(2, 9)
    ring.push(1, 1, 9, math.inf)
    take = taking(rings, ring)
    assert (take(), take()) == (1, 2)

    def in_child():
        own = rings.Ring(1, 1)  # which must not revive the parent's
        own.push(50, 1, 1, math.inf)
        found = take(), ring.take()
        ring.restart()
        ring.push(20, 1, 9, math.inf)
        return *found, ids(ring), ring.has_ids(), ring.is_inherited, own.take()

    assert start_child(in_child, FORKS[fork])() == (None, None, [], False, True, 50)
    assert (take(), ring.is_inherited) == (3, False)


def test_after_a_restore_a_ring_gives_nothing_until_it_is_restarted(rings):
    ring = rings.Ring(2, 9, slack=1)
    ring.push(1, 1, 9, math.inf)
    take = taking(rings, ring)
    assert (take(), take(), ring.is_copy) == (1, 2, False)
    after_restore()
    ring.push(20, 1, 9, math.inf)
    assert (take(), ring.take(), ids(ring), ring.has_ids()) == (None, None, [], False)
    assert (ring.is_copy, ring.is_inherited, ring.restart(), ring.is_copy, take()) == (
        True,
        False,
        2,
        False,
        None,
    )
    ring.push(30, 1, 9, math.inf)
    assert take() == 30


@pytest.mark.parametrize("slack", [0, 0.01, math.inf])
def test_the_cheaper_clock_never_keeps_an_id_past_its_deadline(rings, slack):
    ring = rings.Ring(64, 10**6, slack=slack)
    ring.push(0, 1, 10**6, first_s := real_monotonic() + 0.001, 64, 10**6, 0.001)
    take = taking(rings, ring)
    while (before_s := real_monotonic(), id := take())[1] is not None:
        assert before_s < first_s + id // 10**6 * 0.001 + 1e-6
    assert real_monotonic() >= first_s + 0.063 - 1e-6


def test_a_step_back_of_the_wall_clock_revives_no_slot_in_the_python_takers_shortcut(monkeypatch):
    now = [0]
    for clock in ("real_monotonic", "real_wall", "quick_wall"):
        monkeypatch.setattr(ring_py, clock, lambda: now[0])
    ring, taker = ring_py.Ring(2, 100), ring_py.Taker()
    taker.attach(ring)
    ring.push(1, 1, 100, 0.1, 2, 100, 60)
    first, now[0] = taker.take(), 0.2
    second, now[0] = ring.take(), 0
    assert (first, second, taker.take(), ring.issued) == (1, 101, 102, 3)


def test_takers_race_with_a_producer_that_empties_and_pushes_the_rest_again(rapid_switching, rings):
    """Two slots of four IDs, so that nearly every take meets a slot that is being reused."""
    ring, taken = rings.Ring(2, 4), [[] for _ in range(3)]
    take = taking(rings, ring)
    lock, next_id = threading.Lock(), [1]

    def produce(empties):
        with lock:
            if empties:
                next_id[0] = max(1, ring.empty() + 1)
            if room := ring.make_room():
                ring.push(next_id[0], 1, 4, math.inf, room, 4)
                next_id[0] += 4 * room

    def consume(own, rng):
        while len(own) < RACED_IDS:
            if found := ids(ring, 3) if rng.random() < 0.2 else [*filter(None, (take(), take()))]:
                own += found
            if not found or rng.random() < 0.3:
                produce(rng.random() < 0.3)

    threads = [threading.Thread(target=consume, args=(own, Random(n))) for n, own in enumerate(taken)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    everything = sorted(chain(*taken))
    assert len(set(everything)) == len(everything) >= 3 * RACED_IDS
    assert ring.empty() == everything[-1]
    assert all(map(increasing, taken))
    assert ring.issued == len(everything)


def play(module, seed):
    """A seeded history of calls, and all that the ring said."""
    rng, now, said = Random(seed), Now(), []
    size, count, gene_bits = 1 << rng.randrange(5), 1 << rng.randrange(1, 4), rng.choice((0, 2))
    ring = module.Ring(size, count, now, gene_bits, rng.randrange(count.bit_length()), rng.getrandbits(64))
    ring.on_low = lambda: said.append("low")
    take = taking(module, ring)
    tick, stride = 1, count << gene_bits + 1
    for _ in range(300):
        match rng.randrange(10):
            case 0 | 1:
                room = ring.make_room()
                tick = max(tick, int(now.s) - 100) + rng.choice((0, 0, 5))
                if slots := min(room, rng.randrange(20)):
                    ring.push(tick * stride, 1 << gene_bits, count, 102.0 + tick, slots, stride, 1.0)
                tick += slots
                ring.call_when_below(rng.randrange(size))
                said.append(room)
            case 2:
                now.s += rng.choice((0.25, 1, 3, 20))
            case 3 if rng.random() < 0.3:
                said.append(last := ring.empty())
                tick = last // stride + 1
            case 4 | 5:
                said.append(ring.take_runs(rng.randrange(3 * count)))
            case 6:
                said.append(ring.take(rng.randrange(100)))
            case _:
                said.append((id := take()) and id >> gene_bits)  # the twins draw different random genes
        said.append((ring.level, ring.has_ids(), ring.last_id, ring.issued))
    return said


def test_the_two_rings_agree_on_seeded_histories(compiled):
    for seed in range(300):
        assert play(compiled, seed) == play(ring_py, seed), seed
