"""A node among real threads and forks."""

import asyncio
import os
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from ringid import ConfigError, InvalidRequest, Node, Unavailable, admin
from tests.harness.checks import increasing, unix_ms


async def test_four_threads_take_100_000_ids_each(redis_url):
    async with Node(redis_url) as node:
        with ThreadPoolExecutor(4) as threads:
            taken = list(threads.map(lambda _: [node.next_id_nowait() for _ in range(100_000)], range(4)))
    assert len({id for ids in taken for id in ids}) == 400_000
    assert all(map(increasing, taken))


async def test_takes_on_the_real_clock_are_fresh_and_in_order():
    async with Node(f"memory://{uuid.uuid4()}") as node:

        async def nowait():
            return node.next_id_nowait()

        async def batch():
            return (await node.next_ids(3))[0]

        ids = []
        for take in (nowait, node.next_id, batch) * 2:
            time.sleep(0.03)  # blocks the loop, so only the take can notice
            called_ms = time.time() * 1000
            ids += [await take(), await take()]
            assert unix_ms(node.layout, ids[-2]) >= called_ms - 13
    assert increasing(ids)


async def test_waiting_from_another_loop_is_an_error_and_not_a_hang():
    async with Node(f"memory://{uuid.uuid4()}", layout="js53", max_borrow=0) as node:
        with pytest.raises(InvalidRequest, match="another event loop"):
            await asyncio.to_thread(asyncio.run, node.next_ids(500_000))


def test_an_inherited_node_takes_its_own_lease_and_leaves_its_parents_lease_alone(redis_url):
    async def in_child():
        with pytest.raises(Unavailable, match="fork"):
            node.next_id_nowait()
        assert await node.next_id()
        assert node.status()["worker"] != worker
        await node.close()
        with pytest.raises(ConfigError, match="forked child"):
            Node("memory://")

    def held():
        rows = parent.run(admin.inspect(redis_url))["workers"]
        return [row["worker"] for row in rows if row["state"] == "held"]

    with asyncio.Runner() as parent:
        parent.run((node := Node(redis_url)).start())
        first, worker = node.next_id_nowait(), node.status()["worker"]
        for _ in range(4):
            if (pid := os.fork()) == 0:
                try:
                    asyncio.run(in_child())
                    os._exit(0)
                finally:
                    os._exit(1)
            assert os.waitpid(pid, 0)[1] == 0
        assert node.next_id_nowait() > first
        assert held() == [worker]
        parent.run(node.close())
        assert held() == []


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("place", ["_after_in_child", "catch_up", "_free_locks"])
def test_a_signal_handler_that_raises_in_the_fork_hook_leaves_the_child_no_id(place):
    parent_pid = os.getpid()

    def interrupt_once(frame, *_):  # raising also ends the tracing
        if os.getpid() != parent_pid and frame.f_code.co_name == place:
            raise SystemExit

    with asyncio.Runner() as parent:
        parent.run((node := Node(f"memory://{uuid.uuid4()}", max_age=60)).start())
        node.next_id_nowait()
        sys.settrace(interrupt_once)
        if (pid := os.fork()) == 0:
            try:
                node.next_id_nowait()
            except Unavailable:
                os._exit(0 if sys.gettrace() is None else 2)
            finally:
                os._exit(1)
        sys.settrace(None)
        assert os.waitpid(pid, 0)[1] == 0
        parent.run(node.close())
