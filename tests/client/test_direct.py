"""`SyncClient.next_id` on the caller's own thread."""

import asyncio
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count, cycle
from unittest import mock

import pytest

from ringid import SyncClient, Unavailable, UnknownTag
from tests.harness.checks import increasing
from tests.harness.patience import with_growing_timeout
from tests.harness.processes import wait_until
from tests.harness.proxy import Proxy
from tests.harness.servers import NodeServer
from tests.harness.topologies import Certificates
from tests.server.wire import until
from tests.sync.support import numbers, run_program


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with NodeServer(tmp_path_factory.mktemp("direct"), "--url", "memory://", "--timeout", 60) as server:
        yield server


def go_direct(client):
    wait_until(lambda: client.next_id() and client.inner.session.servers._direct._idle)
    return client


@contextmanager
def without_the_loop():
    with mock.patch("ringid.lifecycle.loop.run", None):
        yield


def test_with_tls_and_a_token_it_needs_no_other_thread(tmp_path):
    tls = Certificates(tmp_path)
    flags = ("--url", "memory://", "--tls-cert", tls.cert, "--tls-key", tls.key, "--timeout", 60)
    with (
        NodeServer(tmp_path, *flags, env={"RINGID_TOKENS": "0123456789abcdef"}) as server,
        SyncClient(
            server.url.replace("tcp", "tls"), token="0123456789abcdef", tls_ca=tls.ca, timeout=60
        ) as client,
    ):
        go_direct(client)
        with without_the_loop():
            assert increasing([client.next_id() for _ in range(100)])


async def test_errors_an_idle_close_and_a_failover(serve):
    first, second = await serve(), await serve()
    with SyncClient(f"{first.url},{second.url}", timeout=60) as client:
        await asyncio.to_thread(go_direct, client)
        with without_the_loop(), pytest.raises(UnknownTag):
            await asyncio.to_thread(client.next_id, tag="nope")
        for connection in list(first.connections):
            connection.abort()
        await until(lambda: not client.inner.session.servers._links[0].is_usable)
        await asyncio.to_thread(go_direct, client)
        assert second.node.status()["issued"] == 0
        await first.stop()
        await asyncio.to_thread(client.next_id)
        assert second.node.status()["issued"] == 1


@with_growing_timeout
async def test_a_silent_server_is_left_after_its_share_and_named(serve, timeout):
    first, second = await serve(), await serve()
    async with Proxy(first.port) as one, Proxy(second.port) as two:
        with SyncClient(f"tcp://127.0.0.1:{one.port},127.0.0.1:{two.port}", timeout=timeout) as client:
            await asyncio.to_thread(go_direct, client)
            one.is_mute = True
            await asyncio.to_thread(go_direct, client)
            assert second.node.status()["issued"]
            two.is_mute = True
            with pytest.raises(Unavailable, match=f"{two.port}: no reply in time; .*{one.port}: no reply"):
                await asyncio.to_thread(client.next_id)


async def test_behind_a_load_balancer_all_ids_come_from_one_node(serve):
    servers = [await serve(), await serve()]
    ports = cycle(server.port for server in servers)

    class Balancer(Proxy):
        _target_port = property(lambda _: next(ports), lambda *_: None)

    async with Balancer(None) as balancer:
        with SyncClient(f"tcp://127.0.0.1:{balancer.port}", timeout=60) as client:
            await asyncio.to_thread(go_direct, client)
    assert servers[1].node.status()["issued"] == 0


@contextmanager
def frozen(node):
    node.send(signal.SIGSTOP)
    try:
        yield
    finally:
        node.send(signal.SIGCONT)


def test_closing_ends_a_call_in_flight(node):
    client = go_direct(SyncClient(node.url, timeout=3600))
    with frozen(node), ThreadPoolExecutor(1) as other:
        call = other.submit(client.next_id)
        wait_until(lambda: not client.inner.session.servers._direct._idle)
        client.close()
        with pytest.raises(Unavailable, match="closed"):
            call.result(60)


def test_an_alarms_timeout_error_reaches_the_caller(node):
    def ring(_, frame):
        if frame.f_code.co_name == "_exchange":
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeoutError("the caller's own")

    with SyncClient(node.url, timeout=60) as client, frozen(go_direct(client) and node):
        handler, timer = signal.signal(signal.SIGALRM, ring), signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try:
            with pytest.raises(TimeoutError, match="own"):
                client.next_id()
        finally:
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, *timer)


def test_an_exception_at_any_step_leaves_no_reply_for_a_later_call(node):
    def interrupt_at(step):
        countdown = count(step, -1)

        def profile(frame, event, _):
            if event == "c_return" and next(countdown) == 0:  # where Python runs signal handlers
                raise KeyboardInterrupt

        return profile

    with SyncClient(node.url, timeout=60) as client:
        for step in range(25):
            go_direct(client)
            with suppress(KeyboardInterrupt):
                sys.setprofile(interrupt_at(step))
                client.next_id()
                sys.setprofile(None)
            assert increasing([*client.next_ids(2), client.next_id()])


def test_under_gevent_other_greenlets_run_during_a_call(tmp_path, node):
    program = """
        from gevent import monkey; monkey.patch_all()
        import gevent, ringid
        while not (ringid.next_id() and ringid.source._source.ids.inner.session.servers._direct._idle):
            pass
        def take(name):
            for _ in range(30):
                print(name, ringid.next_id())
        gevent.joinall([gevent.spawn(take, name) for name in range(20)], raise_error=True)
    """
    printed = numbers(run_program(tmp_path, program, RINGID_URL=node.url))
    assert len(set(printed[1::2])) == 600
    assert printed[::2] != sorted(printed[::2])


def test_forks_with_no_hooks_and_with_an_earlier_one(tmp_path, node):
    program = """
        import asyncio, ctypes, os
        def early():
            global reopened
            asyncio.run(take(1))
            reopened = [client.session.servers for client in clients]
        os.register_at_fork(after_in_child=early)
        import ringid
        clients = [ringid.Client(prefetch=60), ringid.Client()]
        async def take(count):
            for client in clients:
                for _ in range(count):
                    os.write(1, b"%d\\n" % await client.next_id())
        def take_blocking():
            for _ in range(100):
                os.write(1, b"%d\\n" % ringid.next_id())
        loop = asyncio.new_event_loop()
        loop.run_until_complete(take(100))
        take_blocking()
        parents = [client.session.servers for client in clients]
        for fork in (ctypes.PyDLL(None).fork, os.fork):
            if not (pid := fork()):
                if fork is os.fork:
                    assert [client.session.servers for client in clients] == reopened
                asyncio.run(take(100))
                take_blocking()
                assert not any(servers.is_closed for servers in parents)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        loop.run_until_complete(take(100))
        take_blocking()
        assert [client.session.servers for client in clients] == parents
        assert all(len(servers._opened) == 1 for servers in parents)
        for client in clients:
            loop.run_until_complete(client.close())
    """
    ids = numbers(run_program(tmp_path, program, RINGID_URL=node.url))
    assert len(set(ids)) == len(ids) == 1202
