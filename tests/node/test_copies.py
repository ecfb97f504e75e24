"""Copies of one process, and the clock jump that shows a restore, on virtual time."""

import asyncio
import logging
from dataclasses import replace

import pytest

from ringid import Unavailable
from ringid.core import records
from tests.harness.checks import increasing
from tests.harness.stories import story
from tests.node.test_mistakes import TINY, logged, take_for


async def copies(world, count, **settings):
    """Nodes with one memory, one window and one source of randomness, whose clocks agree."""
    first = await world.start(layout=TINY, **settings)
    nodes = [first]
    for _ in range(count - 1):
        await (node := world.node(layout=TINY, **settings)).start(wait=False)
        keeper = node.session.keeper
        keeper.me, keeper.window, keeper._holds = first.session.keeper.me, first.session.keeper.window, True
        keeper._rng.setstate(first.session.keeper._rng.getstate())
        node.session.filler.grant(keeper.window)
        nodes.append(node)
    return nodes


def rewrite(world, record, **changes):
    world.fields["worker:0:0"] = records.encode(replace(record, **changes))


@pytest.mark.parametrize("sign", ["hook", "jump"])
@story
async def test_copies_that_had_a_sign_repeat_nothing_and_raise_no_alarm(world, caplog, sign):
    nodes = await copies(world, 4)
    for node in nodes:
        if sign == "hook":
            node.session.filler.suspend()
        else:
            node.skew[0] = 1.5
    ids = await take_for(1, *nodes)
    assert len(set(ids)) == len(ids) > 4000
    assert len({node.status()["worker"] for node in nodes}) == 4
    assert logged(caplog, logging.WARNING) == logged(caplog, logging.ERROR) == []


@story
async def test_twins_with_no_sign_part_at_their_next_renewal(world, caplog):
    nodes = await copies(world, 2)
    before = await take_for(3.1, *nodes)
    assert len(set(before)) < len(before)
    await asyncio.sleep(6)  # what they had borrowed together
    after = await take_for(4, *nodes)
    assert len(set(after) - set(before)) == len(after)
    assert len({node.status()["worker"] for node in nodes}) == 2
    (alarm,) = logged(caplog, logging.ERROR)
    assert "a copy of this process has renewed the lease" in alarm


@story
async def test_twins_that_propose_the_same_record_part_one_renewal_later(world, caplog):
    """The loser cannot tell the record from its own, as when a proxy has sent its write twice."""
    original, *twins = await copies(world, 3)
    world.kill(original)
    for twin in twins:
        twin.session.keeper.me = original.session.keeper.me
    await asyncio.sleep(3.1)
    ids = await take_for(1, *twins)
    assert len(set(ids)) == len(ids)
    (alarm,) = logged(caplog, logging.ERROR)
    assert "a copy of this process has renewed the lease" in alarm


@story
async def test_a_node_that_sees_a_twin_drops_its_window_at_once(world):
    node = await world.start(worker=0)
    rewrite(world, record := world.record(0), checkpoint_ms=record.checkpoint_ms + 1)
    await asyncio.sleep(3.1)
    with pytest.raises(Unavailable, match="no worker ID is free"):
        node.next_id_nowait()


@story
async def test_a_copy_whose_original_ran_on_moves_over_quietly(world, caplog):
    node = await world.start(worker_pool="0-1", worker="auto")
    worker = node.status()["worker"]
    record = world.record(worker)
    world.fields[f"worker:0:{worker}"] = records.encode(
        replace(record, checkpoint_ms=record.checkpoint_ms + 1)
    )
    node.session.filler.suspend()
    assert node.layout.decode(await node.next_id()).worker == 1 - worker
    assert logged(caplog, logging.ERROR) == []


@pytest.mark.parametrize("cause", ["twin", "hook", "jump"])
@story
async def test_a_release_leaves_a_checkpoint_that_a_copy_may_use(world, cause):
    node = await world.start(worker=0)
    record = world.record(0)
    if cause == "twin":
        rewrite(world, record, checkpoint_ms=record.checkpoint_ms + 1)
    elif cause == "hook":
        node.session.filler.suspend()
    else:
        node.skew[0] = 2
    await node.close()
    assert world.record(0).checkpoint_ms >= record.checkpoint_ms


@pytest.mark.parametrize("renewals_lost", [1, 50])
@story
async def test_an_older_write_of_its_own_is_no_twin(world, caplog, renewals_lost):
    node = await world.start(worker=0)
    old = world.record(0)
    await asyncio.sleep(3 * renewals_lost + 0.1)
    rewrite(world, old)
    node.store.incarnation = "a replica that lagged"
    await asyncio.sleep(3)
    assert (world.record(0).token, node.status()["leases_lost"]) == (old.token, 0)
    assert logged(caplog, logging.ERROR) == []


@story
async def test_an_old_write_of_its_own_that_comes_back_during_the_release_is_no_twin(world, caplog):
    node = await world.start(worker=0)
    old, write = world.record(0), node.store.write
    await asyncio.sleep(150)

    async def goes_back_first(what):
        rewrite(world, old)
        return await write(what)

    node.store.write = goes_back_first
    await node.close()
    assert world.record(0) == old
    assert logged(caplog, logging.ERROR) == []


@story
async def test_lost_replies_are_no_twin_however_many(world, caplog):
    node = await world.start(worker=0)
    node.store.loses_replies = True
    await asyncio.sleep(100)
    node.store.loses_replies = False
    await asyncio.sleep(1)
    assert (node.status()["state"], node.status()["leases_lost"]) == ("ready", 0)
    assert not any("a copy" in text for text in logged(caplog, logging.ERROR))


@pytest.mark.parametrize("step_s", [1.1, 3600])
@story
async def test_a_real_step_costs_one_renewal_on_a_new_connection(world, step_s):
    node = await world.start(worker=0, layout=TINY)
    ids, token = await node.next_ids(12_000), world.record(0).token
    node.skew[0], began = step_s, world.loop.time()
    node.store.calls.clear()
    with pytest.raises(Unavailable, match="the store has yet to confirm"):
        node.next_id_nowait()
    assert increasing([*ids, await node.next_id()])
    assert node.store.calls == ["close", "read", "write"]
    assert world.loop.time() - began == pytest.approx(2 * node.store.delay_s)
    assert world.record(0).token != token


@story
async def test_a_call_from_before_the_restore_is_not_waited_for(world):
    node = await world.start()
    node.store.delay_s = 1000
    await asyncio.sleep(3.5)
    node.store.delay_s, began = 0.001, world.loop.time()
    node.session.filler.suspend()
    await node.next_id()
    assert world.loop.time() - began < 0.01


@story
async def test_calls_fail_if_the_store_is_away_at_a_jump(world):
    node = await world.start()
    node.store.is_cut, node.skew[0] = True, 2
    with pytest.raises(Unavailable, match=r"jumped forward.*the line is cut"):
        await node.next_id()
    node.store.is_cut = False
    assert await node.next_id()
