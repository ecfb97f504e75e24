"""The plain calls are the ring's own callables, and still pass for the functions that they stand for."""

import asyncio
import copy
import inspect
import pickle
import uuid

import numpy
import pytest

import ringid
from ringid import Client, InvalidRequest, Node, SyncClient, SyncNode, Unavailable
from ringid.core.ring import KIND
from tests.harness.checks import increasing
from tests.harness.servers import NodeServer
from tests.harness.servers import ringid as run_ringid
from tests.harness.stories import story
from tests.sync.support import run_program

TINY = "time=41,worker=2,sequence=2"


@pytest.fixture
def store():
    yield f"memory://{uuid.uuid4()}"
    ringid.configure()


def test_they_keep_their_names_keywords_and_docstrings(store):
    for call, name, keywords in (
        (ringid.next_id, "next_id", ["gene", "tag"]),
        (SyncNode(store).next_id, "next_id", ["gene"]),
        (Node(store).next_id_nowait, "next_id_nowait", ["gene"]),
    ):
        assert (call.__name__, list(inspect.signature(call).parameters)) == (name, keywords)
        assert call.__doc__.startswith("One ID")
        with pytest.raises(TypeError, match="gen"):
            call(gen=1)
    assert pickle.loads(pickle.dumps(ringid.next_id)) is copy.deepcopy(ringid.next_id) is ringid.next_id
    assert inspect.iscoroutinefunction(Node.next_id)


def test_a_subclass_can_override_one(store):
    class Negated(SyncNode):
        def next_id(self, gene=None):
            return -super().next_id(gene)

    with Negated(store, timeout=60) as node:
        assert 0 > node.next_id() > node.next_id()


@pytest.mark.parametrize("no_extensions", ["", "1"])
def test_next_id_is_a_default_in_sqlalchemy_and_in_a_django_migration(tmp_path, no_extensions):
    program = f"""
        import os
        os.environ.update(RINGID_NO_EXTENSIONS={no_extensions!r}, RINGID_URL="memory://", RINGID_TIMEOUT="60")
        import ringid, sqlalchemy as sa
        from django.db.migrations.writer import MigrationWriter

        print(MigrationWriter.serialize(ringid.next_id)[0])
        table = sa.Table("t", sa.MetaData(), sa.Column("id", sa.BigInteger, default=ringid.next_id))
        with sa.create_engine("sqlite://").begin() as db:
            table.create(db)
            db.execute(table.insert(), [{{}}, {{}}])
            print(len(set(db.scalars(table.select()))), ringid.SyncNode().status()["ring"])
    """
    kind = "python" if no_extensions else KIND
    assert run_program(tmp_path, program).split() == ["ringid.next_id", "2", kind]


def test_the_version_names_the_ring():
    assert run_ringid("--version", env={"RINGID_NO_EXTENSIONS": "1"}).stdout.endswith("(python ring)\n")


# Arrays and large batches.


def test_every_source_fills_an_array(store, tmp_path):
    settings = {"layout": "time=41,worker=6,sequence=12,gene=4", "timeout": 60}

    async def awaited(source, *arguments):
        async with source:
            return await source.next_array(*arguments)

    ringid.configure(store, **settings)
    with NodeServer(tmp_path, "--url", "memory://", "--layout", settings["layout"]) as server:
        for count, gene in ((0, None), (5000, None), (1_000_003, 21)):
            with SyncNode(store, **settings) as node, SyncClient(server.url, timeout=60) as client:
                arrays = [source.next_array(count, gene) for source in (ringid, node, client)]
            for source in (Node(store, **settings), Client(server.url, timeout=60)):
                arrays.append(asyncio.run(awaited(source, count, gene)))
            for array in arrays:
                assert (array.dtype, array.shape, bool((numpy.diff(array) > 0).all())) == (
                    "int64",
                    (count,),
                    True,
                )
                assert set(numpy.unique(array % 16)) == ({5} if gene else set(range(min(16, count))))


@story
async def test_an_array_holds_what_a_list_would_and_timeout_applies_to_each_million(world):
    node = await world.start(max_borrow=0, timeout=0.3)
    array = await node.next_array(3_000_000)
    assert world.loop.time() > 0.6
    fields = node.layout.decode_array(array)
    assert set(numpy.unique(fields["worker"])) == {node.status()["worker"]}
    assert (node.status()["issued"], int(array[-1])) == (3_000_000, node.session.filler.ring.last_id)
    with pytest.raises(InvalidRequest, match="0 to 100,000,000"):
        await node.next_array(100_000_001)


@story
async def test_a_batch_that_can_never_be_filled_is_refused_at_once(world):
    node = await world.start(layout="js53")
    began = world.loop.time()
    for call in (node.next_ids, node.next_runs):
        with pytest.raises(Unavailable, match="2,000,000 IDs cannot be issued within 5 s"):
            await call(2_000_000)
    assert (world.loop.time(), node.status()["issued"]) == (began, 0)
    assert len(await node.next_ids(1_270_000)) == 1_270_000


# Reopening.


@story
async def test_a_reopened_node_starts_above_its_last_id(world):
    node, ids = world.node(layout=TINY), []
    for _ in range(8):
        async with node:
            ids += [await node.next_id(), *await node.next_ids(19_000)]
    assert increasing(ids)


@story
async def test_a_node_that_ran_ahead_of_a_fence_can_be_reopened_at_once(world):
    node = await world.start(layout=TINY, is_local=False)
    await asyncio.sleep(65)
    for _ in range(5):
        last = (await node.next_ids(20_000))[-1]
    assert world.ahead_s(node, last) > 20
    await node.close()
    began = world.loop.time()
    async with node:
        assert await node.next_id() > last
    assert world.loop.time() - began < 1


def test_the_blocking_sources_start_above_their_last_id_too(store):
    settings = {"layout": "js53", "timeout": 60}
    node, own, shared = SyncNode(store, **settings), [], []
    for turn in range(8):
        with node:
            own += [node.next_id(), node.next_runs(50_000)[-1][-1]]
        ringid.close() if turn % 2 else ringid.configure(store, **settings)
        shared += [ringid.next_id(), ringid.next_runs(50_000)[-1][-1]]
    assert increasing(own)
    assert increasing(shared)


@story
async def test_forgotten_windows_are_not_issued_from(world):
    node = await world.start()
    first = await node.next_id()
    node.session.filler.forget_windows()
    assert node.next_runs_nowait(1) == []
    assert await node.next_id() > first
