import asyncio
from contextlib import asynccontextmanager

import msgpack
import pytest

from ringid import Client, ClockError, ConfigError, InvalidRequest, RingIdError, Unavailable, UnknownTag
from ringid._util.deadline_clock import DeadlineClock
from ringid.client.link import Link
from ringid.errors import BY_CODE
from ringid.server.service import Limits
from tests.harness.checks import increasing
from tests.harness.children import start_child
from tests.harness.clocks import ManualClock
from tests.harness.patience import ignore_stalls
from tests.harness.processes import free_port
from tests.harness.servers import NodeServer
from tests.server.wire import until


class Puppet:
    """A server whose replies the test writes."""

    def __init__(self):
        self.requests = asyncio.Queue()

    async def _read(self, reader, writer):
        self.writer, unpacker = writer, msgpack.Unpacker()
        while data := await reader.read(4096):
            unpacker.feed(data)
            for request in unpacker:
                self.requests.put_nowait(request)
        writer.close()

    def reply(self, request, result, error=None):
        self.writer.write(msgpack.packb([1, request[1], error, result]))


@asynccontextmanager
async def puppet():
    found = Puppet()
    listener = await asyncio.start_server(found._read, "127.0.0.1", 0)
    found.address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    yield found
    listener.close()


async def test_ids_batches_and_tags(serve):
    async with Client((await serve()).url.upper() + "/") as client:
        ids = [await client.next_id(), *await client.next_ids(1_000_005), *await client.next_ids(1)]
        assert len(ids) == 1_000_007
        assert increasing(ids)
        assert [await client.next_id(tag="order"), *await client.next_ids(2, tag="order")] == [1, 2, 3]
        assert (await client.decode(ids[0]))["worker"] == (await client.status())["node"]["worker"]
        assert await client.next_ids(0) == []
        with pytest.raises(UnknownTag):
            await client.next_id(tag="nope")
        for bad in ({"tag": ["x"]}, {"tag": "x" * 5000}, {"gene": "7"}, {"tag": "\ud800"}):
            with pytest.raises(InvalidRequest):
                await client.next_id(**bad)
    with pytest.raises(Unavailable, match="closed"):
        await client.next_id()


async def test_concurrent_calls_go_out_as_one_request():
    async with puppet() as server, Client(f"tcp://{server.address}") as client:
        calls = [asyncio.create_task(client.next_id()) for _ in range(100)]
        request = await server.requests.get()
        assert request[2:] == ["next_runs", [100]]
        calls.pop(0).cancel()
        server.reply(request, [[500, 100, 1]])
        assert await asyncio.gather(*calls) == list(range(501, 600))


@pytest.mark.parametrize("factory", list(dict.fromkeys([None, getattr(asyncio, "eager_task_factory", None)])))
async def test_lone_and_concurrent_calls_under_each_task_factory(serve, factory):
    asyncio.get_running_loop().set_task_factory(factory)
    async with Client((await serve()).url) as client:
        ids = [await client.next_id(), *await asyncio.gather(*(client.next_id() for _ in range(10)))]
    assert increasing(ids)


async def test_cancelling_the_first_call_before_its_batch_goes_out_fails_no_other():
    async with puppet() as server, Client(f"tcp://{server.address}") as client:
        first, *others = (asyncio.create_task(client.next_id()) for _ in range(3))
        asyncio.get_running_loop().call_soon(first.cancel)
        server.reply(await server.requests.get(), [[500, 3, 1]])
        assert await asyncio.gather(*others) == [501, 502]
        assert first.cancelled()


async def test_a_lone_call_cancelled_before_it_goes_out_leaves_the_client_usable():
    async with puppet() as server, Client(f"tcp://{server.address}") as client:
        asyncio.get_running_loop().call_soon(asyncio.create_task(client.next_id()).cancel)
        await asyncio.sleep(0.01)
        call = asyncio.create_task(client.next_id())
        server.reply(await server.requests.get(), 7)
        assert await call == 7


async def test_each_call_on_a_link_times_out_when_it_is_due():
    ignore_stalls()
    async with puppet() as server:
        loop, silences, clock = asyncio.get_running_loop(), [], DeadlineClock(1)
        _, link = await loop.create_connection(
            lambda: Link(lambda: silences.append(1), clock), *server.address.split(":")
        )
        patient, second, first = (
            link.call("status", [], clock.now() + wait_s) for wait_s in (600, 0.05, 0.01)
        )
        for call in (first, second):
            with pytest.raises(TimeoutError):
                await call
        assert (link.is_usable, silences) == (False, [1])
        server.reply(await server.requests.get(), {"late": 1})
        assert await patient == {"late": 1}


