"""Forks and exits, each in a real process."""

import sys
from itertools import product

import pytest

import ringid
from tests.sync.support import leases, numbers, run_program, states

PRELUDE = """
    import os, sys, threading
    import ringid

    def show(*ids):
        for id in ids:
            os.write(1, b"%d\\n" % id)

    def in_children(count, work, fork=os.fork):
        children = []
        for _ in range(count):
            if not (pid := fork()):
                work()
                sys.exit()
            children.append(pid)
        assert all(os.waitpid(pid, 0)[1] == 0 for pid in children)
"""


def check_distinct(output, count):
    ids = numbers(output)
    assert len(ids) == len(set(ids)) == count


def test_children_forked_with_a_full_ring_leave_the_parents_lease_alone(tmp_path, store_url):
    program = """
        import asyncio
        from ringid import admin

        node = ringid.SyncNode()
        def take():
            show(*(source.next_id() for source in (ringid, node) for _ in range(100)), *node.next_ids(100))
        take()
        in_children(4, take)
        in_children(1, lambda: None)
        in_children(1, lambda: (ringid.close(), node.close()))
        held = [each["holder"] for each in asyncio.run(admin.inspect())["workers"] if each["state"] == "held"]
        assert len(held) == 2 and all(holder.endswith(f":{os.getpid()}") for holder in held), held
        take()
        assert node.status()["leases_lost"] == 0
    """
    # IDs stay fresh for so long that a child which kept the ring would repeat them.
    check_distinct(run_program(tmp_path, PRELUDE, program, RINGID_URL=store_url, RINGID_MAX_AGE="60"), 1800)
    assert states(store_url) == {"released"}


def test_children_forked_while_threads_take_ids(tmp_path, store_url):
    program = """
        done, taken = threading.Event(), []
        def take():
            while not done.wait(0.0001):
                taken.extend([ringid.next_id(), *ringid.next_ids(3)])
        show(ringid.next_id())
        threads = [threading.Thread(target=take) for _ in range(3)]
        [thread.start() for thread in threads]
        in_children(6, lambda: show(*ringid.next_ids(100)))
        done.set()
        [thread.join() for thread in threads]
        show(*taken)
    """
    ids = numbers(run_program(tmp_path, PRELUDE, program, RINGID_URL=store_url, RINGID_RING_SIZE="2"))
    assert len(ids) == len(set(ids)) > 601
    assert states(store_url) == {"released"}


def test_children_of_a_prefetching_client(tmp_path, server):
    program = """
        def take():
            show(*(ringid.next_id(tag=tag) for tag in (None, "order") for _ in range(200)))
        take()
        in_children(4, take)
        take()
    """
    check_distinct(run_program(tmp_path, PRELUDE, program, RINGID_URL=server.url, RINGID_PREFETCH="60"), 2400)


def test_children_of_a_process_that_holds_a_segment(tmp_path):
    url = f"sqlite:///{tmp_path}/counters.db"
    with ringid.SyncSegments(url) as segments:
        segments.create("order")
    program = """
        def take():
            show(ringid.next_id(tag="order"), *ringid.next_ids(9, tag="order"))
        take()
        in_children(3, take)
        take()
    """
    check_distinct(run_program(tmp_path, PRELUDE, program, RINGID_SEGMENTS_URL=url), 50)


def test_a_child_forked_without_pythons_hooks_does_not_wait_on_the_parents_thread(tmp_path, server):
    program = """
        import ctypes, time
        sys.setswitchinterval(600)  # a thread now gives up the GIL only where it blocks
        show(ringid.next_id())
        (other,) = (thread.ident for thread in threading.enumerate() if thread.name == "ringid")
        looks = 0
        while looks < 10:  # until it stays idle, since it must not want the GIL at the fork
            time.sleep(0.02)
            looks = looks + 1 if sys._current_frames()[other].f_code.co_name == "select" else 0
        in_children(1, lambda: (show(ringid.next_id()), os._exit(0)), ctypes.PyDLL(None).fork)
        show(ringid.next_id())
    """
    check_distinct(run_program(tmp_path, PRELUDE, program, RINGID_URL=server.url), 3)


@pytest.mark.parametrize("before", ["ringid.next_id()", "pass"])
def test_memory_is_refused_in_a_forked_child(tmp_path, before):
    program = f"""
        def take():
            try:
                ringid.next_id()
            except ringid.ConfigError as error:
                print(error)
        {before}
        in_children(1, take)
        ringid.next_id()
    """
    assert "would repeat IDs in a forked child" in run_program(
        tmp_path, PRELUDE, program, RINGID_URL="memory://"
    )


ENDINGS = {
    "an atexit handler takes an ID": """
        import atexit
        atexit.register(lambda: show(ringid.next_id()))
        show(ringid.next_id())
    """,
    "the first ID is taken in an atexit handler": """
        import atexit
        atexit.register(lambda: show(*ringid.next_ids(2)))
    """,
    "a thread outlives the main one": """
        threading.Thread(target=lambda: (threading.main_thread().join(), show(*ringid.next_ids(2)))).start()
    """,
    "SIGTERM is turned into an exit": """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        show(*ringid.next_ids(2))
        signal.raise_signal(signal.SIGTERM)
    """,
}
if (3, 12) <= sys.version_info < (3, 12, 3):  # these start no thread once the main one has ended
    del ENDINGS["the first ID is taken in an atexit handler"], ENDINGS["a thread outlives the main one"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_lease_is_given_back_when(tmp_path, store_url, ending):
    check_distinct(run_program(tmp_path, PRELUDE, ENDINGS[ending], RINGID_URL=store_url), 2)
    assert [lease["state"] for lease in leases(store_url)] == ["released"]


@pytest.mark.parametrize(
    ("store_url", "method"),
    [*product(["redis_url", "sqlite_url"], ["fork", "spawn"]), ("sqlite_url", "forkserver")],
    indirect=["store_url"],
)
def test_recycled_workers_do_not_use_up_the_pool(tmp_path, store_url, method):
    program = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        ringid.next_id()  # at import, which children that are not forked repeat

        def take(_=None):
            show(*ringid.next_ids(10))

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            if sys.argv[1] == "forkserver":
                context.set_forkserver_preload([])
            pool = context.Pool(1, maxtasksperchild=1)
            pool.map(take, range(2), chunksize=1)
            pool.close()
            pool.join()
            with ProcessPoolExecutor(1, context) as executor:
                executor.submit(take).result()
    """
    output = run_program(
        tmp_path, PRELUDE, program, arguments=[method], RINGID_URL=store_url, RINGID_WORKER_POOL="0-1"
    )
    check_distinct(output, 30)
    assert states(store_url) == {"released"}
