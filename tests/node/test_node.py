"""Whole nodes, fault by fault, on virtual time."""

import asyncio
import logging
import socket

import pytest

from ringid import ClockError, ConfigError, InvalidRequest, Node, Unavailable
from tests.harness.checks import increasing
from tests.harness.stories import story

TINY = "time=41,worker=2,sequence=2"


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


# Leases.


@story
async def test_a_node_keeps_its_worker_id_while_another_is_killed_20_times(world):
    steady = await world.start(worker_pool="0-3", lease=15)
    worker, ids = steady.status()["worker"], []
    for _ in range(20):
        victim = await world.start(worker_pool="0-3", lease=15)
        ids += await victim.next_ids(100) + await steady.next_ids(100)
        world.kill(victim)
        await asyncio.sleep(6)
    assert (steady.status()["worker"], steady.status()["leases_lost"]) == (worker, 0)
    assert len(set(ids)) == 4000
    assert len(world.fields) == 5


@story
async def test_a_slow_successor_starts_above_all_that_a_killed_node_borrowed(world):
    victim = await world.start(worker=1, layout=TINY)
    borrowed = await victim.next_ids(20_004 + 400)
    assert world.ahead_s(victim, borrowed[-1]) > 4.99
    world.kill(victim)
    began = world.loop.time()
    successor = await world.start(worker=1, layout=TINY, skew_s=-2)
    assert 60 < world.loop.time() - began < 65
    assert await successor.next_id() > borrowed[-1]


@story
async def test_a_pinned_worker_id_with_a_live_holder_is_an_error_that_names_it(world):
    holder = await world.start(worker=1)
    with pytest.raises(Unavailable, match=f"1 by {holder.status()['holder']}"):
        await world.start(worker=1)
    assert world.loop.time() < 5


@story
async def test_holder_cut_off_past_its_lease(world, caplog):
    holder = await world.start(worker_pool="0")
    holder.store.is_cut = True
    ids = []
    for _ in range(59):
        await asyncio.sleep(1)
        ids.append(await holder.next_id())
    await asyncio.sleep(1.1)
    with pytest.raises(Unavailable, match="no lease: the line is cut"):
        await holder.next_id()
    successor = await world.start(worker_pool="0")
    ids.append(await successor.next_id())
    token = world.record(0).token

    holder.store.is_cut = False
    with pytest.raises(Unavailable, match="no worker ID is free"):
        await holder.next_id()
    await holder.close()
    assert world.record(0).token == token
    assert world.record(0).checkpoint_ms > (world.loop.wall() + 56) * 1000
    assert increasing(ids)
    assert [text.partition(":")[0] for text in warnings(caplog)][:3] == [
        "cannot renew the lease",
        "the node has no lease, and has stopped issuing IDs",
        "lost the lease on worker ID 0",
    ]
    assert len(warnings(caplog)) <= 4


@story
async def test_a_node_paused_for_an_hour_resumes_with_fresh_ids(world):
    node = await world.start()
    before = await node.next_id()
    world.loop.block(3600)
    with pytest.raises(Unavailable, match="no lease"):
        node.next_id_nowait()
    after = await node.next_id()
    assert after > before
    assert -0.012 <= world.ahead_s(node, after) <= 0


@story
async def test_a_claim_whose_reply_was_lost_takes_no_second_worker_id(world):
    await (await world.start(worker=0)).close()
    node = world.node(worker_pool="1-1023")
    node.store.loses_replies = True
    world.loop.call_later(2, setattr, node.store, "loses_replies", False)
    await node.start()
    assert len(node.store.writes) > 2
    assert len(world.fields) == 3
    assert world.record(node.status()["worker"]).start_ms == 0


@story
async def test_races_lost_to_a_starting_fleet_do_not_count_against_timeout(world):
    nodes = [world.node(worker="hash") for _ in range(30)]
    for node in nodes:
        node.store.delay_s = 0.4
    await asyncio.gather(*(node.start() for node in nodes))
    assert world.loop.time() > 20
    assert len({node.status()["worker"] for node in nodes}) == 30