@pytest.mark.parametrize("result", [None, True, 1.0, "1", [1], -1, 2**63])
async def test_a_reply_that_is_no_integer_gives_no_id(result):
    async with puppet() as server, Client(f"tcp://{server.address}") as client:
        call = asyncio.create_task(client.next_id())
        server.reply(await server.requests.get(), result)
        with pytest.raises(RingIdError, match="asked for an ID"):
            await call


async def test_the_reply_to_a_cancelled_call_reaches_nobody():
    async with puppet() as server, Client(f"tcp://{server.address}") as client:
        first = asyncio.create_task(client.next_ids(2))
        delayed = await server.requests.get()
        first.cancel()
        second = asyncio.create_task(client.next_ids(2))
        request = await server.requests.get()
        server.reply(delayed, [[10, 2, 1]])
        server.reply(request, [[20, 2, 1]])
        assert await second == [20, 21]


@pytest.mark.parametrize("kind", BY_CODE.values())
async def test_errors_cross_the_wire_as_their_class(kind):
    ignore_stalls()
    async with puppet() as server, Client(f"tcp://{server.address}", timeout=1) as client:
        call = asyncio.create_task(client.next_id())
        server.reply(await server.requests.get(), None, [kind.code, "the\x1bcause"])
        with pytest.raises(RingIdError, match=r"the\\x1bcause") as caught:
            await call
    assert type(caught.value) is kind


@pytest.mark.parametrize(
    "result",
    [
        None,
        [[1, 3, 1]],
        [[1, 2, 0]],
        [[1.0, 2, 1]],
        "ids",
        [[-1, 2, 1]],
        [[9, 2, -1]],
        [[2**63 - 1, 2, 1]],
        [[0, 2**64 - 1, 1]],
        [[1, 1, 2**63], [2, 1, 1]],
    ],
)
async def test_a_reply_that_is_not_what_was_asked_for_gives_no_id(result):
    async with puppet() as server, Client(f"tcp://{server.address}") as client:
        call = asyncio.create_task(client.next_ids(2))
        server.reply(await server.requests.get(), result)
        with pytest.raises(RingIdError, match="asked for 2 IDs"):
            await call


async def test_failover_past_a_dead_a_frozen_and_a_refusing_server(serve):
    ignore_stalls()
    clock = ManualClock()
    refusing = await serve(**clock.arguments, on_clock_step="refuse", namespace="apart")
    clock.step(-3600)
    clock.advance(2)
    good = await serve()
    async with puppet() as frozen:
        url = f"tcp://127.0.0.1:{free_port()}, {frozen.address}, {refusing.url}, {good.url}"
        refusing.node.session.keeper.hurry = lambda: None  # its store shares the step, and would confirm it
        async with Client(url, timeout=4) as client:
            for _ in range(3):
                await client.next_id()
        assert (frozen.requests.qsize(), good.node.status()["issued"]) == (1, 3)
        assert refusing.service.errors == {ClockError.__name__: 1}


@pytest.mark.parametrize("token", [None, "a token, whose check is part of connecting"])
async def test_callers_with_shorter_deadlines_of_their_own_still_leave_a_frozen_server(token):
    ignore_stalls()
    async with puppet() as frozen, puppet() as other:
        async with Client(f"tcp://{frozen.address},{other.address}", timeout=0.4, token=token) as client:
            for _ in range(200):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(client.next_id(), 0.02)
                if other.requests.qsize():
                    break
        assert other.requests.qsize()


async def test_a_prefetching_client_replaces_a_silent_connection():
    ignore_stalls()
    async with puppet() as server, Client(f"tcp://{server.address}", timeout=0.3, prefetch=1) as client:
        call = asyncio.create_task(client.next_id())
        server.reply(await server.requests.get(), 7)
        assert await call == 7
        silent = server.writer
        with pytest.raises(Unavailable, match="no reply"):
            await client.next_id()
        await until(silent.is_closing)


async def test_a_batch_whose_request_is_cancelled_before_it_begins_fails():
    async with Client(f"tcp://127.0.0.1:{free_port()}", timeout=600) as client:
        calls = [asyncio.create_task(client.next_id()) for _ in range(2)]
        while not client.session._senders:
            await asyncio.sleep(0)
        next(iter(client.session._senders)).cancel()
        assert list(map(type, await asyncio.gather(*calls, return_exceptions=True))) == [Unavailable] * 2


async def test_with_no_server_the_error_names_each_address():
    ignore_stalls()
    first, second = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    async with Client(f"tcp://{first},{second}", timeout=0.5) as client:
        with pytest.raises(Unavailable, match=f"{first}: .*; {second}: "):
            await client.next_id()


async def test_a_connection_closed_for_idleness_is_made_again(serve):
    server = await serve({"limits": Limits(idle_timeout_s=0.1)})
    async with Client(server.url) as client:
        first = await client.next_id()
        await until(lambda: not server.connections)
        assert await client.next_id() > first


