"""Every private name of CPython that ringid uses. `tests/lifecycle/test_cpython.py` has a test for each."""

import _queue
import _thread
import logging
import selectors
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

if sys.implementation.name != "cpython":  # PyPy's range iterator, for one, would repeat IDs
    raise ImportError(f"ringid needs CPython: on {sys.implementation.name} it could repeat IDs")

# gevent replaces those of `threading` and `queue`. These work between real threads, whatever it has patched.
RealLock: Any = _thread.RLock
RealQueue: Any = _queue.SimpleQueue
Empty = _queue.Empty

is_owned: Callable[[Any], bool] = RealLock._is_owned  # by the calling thread


def reset_lock(lock: Any) -> None:
    """Free a lock whose holder did not come along into a forked child."""
    lock._at_fork_reinit()


def free_logging() -> None:
    """Run logging's fork hook now, if this thread is inside a fork and that hook is still to come."""
    private: Any = logging
    if private._lock._is_owned():
        private._after_at_fork_child_reinit_locks()


def frames_by_thread() -> dict[int, FrameType]:
    return sys._current_frames()


def selector_over(poll: object) -> selectors.BaseSelector:
    """A selector that uses this `select.poll` object."""
    selector = selectors.PollSelector()
    vars(selector)["_selector"] = poll
    return selector
