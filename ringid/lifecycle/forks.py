"""Makes a fork wait for what a child could not finish, and frees in the child what its parent held."""

import os
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from ringid.lifecycle import cpython, process
from ringid.lifecycle.cpython import RealLock, is_owned
from ringid.lifecycle.locks import holding, unpatched

HOOK_TRIES = 8
MAX_IMPORT_WAIT_S = 10  # the import may in turn be waiting for the thread that forks
IMPORT_CHECK_S = 0.005

_Result = TypeVar("_Result")

# A finalizer that closed an inherited connection would also unregister it from the epoll instance that
# parent and child share, so the child keeps its copies alive.
_inherited: list[object] = []
keep_alive = _inherited.append

_building = RealLock()
_guards: list[Any] = []
_forking: dict[int, tuple[process.Process, list[Any]]] = {}  # threads inside a fork, with the locks they took
_caught_up = process.IMPORTER
_thread_id = unpatched("_thread", "get_ident")


def building(work: Callable[..., _Result], *arguments: Any) -> _Result:
    """Load or build something, one thread at a time. A fork waits for it."""
    catch_up()
    return holding(_building, work, *arguments)


def lock_against_forks() -> Any:
    """A lock that a fork waits for, so that no child begins in the middle of what it guards."""
    _guards.append(lock := RealLock())
    return lock


def is_under_way() -> bool:
    """Whether the caller is a fork hook that is older than ringid's. Other hooks may then hold locks."""
    return _thread_id() in _forking


def is_any_under_way() -> bool:
    """Whether any thread is such a hook."""
    return bool(_forking)


def catch_up() -> None:
    """In a new child, free the parent's locks, once. Callers may come before the hook, or without it."""
    if _caught_up.is_forked:
        holding(process.current().local(RealLock), _free_locks)


def _free_locks() -> None:
    global _caught_up
    if not _caught_up.is_forked:
        return
    _release()
    if is_under_way():
        cpython.free_logging()  # its hook's new locks would strand a thread that waits for an old one
    for thread in _forking.keys() - {_thread_id()}:
        del _forking[thread]
    for lock in (_building, *_guards):
        if not is_owned(lock):
            cpython.reset_lock(lock)
    _caught_up = process.current()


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
    held: list[Any] = []
    _forking[me := _thread_id()] = process.current(), held
    for _ in range(int(MAX_IMPORT_WAIT_S / IMPORT_CHECK_S)):
        if _hold(_building, held, IMPORT_CHECK_S):
            for lock in _guards:
                _hold(lock, held, -1)
            if not any(_is_importing(at) for id, at in cpython.frames_by_thread().items() if id != me):
                return
            unpatched("time", "sleep")(IMPORT_CHECK_S)
    for lock in _guards:
        _hold(lock, held, -1)


def _hold(lock: Any, held: list[Any], timeout_s: float) -> bool:
    if is_owned(lock):
        return True
    held.append(lock)  # first, since a signal handler may raise at any point
    return bool(lock.acquire(timeout=timeout_s))


def _release() -> None:
    if fork := _forking.get(_thread_id()):
        for lock in filter(is_owned, fork[1]):
            lock.release()


def _after_in_parent() -> None:
    _release()
    _forking.pop(_thread_id(), None)


def _after_in_child() -> None:
    if fork := _forking.get(_thread_id()):
        fork[0].mark[0] = 0  # for a kernel that does not
    catch_up()
    _after_in_parent()


# A signal handler's exception ends a hook, and Python then goes on with the fork. So the hook that puts
# things right is registered several times.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before)
    for _ in range(HOOK_TRIES):
        os.register_at_fork(after_in_parent=_after_in_parent, after_in_child=_after_in_child)
