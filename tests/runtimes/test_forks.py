"""Forks at the worst moments: without Python's hooks, inside older hooks, and during the first call."""

from collections import Counter

import pytest

from tests.harness import posix
from tests.sync.support import numbers, run_program, states

pytestmark = posix.only

# Each source holds IDs that stay fresh for so long that a child which kept them would repeat them.
SOURCES = """
    import logging, os, sys, threading, time
    import ringid

    logging.getLogger("ringid").setLevel(logging.ERROR)  # the fallback warns
    ringid.configure(max_age=60)
    node = ringid.SyncNode(max_age=60)
    client = ringid.SyncClient(os.environ["SERVER_URL"], prefetch=60)
    stranded = ringid.SyncNode(namespace="full", worker_pool="0-0", fallback_tag="spare", timeout=1)
    SOURCES = {
        "snowflake": (ringid.next_id, node.next_id),
        "prefetch": (client.next_id,),
        "prefetched-tag": (lambda: client.next_id(tag="order"),),
        "counter": (lambda: ringid.next_id(tag="order"),),
        "fallback": (stranded.next_id,),
    }

    def patiently(source):
        for _ in range(30):
            try:
                return source()
            except ringid.Unavailable:  # on a busy machine, within the fallback's short timeout
                pass
        return source()

    def take():
        for name, sources in SOURCES.items():
            for source in sources:
                os.write(1, "".join(f"{name} {patiently(source)}\\n" for _ in range(20)).encode())

    def in_a_child(fork):
        if not (pid := fork()):
            take()
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0

    occupant = ringid.SyncNode(namespace="full", worker_pool="0-0", fallback_tag="spare")
    occupant.start()
    take()
"""


@pytest.fixture
def sources(server, sqlite_url, segments_url, ring):
    urls = {"RINGID_URL": sqlite_url, "RINGID_SEGMENTS_URL": segments_url, "SERVER_URL": server.url}
    return urls | {"RINGID_CREATE": "true"} | ring


def check_sources(output, total):
    lines = output.splitlines()
    assert [line for line, count in Counter(lines).items() if count > 1] == []
    assert len(lines) == total
    assert max(int(line.split()[1]) for line in lines if line.startswith("fallback")) < 10**6


def test_a_fork_without_hooks_leaves_the_child_none_of_its_parents_ids(tmp_path, sources):
    program = """
        import ctypes
        sys.setswitchinterval(600)  # a thread now gives up the GIL only where it blocks

        def fork():
            looks = 0
            while looks < 3:  # until the others are idle, since they must not want the GIL at the fork
                time.sleep(0.01)
                places = {frame.f_code.co_name for frame in sys._current_frames().values()}
                looks = looks + 1 if places == {"fork", "select"} else 0
            return ctypes.PyDLL(None).fork()

        in_a_child(fork)
        take()
    """
    check_sources(run_program(tmp_path, SOURCES, program, **sources), 360)


def test_an_older_hook_gets_ids_of_its_own_and_keeps_what_it_opened(tmp_path, sources):
    first = """
        import os

        def hook():
            take()
            opened.extend([node.inner.session, client.inner.session])

        opened = []
        os.register_at_fork(after_in_child=hook)
    """
    program = """
        ringid.lifecycle.call.MAX_WAIT_IN_FORK_S = 60  # for a busy machine

        def fork():
            if not (pid := os.fork()):
                assert opened == [node.inner.session, client.inner.session]
            return pid

        in_a_child(fork)
        take()
    """
    check_sources(run_program(tmp_path, first, SOURCES, program, **sources), 480)


@pytest.mark.parametrize("moment", ["before", "after_in_parent", "after_in_child"])
def test_a_first_call_in_an_older_hook_ends_with_an_id_or_an_error(tmp_path, store_url, moment):
    program = f"""
        import os

        def hook():
            try:
                os.write(1, b"%d\\n" % ringid.next_id())
            except ringid.Unavailable as error:
                assert "import ringid before" in str(error)
                os.write(1, b"0\\n")

        os.register_at_fork({moment}=hook)
        import ringid

        pid = os.fork()
        os.write(1, b"%d\\n" % ringid.next_id())
        assert not pid or os.waitpid(pid, 0)[1] == 0
    """
    ids = numbers(run_program(tmp_path, program, RINGID_URL=store_url))
    assert len(set(ids)) == len(ids) == 3
    assert states(store_url) == {"released"}


def test_a_hook_that_is_newer_than_the_import_of_ringid_gets_an_id(tmp_path, sqlite_url):
    program = """
        import os
        import ringid

        os.register_at_fork(after_in_child=lambda: print(ringid.next_id(), flush=True))
        print(ringid.next_id(), flush=True)
        assert not (pid := os.fork()) or os.waitpid(pid, 0)[1] == 0
    """
    assert len(set(numbers(run_program(tmp_path, program, RINGID_URL=sqlite_url)))) == 2


FIRST_CALLS = {
    "ringid's own": ("ringid.node.keeper", "ringid.next_id()"),
    "a store's driver": ("redis.exceptions", "ringid.next_id()"),
    "one on ringid's thread": ("ringid.sql.database", "ringid.next_id(tag='order')"),
    "a client's": ("msgpack.exceptions", "ringid.SyncClient(sys.argv[1]).next_id()"),
    "an async node's": ("redis.exceptions", "asyncio.run(ringid.Node().next_id())"),
}


@pytest.mark.parametrize("kind", FIRST_CALLS)
def test_a_fork_while_another_thread_is_in_the_import_of(tmp_path, redis_url, segments_url, server, kind):
    module, call = FIRST_CALLS[kind]
    program = f"""
        import asyncio, os, signal, sys, threading, time
        import ringid

        def linger(event, arguments):
            if event == "exec" and "/{module.replace(".", "/")}.py" in str(arguments[0]):
                if not inside.is_set():
                    inside.set()
                    assert forking.wait(60)
                    time.sleep(0.1)

        def take():
            os.write(1, b"%d\\n" % {call})

        inside, forking = threading.Event(), threading.Event()
        sys.addaudithook(linger)
        os.register_at_fork(before=forking.set)
        (thread := threading.Thread(target=take)).start()
        assert inside.wait(60)
        if not (pid := os.fork()):
            signal.alarm(60)
            take()
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
        thread.join()
    """
    env = {"RINGID_URL": redis_url, "RINGID_SEGMENTS_URL": segments_url}
    assert len(set(numbers(run_program(tmp_path, program, arguments=[server.url], **env)))) == 2
