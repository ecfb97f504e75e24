"""Copies of a process, and its end. Each needs a program of its own."""

import pytest

from ringid import SyncSegments
from tests.harness import shim
from tests.harness.processes import ROOT
from tests.harness.servers import init
from tests.sync.support import numbers, run_program, states

RINGS = pytest.mark.parametrize("ring", ["c", "python"])

# With so high a max_age, each copy would go on exactly where the original stopped.
CLONES = """
    import asyncio, os, selectors, sys
    keeps_pages.value, fixed_pid.value = 1, os.getpid()
    import ringid
    from tests.harness.children import FORKS, start_child

    loop = asyncio.SelectorEventLoop(selectors.PollSelector())  # copies would share an epoll instance
    node = ringid.Node(sys.argv[1], max_age=600, max_skew=10, lease=600)
    loop.run_until_complete(node.next_id())

    def restored():
        if sys.argv[2] == "hook":
            ringid.after_restore()
        stepped_s.value = 2 * (sys.argv[2] == "jump")
        try:
            return [node.next_id_nowait() for _ in range(100)]
        except ringid.Unavailable:
            return loop.run_until_complete(node.next_ids(100))

    ids = [id for _ in range(3) for id in start_child(restored, FORKS["_Fork"])()]
    print(len(set(ids)), len({node.layout.decode(id).worker for id in ids}), flush=True)
    os._exit(0)
"""


@RINGS
@pytest.mark.parametrize(("sign", "expected"), [("hook", [300, 3]), ("jump", [300, 3]), ("none", [100, 1])])
def test_copies_of_a_node_share_no_id_once_there_is_a_sign(tmp_path, redis_server, ring, sign, expected):
    init(redis_server.url, lease=600)
    env = shim.preloading(tmp_path, ring) | {"PYTHONPATH": str(ROOT)}
    output = run_program(tmp_path, shim.PRELUDE, CLONES, arguments=[redis_server.url, sign], **env)
    assert numbers(output) == expected


@RINGS
def test_after_a_jump_no_shortcut_gives_what_was_held(tmp_path, urls, ring):
    source = """
        import logging, sys
        import ringid

        logging.disable()
        store, server, counters = sys.argv[1:]
        ringid.configure(store, segments_url=counters)
        client, other = ringid.SyncClient(server, prefetch=60), ringid.SyncClient(server)

        def step(seconds):
            for _ in range(300):
                last = ringid.next_id(), ringid.next_id(tag="order"), client.next_id()
            keeper, meanwhile = ringid.source._source.ids.inner.session.keeper, other.next_id()
            token, worker = keeper.me.token, keeper.me.worker
            stepped_s.value += seconds
            assert ringid.next_id() > last[0] and keeper.me.worker == worker
            has_gap = ringid.next_id(tag="order") > last[1] + 1
            print(keeper.me.token != token, has_gap, client.next_id() > meanwhile)

        step(-2), step(2)
    """
    output = run_program(tmp_path, shim.PRELUDE, source, arguments=urls, **shim.preloading(tmp_path, ring))
    assert output.splitlines() == ["False False False", "True True True"]


def test_snapstarts_hook_is_registered(tmp_path):
    (tmp_path / "snapshot_restore_py.py").write_text("hooks = []\nregister_after_restore = hooks.append")
    source = "import ringid, snapshot_restore_py; print(snapshot_restore_py.hooks == [ringid.after_restore])"
    assert run_program(tmp_path, source) == "True\n"


@pytest.mark.parametrize("fork", ["os.fork", "_Fork"])
def test_a_child_with_its_parents_process_id_gets_ids_of_its_own(tmp_path, urls, fork):
    source = """
        import os, sys, time
        fixed_pid.value = os.getpid()
        import ringid
        from tests.harness.children import FORKS, start_child

        store, server, counters, fork = sys.argv[1:]
        ringid.configure(store, segments_url=counters)
        client, serial = ringid.SyncClient(server, prefetch=60), ringid.Serial("{n}")

        def take():
            return [ringid.next_id(), ringid.next_id(tag="order"), client.next_id(), serial.next()]

        ids = take() + take()
        time.sleep(0.3)  # without hooks, CPython can hang a child whose parent's threads wait for the GIL
        ids += start_child(lambda: take() + take(), FORKS[fork])() + take()
        print(len(set(ids)))
    """
    env = shim.preloading(tmp_path) | {"PYTHONPATH": str(ROOT)}
    assert run_program(tmp_path, shim.PRELUDE, source, arguments=[*urls, fork], **env) == "20\n"


def test_copies_make_different_uuids(tmp_path):
    source = """
        import os
        keeps_pages.value, fixed_pid.value = 1, os.getpid()
        import ringid
        from tests.harness.children import FORKS, start_child

        ringid.uuid7()
        tail = lambda: ringid.after_restore() or ringid.uuid7().int % 2**32
        print(len({start_child(tail, FORKS["_Fork"])() for _ in range(5)}))
    """
    env = shim.preloading(tmp_path) | {"PYTHONPATH": str(ROOT)}
    assert run_program(tmp_path, shim.PRELUDE, source, **env) == "5\n"


def test_a_finalizer_that_runs_while_python_exits_is_refused(tmp_path):
    source = """
        import ringid

        class Late:
            def __del__(self, serial=ringid.Serial("{n}", segments_url="memory://")):
                try:
                    serial.next()
                except self.error as error:
                    print(error)

        Late.error = ringid.Unavailable
        Late().__del__()
        late = Late()
    """
    assert run_program(tmp_path, source) == "ringid's thread cannot run: Python is exiting\n"


def test_an_exit_does_not_wait_for_a_silent_store(tmp_path):
    """With so long a timeout and lease, a release that is waited for would hang the test."""
    source = """
        import asyncio, ringid

        node = ringid.SyncNode("memory://", timeout=3600, lease=3600)
        print(node.next_id() > 0)
        node.inner.store.read = lambda *_: asyncio.sleep(3600)
    """
    assert run_program(tmp_path, source) == "True\n"


def test_a_daemon_thread_takes_no_new_lease_during_the_exit(tmp_path, sqlite_url):
    """The silent store draws the exit out."""
    source = """
        import asyncio, contextlib, threading, time, ringid

        def take():
            while True:
                with contextlib.suppress(ringid.Unavailable):
                    ringid.next_id()
                time.sleep(0.001)

        silent = ringid.SyncNode("memory://", timeout=3600, lease=3600)
        ringid.next_id(), silent.next_id()
        silent.inner.store.read = lambda *_: asyncio.sleep(3600)
        threading.Thread(target=take, daemon=True).start()
    """
    run_program(tmp_path, source, RINGID_URL=sqlite_url)
    assert states(sqlite_url) == {"released"}


def test_a_node_for_each_request_uses_up_no_worker_ids(tmp_path):
    source = """
        import ringid

        layout = "time=41,worker=2,sequence=12"
        print(len({ringid.SyncNode("memory://", layout=layout).next_id() for _ in range(40)}))
    """
    assert run_program(tmp_path, source) == "40\n"


def test_a_relative_path_stays_the_same_file_after_chdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    segments = SyncSegments("sqlite:///counters.db", timeout=60)
    with segments:
        segments.create("order")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    with segments:
        assert segments.next_id("order") == 1
