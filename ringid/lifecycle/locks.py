"""The locks that callers share with ringid's own thread, and whether a signal handler sits on top of one."""

import _thread
import sys
import weakref
from typing import Any

_locks: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()


def unpatched(module: str, name: str) -> Any:
    """What the standard library has under that name, whatever gevent has put there."""
    original = getattr(sys.modules.get("gevent.monkey"), "get_original", None)
    return original(module, name) if original else getattr(sys.modules[module], name)


def real_lock() -> Any:
    """A re-entrant lock between real threads. It does not keep a thread's greenlets apart."""
    return _thread.RLock()


def new_lock() -> Any:
    _locks[lock := real_lock()] = None
    return lock


def holds_any() -> bool:
    """If so, this thread was interrupted inside ringid, and ringid's thread may be waiting for it."""
    return any((lock := ref()) and lock._is_owned() for ref in _locks.keyrefs())