async def test_closing_ends_the_calls_in_flight():
    async with puppet() as server:
        async with Client(f"tcp://{server.address}", timeout=600) as client:
            call = asyncio.create_task(client.next_id())
            await server.requests.get()
        with pytest.raises(Unavailable, match="closed"):
            await call


async def test_killing_a_node_under_load_fails_no_call(tmp_path, redis_url):
    with (
        NodeServer(tmp_path, "--url", redis_url) as first,
        NodeServer(tmp_path, "--url", redis_url) as second,
    ):
        async with Client(f"{first.url},{second.url}", timeout=60) as client:

            async def take(victim):
                ids = [await client.next_id() for _ in range(100)]
                victim and victim.kill()
                return ids + [await client.next_id() for _ in range(100)]

            ids = [
                id
                for ids in await asyncio.gather(take(first), *(take(None) for _ in range(19)))
                for id in ids
            ]
    assert len(set(ids)) == 4000
    assert len({client.settings.layout.decode(id).worker for id in ids}) == 2


@pytest.mark.parametrize(
    "url", [None, "redis://host", "tcp://", "tcp://a:99999", "tcp://a..b", "tcp://u:hunter2@a:1"]
)
def test_a_wrong_url(url):
    with pytest.raises(ConfigError, match="HOST:PORT") as caught:
        Client(url)
    assert "hunter2" not in str(caught.value)


# Prefetch.


def count_requests(client):
    requests, call = [], client.session.servers.call
    client.session.servers.call = lambda *request: (requests.append(request), call(*request))[1]
    return requests


@pytest.mark.parametrize("tag", [None, "order"])
async def test_with_prefetch_most_calls_make_no_round_trip(serve, tag):
    async with Client((await serve()).url, prefetch=60) as client:
        requests, ids = count_requests(client), []
        for _ in range(200):
            ids += [await client.next_id(tag=tag) for _ in range(490)] + await client.next_ids(10, tag=tag)
    assert increasing(ids)
    assert len(requests) < 100
    assert tag is None or ids == list(range(1, 100_001))


async def test_prefetch_refills_ahead_of_need_by_the_recent_rate(serve):
    clock = ManualClock()
    async with Client((await serve()).url, prefetch=3, monotonic_clock=clock.monotonic) as client:
        requests, misses = count_requests(client), []
        for call in range(1000):  # 100 a second
            clock.advance(0.01)
            if not client.next_runs_nowait(1):
                misses.append(call)
                await client.next_id()
            await until(lambda: not client.session.prefetchers[None]._wants_refill)
    assert max(misses) < 5
    assert 80 <= requests[-1][1][0] <= 120


async def test_no_id_is_held_longer_than_the_caller_allows(serve):
    clock, server = ManualClock(), await serve()
    async with Client(server.url, prefetch=0.5, monotonic_clock=clock.monotonic) as client:
        for _ in range(50):
            await client.next_id()
        await until(lambda: not client.session.prefetchers[None]._wants_refill)
        newer_than_all_held = await server.node.next_id()
        clock.advance(0.499)
        assert await client.next_id() < newer_than_all_held
        clock.advance(0.002)
        assert await client.next_id() > newer_than_all_held


async def test_prefetch_keeps_each_tasks_order_also_beside_genes(serve):
    async with Client((await serve(layout="time=41,worker=8,sequence=10,gene=4")).url, prefetch=60) as client:

        async def take():
            return [await client.next_id(gene=5 if n % 97 == 96 else None) for n in range(500)]

        taken = await asyncio.gather(*(take() for _ in range(20)))
    assert all(map(increasing, taken))
    assert len({id for ids in taken for id in ids}) == 10_000


async def test_prefetch_serves_what_it_holds_through_an_outage_then_names_the_cause(serve):
    ignore_stalls()
    clock, server = ManualClock(), await serve()
    async with Client(server.url, prefetch=60, timeout=1, monotonic_clock=clock.monotonic) as client:
        ids = [await client.next_id() for _ in range(20)]
        await server.stop()
        with pytest.raises(Unavailable, match=str(server.port)):
            while True:
                ids.append(await client.next_id())
    assert len(ids) > 20
    assert increasing(ids)


def test_forked_children_drop_what_is_held_and_connect_for_themselves(tmp_path):
    async def take():
        return [await client.next_id() for _ in range(300)]

    with NodeServer(tmp_path, "--url", "memory://") as node, asyncio.Runner() as parent:
        client = Client(node.url, prefetch=60, timeout=30)
        ids = parent.run(take())
        for _ in range(4):
            ids += start_child(lambda: asyncio.run(take()))()
        ids += parent.run(take())
        parent.run(client.close())
    assert len(set(ids)) == 1800
