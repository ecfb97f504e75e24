import logging
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain, count

import pytest

from ringid import ConfigError, InvalidRequest, SyncClient, SyncNode, SyncSegments, Unavailable, UnknownTag
from ringid.lifecycle import loop
from tests.harness import posix
from tests.harness.checks import increasing
from tests.harness.patience import with_growing_timeout
from tests.harness.processes import wait_until
from tests.harness.servers import RedisServer, init
from tests.sync.support import GENE_LAYOUT, leases, states

# Two IDs a second, so a large batch waits. With so long a timeout, a call that is not ended hangs the test.
SCARCE = {"layout": "time=41,worker=4,sequence=1,tick=1s", "timeout": 3600}


def own_threads():
    return {thread for thread in threading.enumerate() if thread.name == "ringid"}


def check_from_threads(take_one, take_many, rounds, batch=7):
    barrier = threading.Barrier(8)

    def take(_):
        barrier.wait()
        return [id for _ in range(rounds) for id in (take_one(), *take_many(batch))]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            lots = list(threads.map(take, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert all(map(increasing, lots))
    assert len(set(chain(*lots))) == 8 * (1 + batch) * rounds


@contextmanager
def interrupted_when(condition):
    def interrupt():
        wait_until(lambda: is_over or condition())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def handle(*_):
        if not is_over:  # a late one would end the whole run of pytest
            raise KeyboardInterrupt

    is_over, before = False, signal.signal(signal.SIGINT, handle)
    thread = threading.Thread(target=interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            thread.start()
            yield
    finally:
        is_over = True
        thread.join()
        signal.signal(signal.SIGINT, before)


def test_threads_that_come_together_share_one_lease(store_url):
    node = SyncNode(store_url, layout="default", ring_size=4, timeout=60)
    check_from_threads(node.next_id, node.next_ids, 1000)
    assert [lease["state"] for lease in leases(store_url)] == ["held"]
    node.close()
    assert states(store_url) == {"released"}


def test_threads_that_have_to_wait_are_all_served():
    with SyncNode("memory://waits", layout="time=41,worker=4,sequence=4", max_borrow=0, timeout=60) as node:
        check_from_threads(node.next_id, node.next_ids, 4, batch=250)  # more than is ever fresh at once
        assert node.status()["waits"] > 0


@pytest.mark.parametrize("prefetch", [0, 5])
def test_threads_share_a_client(server, prefetch):
    with SyncClient(server.url, prefetch=prefetch, timeout=60) as client:
        check_from_threads(client.next_id, client.next_ids, 40)


def test_threads_share_segments(tmp_path):
    with SyncSegments(f"sqlite:///{tmp_path}/counters.db", timeout=60) as segments:
        segments.create("order", start=10, step=50)
        assert [segments.next_id("order"), *segments.next_ids("order", 2)] == [10, 11, 12]
        check_from_threads(lambda: segments.next_id("order"), lambda n: segments.next_ids("order", n), 50)
        with pytest.raises(UnknownTag):
            segments.next_id("other")


def test_a_take_does_not_need_the_background_thread():
    with SyncNode("memory://hop", ring_size=2) as node:
        blocked, release = threading.Event(), threading.Event()

        async def block():
            blocked.set()
            release.wait(60)

        pending = loop._submit(block())[1]
        blocked.wait()
        ids = [node.next_id() for _ in range(20_000)] + node.next_ids(20_000)
        assert not pending.is_done
        release.set()
    assert increasing(ids)


async def test_every_face_works_inside_a_running_loop(redis_url, server):
    with SyncNode(redis_url) as node, SyncClient(server.url) as client:
        assert increasing([node.next_id(), *node.next_ids(10_000)])
        assert increasing([client.next_id(), *client.next_ids(10_000)])


def test_genes_and_tags(server):
    with SyncNode("memory://genes", layout=GENE_LAYOUT) as node, SyncClient(server.url) as client:
        for source in (node, client):
            assert {id % 16 for id in [source.next_id(gene=35), *source.next_ids(50, gene=35)]} == {3}
        first = client.next_id(tag="order")
        assert client.next_ids(2, tag="order") == [first + 1, first + 2]
        assert client.status()["ready"]


@pytest.mark.parametrize("wrong", [-1, 1.5, True, "3", 10**9])
def test_a_wrong_count_is_refused(wrong):
    with SyncNode("memory://") as node, pytest.raises(InvalidRequest, match="count is"):
        node.next_ids(wrong)


@pytest.mark.parametrize(
    ("face", "url"), [(SyncNode, None), (SyncNode, "tcp://127.0.0.1"), (SyncClient, "memory://")]
)
def test_a_wrong_url_fails_at_once(face, url):
    with pytest.raises(ConfigError):
        face(url)


def test_settings_are_read_once(monkeypatch):
    node = SyncNode("memory://once")
    monkeypatch.setenv("RINGID_LAYOUT", "js53")
    with node:
        assert node.status()["layout"] == str(node.layout)


def test_a_closed_node_refuses_until_it_is_started_again():
    before = own_threads()
    with SyncNode("memory://again", worker=1) as node:
        first = node.next_id()
    node.close()
    assert own_threads() == before
    with pytest.raises(Unavailable, match="node is closed"):
        node.next_id()
    with node:
        assert node.next_id() > first


@with_growing_timeout
def test_a_store_that_was_down_is_tried_again(tmp_path, timeout):
    redis = RedisServer(tmp_path)
    node = SyncNode(redis.url, timeout=timeout)
    with pytest.raises(Unavailable):
        node.next_id()
    with redis:
        init(redis.url)
        assert node.next_id() > 0
        node.close()


def test_close_ends_a_call_that_waits_for_ids():
    with ThreadPoolExecutor(1) as thread:
        with SyncNode("memory://ended", **SCARCE) as node:
            call = thread.submit(node.next_ids, 5000)
            wait_until(lambda: node.status()["waiting"])
        with pytest.raises(Unavailable, match="closed"):
            call.result()


def test_close_ends_an_opening_that_waits_for_the_store(tmp_path):
    node = SyncNode(RedisServer(tmp_path).url, timeout=3600)
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(node.next_id)
        wait_until(lambda: node.inner.status()["renewal_failures"])
        node.close()
        with pytest.raises(Unavailable, match="closed"):
            call.result()


@posix.only
def test_an_interrupted_call_does_not_hold_up_the_next():
    with SyncNode("memory://interrupted", **SCARCE) as node:
        with interrupted_when(lambda: node.status()["waiting"]):
            node.next_ids(5000)
        assert node.next_id() > 0


def test_an_exception_at_any_step_of_a_wait_leaves_the_background_thread_running(server):
    def interrupt_at(step):
        countdown = count(step, -1)

        def profile(frame, event, _):
            if event == "c_return" and next(countdown) == 0:  # where Python runs signal handlers
                raise KeyboardInterrupt

        return profile

    with SyncClient(server.url) as client, ThreadPoolExecutor(1) as other:
        for step in range(60):
            pending = loop._submit(client.inner.next_id())[1]
            with suppress(KeyboardInterrupt):
                sys.setprofile(interrupt_at(step))
                pending.result()
                sys.setprofile(None)
            assert other.submit(client.next_id).result(30) > 0


def test_closing_from_a_handler_that_interrupted_a_refill_raises_and_then_gives_the_lease_back(store_url):
    node = SyncNode(store_url, layout="default")
    node.next_id()
    with node.inner.session.filler._lock, pytest.raises(Unavailable, match="signal handler"):
        node.close()
    wait_until(lambda: states(store_url) == {"released"})


@posix.only
@with_growing_timeout
def test_the_error_of_an_interrupted_opening_is_not_kept(tmp_path, timeout):
    redis = RedisServer(tmp_path)
    node = SyncNode(redis.url, timeout=timeout)
    with interrupted_when(lambda: node.inner.status()["renewal_failures"]):
        node.next_id()
    with redis:
        init(redis.url)
        assert node.next_id() > 0
        node.close()


def test_a_log_handler_that_takes_an_id_does_not_deadlock(caplog):
    node, errors = SyncNode("memory://logged"), []

    def take(record):
        try:
            node.next_ids(1_000_000)
        except Unavailable as error:
            errors.append(error)
        return True

    caplog.set_level(logging.INFO, "ringid")
    logging.getLogger("ringid").addFilter(take)
    try:
        with node:
            assert node.next_id() > 0
    finally:
        logging.getLogger("ringid").removeFilter(take)
    assert "own thread" in str(errors[0])
