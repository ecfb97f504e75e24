"""Ordinary mistakes around the lease rule, on virtual time. None may repeat an ID or stop a node for good."""

import asyncio
import logging
import os
import socket
from dataclasses import replace

import pytest

from ringid import Unavailable
from ringid.core import records
from tests.harness.stories import story

TINY = "time=41,worker=2,sequence=2"
YEAR_S = 365 * 86_400


def logged(caplog, level):
    return [record.getMessage() for record in caplog.records if record.levelno == level]


async def take_for(seconds, *nodes):
    """What the nodes issue at their full rate, which is what makes two on one worker ID collide."""
    ids = []
    for _ in range(round(seconds * 10)):
        for node in nodes:
            ids += [id for run in node.next_runs_nowait(400) for id in run]
        await asyncio.sleep(0.1)
    return ids


def restore(world, copy):
    world.fields.clear()
    world.fields.update(copy)


# A store that goes back without a sign.


@pytest.mark.parametrize("copy_is", ["empty", "before the claim", "after the claim"])
@story
async def test_a_restored_copy_is_fenced_by_a_running_node(world, caplog, copy_is):
    await (await world.start(layout=TINY, worker=0)).close()
    copies = {"empty": {}, "before the claim": dict(world.fields)}
    node = await world.start(layout=TINY, worker=0)
    copies["after the claim"] = dict(world.fields)
    await asyncio.sleep(100)
    promised_ms = world.record(0).checkpoint_ms
    restore(world, copies[copy_is])
    await asyncio.sleep(3.1)
    assert records.decode(world.fields)[0].fence_ms > promised_ms
    assert any("lost writes without a sign" in text for text in logged(caplog, logging.ERROR))
    assert await node.next_id()
    await asyncio.sleep(100)
    assert node.status()["fences"] == 1


@pytest.mark.parametrize("another_fences_first", [False, True])
@story
async def test_a_node_whose_worker_id_was_granted_again_drops_its_windows(
    world, caplog, another_fences_first
):
    await (await world.start(layout=TINY, worker=3)).close()
    copy = dict(world.fields)
    if another_fences_first:
        await world.start(layout=TINY, worker=2)
    await asyncio.sleep(1)
    victim = await world.start(layout=TINY, worker="hash", worker_pool="0-1")
    await asyncio.sleep(0.5)
    restore(world, copy)
    newcomer = await world.start(layout=TINY, worker=victim.status()["worker"])
    await asyncio.sleep(2.6)
    ids = await take_for(20, victim, newcomer)
    assert len(set(ids)) == len(ids) > 50_000
    assert sum("has dropped its lease" in text for text in logged(caplog, logging.ERROR)) == 1
    assert await victim.next_id()


@story
async def test_a_node_that_closes_just_after_a_restore_leaves_a_fence(world):
    await (await world.start(layout=TINY, worker=0)).close()
    copy = dict(world.fields)
    node = await world.start(layout=TINY, worker=0)
    borrowed = await node.next_ids(16_000)
    restore(world, copy)
    await node.close()
    assert await (await world.start(layout=TINY, worker=0)).next_id() > borrowed[-1]


@pytest.mark.parametrize("skew_s", [-4, 0, 4])
@story
async def test_a_claim_behind_a_fence_costs_the_forgotten_holder_nothing(world, caplog, skew_s):
    old = await world.start(layout=TINY, worker=0, is_local=False)
    await asyncio.sleep(130)
    world.fields.clear()
    await world.start(layout=TINY, worker=0, is_local=False, skew_s=skew_s)
    for _ in range(40):
        assert old.next_id_nowait()
        await asyncio.sleep(1)
    assert logged(caplog, logging.ERROR) == []