@story
async def test_renewals_are_3_s_apart_and_read_one_record_at_any_rate(world):
    node, _ = await world.start(layout=TINY), await world.start(layout=TINY)
    node.store.writes.clear()
    node.store.widest_read = 0
    while world.loop.time() < 31:
        await node.next_ids(1000)
    assert (len(node.store.writes), node.store.widest_read) == (10, 2)


@story
async def test_a_window_that_runs_low_is_renewed_early_but_250_ms_apart(world, caplog):
    node = await world.start(layout=TINY, lease=4, max_borrow=10)
    assert "lease of 4 s is too short" in warnings(caplog)[0]
    while world.loop.time() < 5:
        await node.next_ids(100)
    gaps = [
        later - earlier for earlier, later in zip(node.store.writes[1:], node.store.writes[2:], strict=False)
    ]
    assert 0.24 <= min(gaps) <= max(gaps) < 0.3


@story
async def test_a_tight_loop_lets_the_renewal_run(world):
    node = await world.start(layout=TINY, lease=15)
    node.store.delay_s = 0
    for _ in range(30_000):
        await node.next_id()
        world.loop.block(0.001)
    assert node.status()["waits"] == 0
    assert node.status()["lease_left_seconds"] > 11


@pytest.mark.parametrize(
    ("host", "worker", "expected"),
    [("ids-17.ids.prod.svc", "ordinal", [17]), ("web", "hash", [81, 82])],
)
@story
async def test_worker_ids_from_the_host(world, monkeypatch, host, worker, expected):
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    assert [(await world.start(worker=worker)).status()["worker"] for _ in expected] == expected


@pytest.mark.parametrize("host", ["web", "web-1024", "web.rack7"])
def test_ordinal_needs_a_worker_id_in_the_host_name(monkeypatch, host):
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    with pytest.raises(ConfigError, match=host):
        Node("memory://", worker="ordinal")


# Stores that lose writes.


@pytest.mark.parametrize("max_borrow", [0, 5])
@story
async def test_a_wipe_is_fenced_and_nobody_stalls(world, caplog, max_borrow):
    settings = {"layout": TINY, "max_borrow": max_borrow, "worker_pool": "0"}
    old = await world.start(**settings)
    world.fields.clear()
    new = await world.start(**settings, is_local=False)
    assert 2 < world.loop.time() < 4
    ids = []
    for _ in range(55):
        ids += await old.next_ids(10) + await new.next_ids(10)
        await asyncio.sleep(1)
    assert len(set(ids)) == len(ids)
    assert sum("is fenced until" in text for text in warnings(caplog)) == 1
    await asyncio.sleep(70)
    assert world.ahead_s(new, (await new.next_ids(30_000 if max_borrow else 4))[-1]) <= max_borrow + 0.001


@story
async def test_a_running_node_steps_over_the_gap_without_a_refusal(world):
    node, ids = await world.start(), []
    world.fields.clear()
    for _ in range(1300):
        ids.append(node.next_id_nowait())
        await asyncio.sleep(0.1)
    assert increasing(ids)
    assert node.status()["fences"] == 1


@story
async def test_a_fence_that_keeps_arriving_late_is_an_error_that_says_so(world):
    node = world.node(is_local=False)
    node.store.delay_s = 1.1
    with pytest.raises(Unavailable, match="more than 1 s from the read to the write"):
        await node.start()
    assert world.fields == {}


# Clocks.


@pytest.mark.parametrize("step_s", [-0.001, -0.01, -1, -3600, 50 * 86_400])
@story
async def test_a_step_of_the_nodes_clock_refuses_no_call_and_reaches_no_checkpoint(world, caplog, step_s):
    node = await world.start(worker=0)
    ids = await node.next_ids(10)
    node.skew[0] = step_s
    for _ in range(100):
        await asyncio.sleep(0.1)
        ids.append(node.next_id_nowait() if step_s < 0 else await node.next_id())
        assert world.record(0).checkpoint_ms <= (world.loop.wall() + 60) * 1000
    assert increasing(ids)
    is_large = abs(step_s) > 5
    assert world.ahead_s(node, ids[-1]) == pytest.approx(0 if is_large else step_s, abs=0.013)
    assert len(warnings(caplog)) == is_large


