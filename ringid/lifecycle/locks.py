"""The locks that callers share with ringid's own thread, and whether a signal handler sits on top of one."""

import sys
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from ringid.lifecycle.cpython import RealLock
from ringid.lifecycle.cpython import is_owned as is_owned

_Result = TypeVar("_Result")
_Method = TypeVar("_Method", bound=Callable[..., Any])

_locks: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()


def unpatched(module: str, name: str) -> Any:
    """What the standard library has under that name, whatever gevent has put there."""
    original = getattr(sys.modules.get("gevent.monkey"), "get_original", None)
    return original(module, name) if original else getattr(sys.modules[module], name)


def new_lock() -> Any:
    """A re-entrant lock between real threads. It does not keep a thread's greenlets apart."""
    _locks[lock := RealLock()] = None
    return lock


def holds_any() -> bool:
    """If so, this thread was interrupted inside ringid, and ringid's thread may be waiting for it."""
    return any((lock := ref()) and is_owned(lock) for ref in _locks.keyrefs())


def holding(lock: Any, work: Callable[..., _Result], *arguments: Any) -> _Result:
    """`work(*arguments)` under `lock`. On Python 3.14, a signal's exception can skip a `with`'s exit."""
    if is_owned(lock):
        return work(*arguments)
    try:
        with lock:
            return work(*arguments)
    except BaseException:
        if is_owned(lock):
            lock.release()
        raise


def locked(method: _Method) -> _Method:
    """Run a method while `holding` the lock that its object's `_locked()` returns."""

    @wraps(method)
    def run(self: Any, *arguments: Any) -> Any:
        return holding(self._locked(), method, self, *arguments)

    return cast(_Method, run)
