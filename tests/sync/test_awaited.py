import asyncio
import socket
import threading

import pytest

import ringid
from ringid.cli.common import new_loop
from ringid.sync import blocking
from tests.harness.checks import increasing
from tests.sync.support import GENE_LAYOUT


def without_a_loop(call):
    with pytest.raises(StopIteration) as ended:
        call.send(None)
    return ended.value.value


@pytest.mark.parametrize("through_server", [False, True])
def test_genes_and_tags_on_one_loop_after_another(server, tmp_path, through_server):
    segments_url = f"sqlite:///{tmp_path}/counters.db"
    if through_server:
        ringid.configure(server.url)
    else:
        ringid.configure("memory://awaited", layout=GENE_LAYOUT, segments_url=segments_url)
        with ringid.SyncSegments(segments_url) as segments:
            segments.create("order")

    async def main():
        together = await asyncio.gather(*(ringid.anext_id() for _ in range(50)))
        assert len(set(together)) == 50
        assert increasing([max(together), *await ringid.anext_ids(20_000), ringid.next_id()])
        assert {id % 16 for id in [await ringid.anext_id(21), *await ringid.anext_ids(9, 21)]} == {5}
        first = await ringid.anext_id(tag="order")
        assert await ringid.anext_ids(2, tag="order") == [first + 1, first + 2]
        with pytest.raises(ringid.UnknownTag):
            await ringid.anext_id(tag="other")
        with pytest.raises(ringid.InvalidRequest, match="not both"):
            await ringid.anext_id(1, "order")
        with pytest.raises(ringid.InvalidRequest, match="count"):
            await ringid.anext_ids(-1)

    asyncio.run(main())
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())


def test_an_id_at_hand_needs_no_suspension(tmp_path):
    segments_url = f"sqlite:///{tmp_path}/counters.db"
    with ringid.SyncSegments(segments_url) as segments:
        segments.create("order")
    ringid.configure("memory://at-hand", segments_url=segments_url, max_age=60)
    first = ringid.next_id()
    assert increasing([first, without_a_loop(ringid.anext_id()), *without_a_loop(ringid.anext_ids(5))])
    assert [ringid.next_id(tag="order"), without_a_loop(ringid.anext_id(tag="order"))] == [1, 2]
    assert without_a_loop(ringid.anext_ids(3, tag="order")) == [3, 4, 5]


def test_the_first_call_builds_nothing_on_the_callers_thread(monkeypatch):
    threads = set()

    class Node(ringid.Node):
        def __init__(self, *arguments, **settings):
            threads.add(threading.current_thread())
            super().__init__(*arguments, **settings)

    monkeypatch.setattr(blocking, "Node", Node)
    ringid.configure("memory://elsewhere")
    asyncio.run(ringid.anext_id())
    assert threads
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("scheme", ["redis", "tcp"])
def test_a_call_to_a_silent_source_lets_the_loop_run_and_can_be_cancelled(scheme):
    async def main(listener):
        call = asyncio.create_task(ringid.anext_id())
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        with connection:
            assert call.cancel()
            await asyncio.wait([call])
        assert call.cancelled()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        ringid.configure(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", timeout=600)
        asyncio.run(main(listener))


def test_a_first_call_that_failed_is_tried_afresh(tmp_path):
    ringid.configure(f"sqlite:///{tmp_path}/later/leases.db")
    with pytest.raises(ringid.RingIdError, match="later"):
        asyncio.run(ringid.anext_id())
    (tmp_path / "later").mkdir()
    assert asyncio.run(ringid.anext_id())