@story
async def test_a_claim_behind_a_fence_is_no_alarm_after_the_store_s_clock_fell_back_a_little(world, caplog):
    old = await world.start(layout=TINY, worker=0, is_local=False)
    await asyncio.sleep(130)
    renewals = len(old.store.writes)
    while len(old.store.writes) == renewals:
        await asyncio.sleep(0.05)
    newcomer = world.node(layout=TINY, worker=0, is_local=False)
    old.store._wall = newcomer.store._wall = lambda: world.loop.wall() - 0.9
    world.fields.clear()
    await newcomer.start()
    await asyncio.sleep(5)
    assert logged(caplog, logging.ERROR) == []
    assert old.next_id_nowait()


# Wrong settings.


@story
async def test_without_create_a_node_founds_nothing_and_says_to_run_init(world):
    with pytest.raises(Unavailable, match=r"create is false.*`ringid init`"):
        await world.start(create=False)
    assert (round(world.loop.time()), world.fields) == (5, {})


@story
async def test_without_create_a_node_mends_a_namespace_that_it_has_seen_and_a_new_one_waits_for_it(world):
    await (await world.start()).close()
    running = await world.start(create=False)
    world.fields.clear()
    assert await (await world.start(create=False)).next_id()
    await running.close()
    world.fields.clear()
    await running.start()


@story
async def test_a_start_names_its_host_process_and_namespace_and_warns_of_a_short_lease(world, caplog):
    caplog.set_level(logging.INFO, "ringid")
    await world.start(worker=7, namespace="shop")
    assert logged(caplog, logging.INFO) == [
        f"leased worker ID 7 in the namespace shop, for process {os.getpid()} on host {socket.gethostname()}"
    ]
    assert logged(caplog, logging.WARNING) == []
    await world.start(lease=30)
    await asyncio.sleep(10)
    (warning,) = logged(caplog, logging.WARNING)
    assert "30 s is shorter than the namespace's 60 s" in warning and "could repeat" in warning


# Outages that must end.


@story
async def test_hash_passes_over_a_worker_id_that_was_used_a_year_ahead(world):
    early = world.node(worker="hash", skew_s=YEAR_S)
    early.store._wall = early.session.filler.clock._wall
    async with early:
        await early.next_id()
    node = await world.start(worker="hash")
    assert abs(world.ahead_s(node, await node.next_id())) < 0.02
    assert world.loop.time() < 1


@story
async def test_a_kept_checkpoint_from_a_fast_clock_does_not_spread_to_the_fence(world):
    fast_s = [8 * 3600]
    await (await world.start(worker=0)).close()
    node = world.node(worker=1, skew_s=fast_s[0])
    node.store._wall = lambda: world.loop.wall() + fast_s[0]
    await node.start()
    node.skew[0] = fast_s[0] = 0
    await asyncio.sleep(10)
    header = records.decode(world.fields)[0]
    world.fields["header"] = records.encode(replace(header, incarnation="before a restart"))
    await asyncio.sleep(10)
    assert 0 < records.decode(world.fields)[0].fence_ms / 1000 - world.loop.wall() < 62
    assert await (await world.start(worker=0)).next_id()


@pytest.mark.parametrize(("is_local", "cause"), [(False, "namespace is fenced"), (True, "ID is reserved")])
@story
async def test_time_that_a_fast_clock_reserved_is_named_in_the_error(world, is_local, cause):
    fast = world.node(worker=0, skew_s=YEAR_S, is_local=is_local)
    fast.store._wall = lambda: world.loop.wall() + YEAR_S
    async with fast:
        await fast.next_id()
    with pytest.raises(Unavailable, match=f"{cause} until 2027.*ringid doctor"):
        await world.start(worker=0 if is_local else 1, is_local=is_local)


@story
async def test_hash_keeps_its_worker_id_across_a_restart_with_time_borrowed(world):
    async with world.node(worker="hash", layout=TINY) as first:
        await first.next_ids(19_000)
    assert (await world.start(worker="hash", layout=TINY)).status()["worker"] == first.status()["worker"]


