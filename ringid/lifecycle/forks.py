"""Makes a fork wait for what a child could not finish, and tells objects there that they are now copies."""

import logging
import mmap
import os
import sys
import weakref
from contextlib import suppress
from types import FrameType
from typing import Any, Protocol

from ringid.lifecycle.locks import real_lock, unpatched

IMPORTED_IN_PID = os.getpid()
HOOK_TRIES = 8
MAX_IMPORT_WAIT_S = 10  # the import may in turn be waiting for the thread that forks
IMPORT_CHECK_S = 0.005
_MADV_WIPEONFORK = 18  # Linux's; Python has no name for it

Mark = mmap.mmap | bytearray
_marks: list[tuple[int, Mark]] = []  # each with the process that it belongs to


def mark() -> Mark:
    """A byte that is 1 in this process and 0 in its forked children; on Linux, before any hook has run."""
    if not _marks or _marks[-1][0] != os.getpid() or not _marks[-1][1][0]:
        byte: Mark = bytearray(1)
        if sys.platform == "linux":
            byte = page = mmap.mmap(-1, 1, flags=mmap.MAP_PRIVATE)
            with suppress(OSError):  # before Linux 4.14, as on other systems, `catch_up` is all there is
                page.madvise(_MADV_WIPEONFORK)
        byte[0] = 1
        _marks.append((os.getpid(), byte))
    return _marks[-1][1]


class Inheritable(Protocol):
    def _after_fork(self) -> None: ...


_watched: weakref.WeakSet[Inheritable] = weakref.WeakSet()

# A finalizer that closed an inherited connection would also unregister it from the epoll instance that
# parent and child share, so the child keeps its copies alive.
_inherited: list[object] = []
keep_alive = _inherited.append


def watch(owner: Inheritable) -> None:
    """Call `owner._after_fork()` in every child that is forked while `owner` lives; perhaps twice."""
    catch_up()
    _watched.add(owner)


_opening = real_lock()
_guards: list[Any] = []
_forking: dict[int, list[Any]] = {}  # each thread that is inside a fork, with the locks that it took for it
_catching_up: dict[int, Any] = {}  # a lock for each process
_caught_up_pid = IMPORTED_IN_PID
_thread_id = unpatched("_thread", "get_ident")


def opening() -> Any:
    """The lock under which the blocking classes load and build their parts. A fork waits for it."""
    catch_up()
    return _opening


def lock_against_forks() -> Any:
    """A lock that a fork waits for, so that no child begins in the middle of what it guards."""
    _guards.append(lock := real_lock())
    return lock


def is_under_way() -> bool:
    """Whether the caller is a fork hook that is older than ringid's. Other hooks may then hold locks."""
    return _thread_id() in _forking


def is_any_under_way() -> bool:
    """Whether any thread is such a hook."""
    return bool(_forking)


def catch_up() -> None:
    """In a new child, disown what is the parent's, once. Callers may come before the hook, or without it."""
    global _caught_up_pid
    if _caught_up_pid == (pid := os.getpid()):
        return
    if (turn := _catching_up.setdefault(pid, real_lock()))._is_owned():
        return
    with turn:
        if _caught_up_pid == pid:
            return
        for owner_pid, byte in _marks:
            if owner_pid != pid:
                byte[0] = 0
        _release()
        _free_logging()
        for thread in _forking.keys() - {_thread_id()}:
            del _forking[thread]
        for lock in (_opening, *_guards):
            if not lock._is_owned():
                lock._at_fork_reinit()
        owners = list(_watched)
        _inherited.extend(owners)
        for owner in owners:
            owner._after_fork()
        _caught_up_pid = pid


def _free_logging() -> None:
    """Run logging's hook if it is still to come. It makes new locks, and would strand a waiting thread."""
    private: Any = logging
    if is_under_way() and private._lock._is_owned():
        private._after_at_fork_child_reinit_locks()


def _is_importing(frame: FrameType | None) -> bool:
    """Whether a thread is loading ringid, or anything that ringid or its drivers have asked for."""
    in_import = False
    while frame:
        in_import |= frame.f_code.co_name in ("<module>", "_find_and_load")
        if in_import and str(frame.f_globals.get("__name__")).partition(".")[0] == "ringid":
            return True
        frame = frame.f_back
    return False


def _before() -> None:
    """A module that another thread is loading would stay locked, and half made, in the child."""
    catch_up()
    held = _forking[_thread_id()] = []
    for _ in range(int(MAX_IMPORT_WAIT_S / IMPORT_CHECK_S)):
        if _hold(_opening, held, IMPORT_CHECK_S):
            for lock in _guards:
                _hold(lock, held, -1)
            if not any(_is_importing(at) for id, at in sys._current_frames().items() if id != _thread_id()):
                return
            unpatched("time", "sleep")(IMPORT_CHECK_S)
    for lock in _guards:
        _hold(lock, held, -1)


def _hold(lock: Any, held: list[Any], timeout_s: float) -> bool:
    if lock._is_owned():
        return True
    held.append(lock)  # first, since a signal handler may raise at any point
    return bool(lock.acquire(timeout=timeout_s))


def _release() -> None:
    for lock in _forking.get(_thread_id(), ()):
        if lock._is_owned():
            lock.release()


def _notify() -> None:
    catch_up()
    _release()
    _forking.pop(_thread_id(), None)


# A signal handler's exception ends a hook, and Python then goes on with the fork. So the hook that puts
# things right is registered several times.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before)
    for _ in range(HOOK_TRIES):
        os.register_at_fork(after_in_parent=_notify, after_in_child=_notify)
