"""Clock steps, as a caller of the ring sees them."""

import logging

import pytest

from ringid import ClockError
from ringid.core.clock import Clock
from tests.core.test_filler import Rig, window
from tests.harness.checks import increasing
from tests.harness.clocks import START_MS, ManualClock


def witness(rig, clock):
    rig.filler.witness(int(clock() * 1000), rig.clock.monotonic())
    rig.renew()


def stepped(seconds, **settings):
    rig = Rig(**settings)
    rig.before = rig.take(10)
    rig.clock.step(seconds)
    rig.fill()
    return rig


@pytest.mark.parametrize("step_s", [0.001, 0.01, 1, 4.9])
def test_a_small_step_back_is_borrowed_through(step_s):
    rig = stepped(-step_s)
    after = rig.take(10)
    assert increasing(rig.before + after)
    assert rig.times(after)[-1] <= 1
    assert not rig.filler.clock.in_doubt
    rig.clock.advance(step_s + 1)
    assert rig.times(rig.take(1))[0] in range(988, 1002)


def test_without_borrowing_a_small_step_back_is_waited_out():
    rig = stepped(-0.04, max_borrow=0)
    assert (rig.take(1), rig.filler.clock.refusal()) == ([], None)
    rig.clock.advance(0.041)
    assert rig.times(rig.take(1)) == [1]


def test_a_small_step_forward_is_followed():
    rig = stepped(0.9)
    assert rig.times(rig.take(1)) == [900]


@pytest.mark.parametrize("is_torn", [False, True])
@pytest.mark.parametrize("step_s", [1.1, 3600])
def test_after_a_jump_the_very_next_take_fails_until_a_grant_that_was_asked_for_later(step_s, is_torn):
    rig = Rig()
    before, asked_after, read_wall = rig.take(10), rig.filler.suspension, rig.clock.wall
    rig.clock.step(step_s)
    assert rig.ring.take() is None
    rig.filler.clock._wall = lambda: (rig.clock.advance(0.001 * is_torn), read_wall())[1]
    assert rig.take(1) == []
    rig.filler.grant(window(1, 0, 2 * START_MS), asked_after)
    assert (rig.take(1), rig.filler.is_suspended) == ([], True)
    rig.renew()
    assert increasing([*before, rig.take(1)[0]])


def test_readings_that_go_back_and_forth():
    rig, ids = Rig(), []
    for step_s in [0, 0, -0.001, 0.001] + [0.1, -0.1, -0.1, 0.1] * 50:
        rig.clock.step(step_s)
        rig.fill()
        ids += rig.take(3)
    assert len(ids) == 612
    assert increasing(ids)


@pytest.mark.parametrize("step_s", [-3600, 50 * 86_400])
def test_a_large_step_on_the_node_alone_reaches_no_id(step_s):
    rig = stepped(step_s)
    assert rig.filler.clock.wants_witness
    for _ in range(3):
        witness(rig, rig.clock.true)
        rig.clock.advance(1)
    assert rig.times(rig.take(1))[0] in range(2989, 3001)
    assert not rig.filler.clock.wants_witness
    assert [level for level, _ in rig.filler.clock.notices] == [logging.WARNING]


def test_refuse_raises_until_the_wall_clock_returns():
    rig = stepped(-3600, on_clock_step="refuse")
    assert rig.take(1) == []
    assert isinstance(rig.filler.clock.refusal(), ClockError)
    rig.clock.step(3600)
    rig.fill()
    witness(rig, rig.clock.true)
    assert increasing([*rig.before, rig.take(1)[0]])


def test_a_confirmed_step_forward_is_followed():
    rig = stepped(3600)
    witness(rig, rig.clock.wall)
    assert rig.times(rig.take(1)) == [3_600_000]


def test_a_confirmed_step_back_raises_until_time_has_caught_up():
    rig = stepped(-3600)
    witness(rig, rig.clock.wall)
    rig.clock.advance(3599)
    assert rig.take(1) == []
    assert "catches up in 1.000 s" in str(rig.filler.clock.refusal())
    rig.clock.advance(1)
    assert increasing([*rig.before, rig.take(1)[0]])


def test_a_node_that_has_issued_nothing_has_nothing_to_catch_up_with():
    rig = Rig()
    rig.clock.step(-3600)
    rig.fill()
    witness(rig, rig.clock.wall)
    assert rig.times(rig.take(1)) == [-3_600_000]


def test_small_steps_back_add_up_until_time_has_made_them_good():
    rig = stepped(-3)
    rig.clock.advance(3)
    for expected in (False, True):
        rig.clock.step(-3)
        rig.fill()
        assert rig.filler.clock.in_doubt is expected


def test_a_slow_or_earlier_reading_of_the_store_is_no_witness():
    rig = Rig()
    too_early = rig.clock.monotonic()
    rig.clock.advance(0.1)
    rig.clock.step(-6)
    rig.fill()
    rig.filler.witness(int(rig.clock.wall() * 1000), too_early)
    asked, reading_ms = rig.clock.monotonic(), int(rig.clock.true() * 1000)
    rig.clock.advance(5)
    rig.filler.witness(reading_ms, asked)
    assert rig.filler.clock.steps["accepted"] == 0


def test_a_pause_between_two_readings_is_no_step():
    time = ManualClock()
    clock = Clock(time.wall, time.monotonic, 5, False)
    clock._wall = lambda: (time.advance(3), time.wall())[1]
    clock.observe(on_jump=pytest.fail)
    assert clock.now_ms() == pytest.approx(time.true() * 1000, abs=0.01)