@story
async def test_another_layout_after_a_wipe_gives_no_window_until_it_is_put_right(world):
    node = await world.start()
    world.fields.clear()
    await (await world.start(layout="js53")).close()
    stray = dict(world.fields)
    await asyncio.sleep(30)
    assert await node.next_id()
    await asyncio.sleep(31)
    with pytest.raises(Unavailable, match="has the layout"):
        await node.next_id()
    assert world.fields == stray
    world.fields.clear()
    assert await node.next_id()


@story
async def test_a_log_filter_that_raises_during_an_outage(world):
    node, log = await world.start(), logging.getLogger("ringid")
    log.addFilter(broken := lambda record: 1 / 0)
    try:
        node.store.is_cut = True
        await asyncio.sleep(5)
        node.store.is_cut = False
        await asyncio.sleep(100)
        assert await node.next_id()
    finally:
        log.removeFilter(broken)


@pytest.mark.parametrize("kind", [ZeroDivisionError, asyncio.CancelledError, BaseException])
@story
async def test_no_exception_ends_the_keeper(world, caplog, kind):
    def fail():
        raise kind

    node = await world.start()
    on_change, node.session.keeper.on_change = node.session.keeper.on_change, fail
    await asyncio.sleep(5)
    node.session.keeper.on_change = on_change
    await asyncio.sleep(100)
    assert await node.next_id()
    assert logged(caplog, logging.ERROR) == ["the lease keeper failed, and is restarted"]


@pytest.mark.parametrize("hangs", [False, True])
@story
async def test_a_history_that_fails_refuses_no_lease(world, caplog, hangs):
    async def fail(*_):
        await asyncio.sleep(3600 * hangs)
        raise RuntimeError

    node = world.node(starts_short=True)
    node.store.write_history = fail
    async with node:
        assert world.loop.time() < 0.1
        for _ in range(1000):
            assert node.next_id_nowait()
            await asyncio.sleep(0.1)
    assert node.status()["renewal_failures"] == 0
    assert logged(caplog, logging.WARNING) == []


# Short first checkpoints.


def reserved_s(world, worker=0):
    return world.record(worker).checkpoint_ms / 1000 - world.loop.wall()


@pytest.mark.parametrize("skew_s", [0, 4, -4])
@story
async def test_a_short_start_holds_3_s_and_has_the_whole_lease_within_10_s(world, skew_s):
    node = await world.start(worker=0, starts_short=True, skew_s=skew_s)
    assert reserved_s(world) == pytest.approx(3 + max(0, skew_s), abs=0.02)
    assert records.decode(world.fields)[0].lease_ms == 60_000
    node.store.writes.clear()
    for count in range(100):
        assert node.next_id_nowait()
        await asyncio.sleep(0.1)
        assert count != 9 or len(node.store.writes) == 1
    assert reserved_s(world) > 56 + min(0, skew_s)


@story
async def test_a_short_start_adds_what_its_predecessor_borrowed(world):
    async with world.node(worker=0, layout=TINY) as first:
        await first.next_ids(16_000)
    await world.start(worker=0, layout=TINY, starts_short=True)
    assert reserved_s(world) == pytest.approx(7, abs=0.05)


@story
async def test_a_short_start_adds_what_it_borrowed_before_it_was_reopened(world):
    node = world.node(layout=TINY, max_borrow=30, starts_short=True)
    async with node:
        await asyncio.sleep(10)
        last = (await node.next_ids(100_000))[-1]
    began = world.loop.time()
    await node.start(wait=False)
    assert await node.next_id() > last
    assert world.loop.time() - began < 0.1


@story
async def test_a_short_start_fences_and_claims_with_the_whole_lease(world):
    await world.start(worker=0, starts_short=True, is_local=False)
    assert world.loop.time() < 4
    assert records.decode(world.fields)[0].fence_ms / 1000 - world.loop.wall() > 58
    assert reserved_s(world) > 59
