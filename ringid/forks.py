"""Tells objects that they are now copies in a forked child, where whatever they hold is the parent's."""

import os
import threading
import weakref
from typing import Protocol

IMPORTED_IN_PID = os.getpid()


class Inheritable(Protocol):
    def _after_fork(self) -> None: ...


_watched: weakref.WeakSet[Inheritable] = weakref.WeakSet()

# A finalizer that closed an inherited connection would also unregister it from the epoll instance that
# parent and child share, so the child keeps its copies alive.
_inherited: list[object] = []
keep_alive = _inherited.append


def watch(owner: Inheritable) -> None:
    """Call `owner._after_fork()` in every child that is forked while `owner` lives."""
    _watched.add(owner)


def _notify() -> None:
    owners = list(_watched)
    _inherited.extend(owners)
    for owner in owners:
        owner._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_notify)


def lock_against_forks() -> threading.Lock:
    """A lock that a fork waits for, so that no child begins in the middle of what it guards."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