@story
async def test_a_large_step_that_the_store_confirms_raises(world):
    node = await world.start()
    first = await node.next_id()
    node.skew[0] = -3600
    node.store._wall = node.session.filler.clock._wall
    await asyncio.sleep(3.5)  # an idle node reads its clock when it renews
    with pytest.raises(ClockError, match="set back"):
        await node.next_id()
    await asyncio.sleep(3600)
    assert await node.next_id() > first


@story
async def test_a_false_first_reading_is_corrected_by_the_store(world):
    node = world.node(skew_s=50 * 86_400)
    world.loop.call_soon(node.skew.__setitem__, 0, 0)
    await node.start()
    assert abs(world.ahead_s(node, await node.next_id())) < 0.02


@story
async def test_skew_refuses_a_start_but_is_one_alarm_at_renewals(world, caplog):
    with pytest.raises(ClockError, match="max_skew is 5 s"):
        await world.start(skew_s=6)
    node = await world.start(skew_s=4)
    node.skew[0] = 8
    await asyncio.sleep(20)
    assert await node.next_id()
    assert len(warnings(caplog)) == 1
    assert node.status()["skew_seconds"] == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize(
    ("layout", "date"), [("uidgenerator", "2024-11-20"), (f"{TINY},epoch=2099-01-01", "2099-01-01T01:00")]
)
@story
async def test_a_layout_outside_its_years_is_refused_with_the_date(world, layout, date):
    with pytest.raises(ConfigError, match=date):
        await world.start(layout=layout)


@story
async def test_a_log_handler_may_take_an_id(world):
    node, taken = await world.start(), []
    handler = logging.Handler()
    handler.emit = lambda record: taken.append(node.next_id_nowait())
    logging.getLogger("ringid").addHandler(handler)
    node.skew[0] = -100
    await asyncio.sleep(3.5)
    logging.getLogger("ringid").removeHandler(handler)
    assert len(taken) == 1


# Callers.


@story
async def test_1000_waiters_and_a_batch_larger_than_the_ring_are_served_in_order(world):
    node = await world.start(layout=TINY, max_borrow=0, ring_size=16)
    calls = [asyncio.create_task(node.next_ids(2000 if n == 500 else 1)) for n in range(1001)]
    await asyncio.sleep(0.01)
    calls.pop(700).cancel()
    latecomer = await node.next_id()
    ids = [id for ids in await asyncio.gather(*calls) for id in ids]
    assert len(ids) == 2999
    assert increasing([*ids, latecomer])


@story
async def test_a_call_waits_no_longer_than_timeout_and_says_why(world):
    node = await world.start(layout=TINY, max_borrow=0, timeout=0.5)
    began = world.loop.time()
    first, second = await asyncio.gather(node.next_ids(1500), node.next_ids(1500), return_exceptions=True)
    assert (len(first), type(second)) == (1500, Unavailable)
    assert "max_borrow allows; the layout gives a node 4,000 a second" in str(second)
    assert world.loop.time() - began == pytest.approx(0.5)
    assert node.status()["ready"]


@story
async def test_a_call_whose_time_ran_out_on_a_blocked_loop_takes_what_is_at_hand(world):
    node = await world.start(layout=TINY, max_borrow=0, timeout=0.05)
    node.store.is_cut = True
    node.next_runs_nowait(1_000_000)
    node.session.producer._sleeper.wake_in = lambda seconds: None  # so that the timeout is sure to come first
    waiting = [asyncio.create_task(node.next_ids(3)) for _ in range(2)]
    await asyncio.sleep(0)
    world.loop.block(1)
    first, second = await asyncio.gather(*waiting)
    assert len(first + second) == 6 and increasing(first + second)


