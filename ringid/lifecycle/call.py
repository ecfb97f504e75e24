"""A coroutine on another thread's loop.

`concurrent.futures.Future` would do, but for its lock: an exception from a signal handler (Ctrl-C, a task's
time limit) can leave that held, and the loop's thread then hangs for good. Here a caller holds nothing.
"""

import asyncio
import math
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

from ringid._util.clocks import real_monotonic
from ringid.errors import Unavailable
from ringid.lifecycle import forks, locks
from ringid.lifecycle.threads import Wakeup

DEADLOCK_CHECK_S = 0.25
MAX_WAIT_IN_FORK_S = 2

_Result = TypeVar("_Result")


class Call(Generic[_Result]):
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        coroutine: Coroutine[Any, Any, _Result],
        on_end: Callable[[object], None],
    ) -> None:
        self.is_done = False
        self._loop, self._on_end = loop, on_end
        self._waiters: set[Callable[[], object]] = set()
        loop.call_soon_threadsafe(self._begin, coroutine)

    def _begin(self, coroutine: Coroutine[Any, Any, _Result]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[_Result]) -> None:
        if not task.cancelled():
            task.exception()  # its caller reads it, or has gone
        self._on_end(self)
        self.is_done = True
        for wake in self._waiters.copy():
            with suppress(RuntimeError):  # that caller's loop has closed
                wake()

    def cancel(self) -> None:
        if not self.is_done:
            with suppress(RuntimeError):  # the loop has closed, so the call has ended
                self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def result(self, most_s: float = math.inf) -> _Result:
        wakeup, began = Wakeup(), real_monotonic()
        self._waiters.add(wakeup.send)
        while not self.is_done:
            if (left_s := began + most_s - real_monotonic()) <= 0:
                raise Unavailable(f"no result within {most_s:g} s")
            wakeup.wait(min(left_s, DEADLOCK_CHECK_S))
            if self.is_done:
                break
            if locks.holds_any():
                raise Unavailable("a signal handler cannot wait for the call it interrupted")
            if forks.is_under_way() and real_monotonic() - began > MAX_WAIT_IN_FORK_S:
                raise Unavailable(
                    "a fork hook cannot wait for an ID while other hooks hold their locks: "
                    "import ringid before you register it"
                )
        return self._outcome()

    async def aresult(self) -> _Result:
        """`result` for a coroutine on any loop. Cancelling it ends only the wait."""
        ended = asyncio.Event()
        self._waiters.add(wake := partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set))
        try:
            if not self.is_done:
                await ended.wait()
        finally:
            self._waiters.discard(wake)
        return self._outcome()

    def _outcome(self) -> _Result:
        if self._task.cancelled():
            raise Unavailable("it was closed during the call")
        return self._task.result()
