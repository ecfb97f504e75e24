"""Each state, its cause and its times, on whole nodes."""

import asyncio
import copy

import pytest

from ringid import ClockError, ConfigError, Layout, Settings, Unavailable
from ringid.node.health import EmptyRing, Snapshot, assess
from tests.harness.stories import story

TINY = "time=41,worker=2,sequence=2"


def age_s(world, health):
    return world.loop.wall() - health.since_ms / 1000


@story
async def test_every_state_through_an_outage(world):
    node = world.node()
    assert node.health().state == "closed"
    node.store.is_cut = True
    await node.start(wait=False)
    await asyncio.sleep(2)
    health = node.health()
    assert (health.state, str(health.cause)) == ("starting", "the node has no lease: the line is cut")
    assert (health.seconds_left, age_s(world, health)) == (0, pytest.approx(2, abs=0.01))

    node.store.is_cut = False
    await asyncio.sleep(11)
    health = node.health()
    assert (health.state, health.cause) == ("ready", None)
    assert 10 <= age_s(world, health) <= 11
    assert 57 <= health.seconds_left <= 60.01

    node.store.is_cut = True
    await asyncio.sleep(20)
    health = node.health()
    assert (health.state, str(health.cause)) == ("degraded", "the lease cannot be renewed: the line is cut")
    assert 17 <= age_s(world, health) <= 20
    assert health.is_ready and node.trouble() is None

    await asyncio.sleep(health.seconds_left - 0.1)
    assert node.next_id_nowait()
    await asyncio.sleep(5.1)
    health = node.health()
    assert (health.state, health.seconds_left, health.is_ready) == ("unavailable", 0, False)
    assert age_s(world, health) == pytest.approx(5, abs=0.02)
    with pytest.raises(Unavailable) as raised:
        node.next_id_nowait()
    status = node.status()
    assert str(raised.value) == status["cause"] == status["trouble"] == str(node.known_failure())
    assert (status["state"], status["ready"]) == ("unavailable", False)

    node.store.is_cut = False
    await asyncio.sleep(2)
    assert node.health().state == "ready"
    assert age_s(world, node.health()) < 2
    await node.close()
    assert (node.health().state, str(node.health().cause)) == ("closed", "the node is closed")


@story
async def test_a_node_that_waits_out_a_fence_is_starting_and_says_so(world):
    node = world.node(is_local=False)
    await node.start(wait=False)
    await asyncio.sleep(1)
    status = node.status()
    assert (status["state"], status["ready"]) == ("starting", False)
    assert status["cause"].startswith(
        "the node's lease has yet to reach past the fence at 2026-01-01T00:01:02"
    )
    await asyncio.sleep(3)
    assert node.health().state == "ready"


def test_a_node_that_waits_for_time_which_a_predecessor_reserved():
    health = assess(Snapshot(Settings(), 1.8e12, has_had_lease=True, window_start_ms=1_800_000_061_000))
    assert (health.state, health.if_empty) == ("starting", EmptyRing.PENDING)
    assert "past the time that its worker ID's last holder reserved, 2027-01-15T08:01:01" in str(health.cause)


@story
async def test_borrowed_time_is_taken_off_the_seconds_left(world):
    node = await world.start(layout=TINY, max_borrow=100)
    node.store.is_cut = True
    await node.next_ids(4 * 20_000)
    assert node.status()["lease_left_seconds"] == pytest.approx(40, abs=0.1)
    node.next_runs_nowait(1_000_000)
    await asyncio.sleep(4)
    with pytest.raises(Unavailable, match="no lease"):
        node.next_id_nowait()
    assert (node.status()["state"], node.status()["lease_left_seconds"]) == ("unavailable", 0)
    assert age_s(world, node.health()) == pytest.approx(4, abs=0.1)


@story
async def test_a_caller_that_fails_fast_hears_the_stores_first_refusal(world):
    node = world.node()
    node.store.is_cut, node.store.delay_s = True, 0.5
    patient = asyncio.create_task(node.next_id())
    with pytest.raises(Unavailable, match="no lease: the line is cut"):
        await node.next_runs(1, fail_fast=True)
    assert world.loop.time() == pytest.approx(0.5, abs=0.01)
    node.store.is_cut, node.store.delay_s = False, 0.001
    assert await patient


@story
async def test_several_callers_may_wait_for_one_start(world):
    node = world.node(is_local=False)
    await asyncio.gather(node.start(), node.start(), node.start(), node.next_id())
    assert (node.health().state, len(world.fields)) == ("ready", 2)


@story
async def test_a_busy_node_is_ready(world):
    node = await world.start(layout=TINY, max_borrow=0)
    node.next_runs_nowait(1_000_000)
    with pytest.raises(Unavailable, match="max_borrow"):
        node.next_id_nowait()
    assert node.health().state == "ready"


@story
async def test_a_clock_that_is_not_trusted(world):
    node = await world.start(on_clock_step="refuse")
    await asyncio.sleep(30)
    node.skew[0] = 100
    await asyncio.sleep(10)
    health = node.health()
    assert (health.state, type(health.cause), health.seconds_left) == ("unavailable", ClockError, 0)
    assert 9.5 <= age_s(world, health) <= 10.01


@story
async def test_reading_it_changes_nothing(world):
    node = await world.start(layout=TINY, ring_size=2)
    world.loop.block(1)  # all that the ring holds is stale, which a refill would mend
    node.skew[0] = 100  # and a reading of the wall clock would find a step

    def state():
        filler = node.session.filler
        return copy.deepcopy([filler.clock.steps, filler._next_tick, filler._windows, filler.ring.has_ids()])

    before = state()
    assert (node.health().state, node.status()["ready"], node.trouble()) == ("ready", True, None)
    assert (node.known_failure(), node.fatal_error(), state()) == (None, None, before)


def test_the_fallback_and_a_fault_in_the_settings():
    refused = {"settings": Settings(), "now_ms": 1.8e12, "lease_error": ConfigError("wrong password")}
    assert assess(Snapshot(**refused)).if_empty is EmptyRing.FATAL
    served_before = assess(Snapshot(**refused, has_had_lease=True, fallback_is_ready=True))
    assert (served_before.state, served_before.if_empty) == ("fallback", EmptyRing.REFUSED)
    assert served_before.is_ready and "wrong password" in str(served_before.cause)


def test_a_layout_that_has_run_out():
    end_ms = Layout.parse("default").end_ms
    health = assess(Snapshot(Settings(), end_ms - 500, has_had_lease=True, last_issued_ms=end_ms - 1))
    assert (health.state, health.if_empty) == ("unavailable", EmptyRing.FATAL)
    assert "ran out at 2089" in str(health.cause)
