"""Each private name of CPython still does what ringid needs of it."""

import logging
import select
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ringid.lifecycle import cpython, locks
from tests.harness.children import FORKS, start_child
from tests.sync.support import run_program

needs_fork = pytest.mark.skipif(not FORKS, reason="this system has no fork")


def on_another_thread(work):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def test_a_lock_is_owned_by_the_thread_that_holds_it():
    with (lock := cpython.RealLock()):
        assert (cpython.is_owned(lock), on_another_thread(lambda: cpython.is_owned(lock))) == (True, False)
    assert not cpython.is_owned(lock)


@needs_fork
def test_a_lock_that_another_thread_holds_can_be_reset():
    lock = cpython.RealLock()
    on_another_thread(lock.acquire)
    cpython.reset_lock(lock)
    assert lock.acquire(blocking=False)


def test_the_real_queue_times_out_and_delivers():
    queue = cpython.RealQueue()
    with pytest.raises(cpython.Empty):
        queue.get(timeout=0)
    on_another_thread(lambda: queue.put(7))
    assert queue.get() == 7


@needs_fork
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_loggings_lock_is_freed_if_this_thread_holds_it():
    def free():
        logging._lock.acquire()
        cpython.free_logging()
        return on_another_thread(lambda: logging._lock.acquire(blocking=False))

    assert start_child(free)()


def test_each_thread_has_a_frame():
    assert cpython.frames_by_thread()[threading.get_ident()].f_back is sys._getframe()


@needs_fork
def test_a_selector_uses_the_poll_object_that_it_is_given():
    near, far = socket.socketpair()
    with near, far, cpython.selector_over(poll := select.poll()) as selector:
        selector.register(near, 1)
        far.send(b"x")
        assert [descriptor for descriptor, _ in poll.poll(60_000)] == [near.fileno()]


def test_another_implementation_is_refused(tmp_path):
    source = """
        import sys
        sys.implementation.name = "pypy"
        try:
            import ringid
        except ImportError as error:
            print(error)
    """
    assert run_program(tmp_path, source) == "ringid needs CPython: on pypy it could repeat IDs\n"


def test_a_lock_whose_with_block_skips_its_exit_is_released(monkeypatch):
    """As Python 3.14 does when a signal handler raises just after the lock was taken."""

    class Skipping:
        real = cpython.RealLock()
        release = real.release

        def __enter__(self):
            self.real.acquire()
            raise KeyboardInterrupt

        def __exit__(self, *_):
            self.release()

    monkeypatch.setattr(locks, "is_owned", lambda lock: cpython.is_owned(lock.real))
    with pytest.raises(KeyboardInterrupt):
        locks.holding(Skipping(), print)
    assert not cpython.is_owned(Skipping.real)