@story
async def test_the_calls_that_open_a_node_wait_out_a_fence_as_start_does(world):
    node = world.node(is_local=False, timeout=1)
    assert increasing(await asyncio.gather(node.next_id(), node.next_id(), node.next_id()))
    assert world.loop.time() > 2


@story
async def test_the_calls_that_open_a_node_are_served_in_order_when_the_first_empties_the_ring(world):
    node = world.node(layout=TINY, max_borrow=0)
    early = asyncio.gather(*(node.next_ids(100) for _ in range(50)))
    await asyncio.sleep(0.01)
    latecomer = await node.next_ids(1)
    batches = [*await early, latecomer]
    assert increasing([id for batch in batches for id in batch])


@story
async def test_the_call_that_opens_a_node_waits_for_a_killed_holder_as_start_does(world):
    last = await (killed := await world.start(worker=1)).next_id()
    world.kill(killed)
    assert await world.node(worker=1).next_id() > last


@story
async def test_the_call_that_opens_a_node_gives_a_silent_store_no_more_than_timeout(world):
    node = world.node(timeout=2)
    node.store.is_cut = True
    for attempt in (1, 2):
        with pytest.raises(Unavailable, match="the line is cut"):
            await node.next_id()
        assert world.loop.time() == pytest.approx(2 * attempt, abs=0.01)
    node.store.is_cut = False
    assert await node.next_id()


@story
async def test_a_caller_that_never_yields_refills_the_ring_itself(world):
    node = await world.start(layout=TINY, ring_size=2)
    assert increasing([node.next_id_nowait() for _ in range(20_000)])
    with pytest.raises(Unavailable, match="max_borrow"):
        [node.next_id_nowait() for _ in range(100)]


@story
async def test_a_failing_producer_fails_its_waiters_and_is_restarted(world, caplog):
    node = await world.start(layout=TINY, max_borrow=0)
    waiting = asyncio.create_task(node.next_ids(1000))
    await asyncio.sleep(0.01)
    node.session.filler.refill = lambda most: 1 / 0
    with pytest.raises(Unavailable, match="producer failed: ZeroDivisionError"):
        await waiting
    await asyncio.sleep(5)
    del node.session.filler.refill
    assert len(await node.next_ids(1000)) == 1000
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize("count", [-1, 1.0, "5", True, None, 10_000_001])
@story
async def test_a_wrong_count(world, count):
    node = await world.start()
    assert await node.next_ids(1) != await node.next_ids(0) == []
    with pytest.raises(InvalidRequest, match="0 to 10,000,000"):
        await node.next_ids(count)


@story
async def test_before_opening_after_closing_and_opened_again(world):
    node = world.node(layout=TINY, worker=0)
    with pytest.raises(Unavailable, match="not open"):
        node.next_id_nowait()
    async with node:
        token, last = world.record(0).token, await node.next_id()
        waiting = asyncio.create_task(node.next_ids(35_000))
        await asyncio.sleep(0.01)
    for call in (waiting, node.next_id()):
        with pytest.raises(Unavailable, match="closed"):
            await call
    world.fields.clear()
    async with node:
        assert world.record(0).token != token
        assert await node.next_id() > last
        assert node.status()["fences"] == 1  # it has seen this namespace exist


@story
async def test_opening_and_closing_that_overlap(world):
    node = await world.start(worker=0)
    first, opening, second = await asyncio.gather(
        node.close(), node.start(), node.close(), return_exceptions=True
    )
    assert (first, type(opening), second, world.record(0).token) == (None, Unavailable, None, None)
    node.store.is_cut = True
    opening = asyncio.create_task(node.start())
    await asyncio.sleep(0.1)
    await node.close()
    with pytest.raises(Unavailable, match="closed"):
        await opening
    assert world.loop.time() < 1


@story
async def test_an_idle_node_wakes_only_for_its_renewals(world):
    node, turns = await world.start(), []
    producer, turn = node.session.producer, node.session.producer._turn
    producer._turn = lambda: turns.append(None) or turn()
    for _ in range(60):
        await asyncio.sleep(1)
        assert node.ring.has_ids()
    assert len(turns) <= 21
