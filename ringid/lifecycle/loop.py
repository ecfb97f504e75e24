"""An event loop on a thread of its own."""

import asyncio
import os
import selectors
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar, cast

from ringid._util.clocks import real_monotonic
from ringid.errors import Unavailable
from ringid.lifecycle import forks, locks, threads
from ringid.lifecycle.call import Call

_Result = TypeVar("_Result")


def _new_selector() -> selectors.BaseSelector:
    """Unlike epoll, poll keeps nothing in the kernel that a forked child would share and could disturb."""
    if not hasattr(selectors, "PollSelector"):
        return selectors.SelectSelector()
    selector: Any = selectors.PollSelector()
    selector._selector = locks.unpatched("select", "poll")()  # gevent's gives up on a thread that is idle
    return cast(selectors.BaseSelector, selector)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        super().__init__(_new_selector())

    def time(self) -> float:
        return real_monotonic()  # renewals go on under freezegun

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """A thread for each of these rare calls. A pool is locked during a fork, and green under gevent."""
        done = self.create_future()

        def tell(setter: Callable[[Any], object], outcome: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                self.call_soon_threadsafe(lambda: done.cancelled() or setter(outcome))

        def work() -> None:
            try:
                tell(done.set_result, func(*args))
            except BaseException as error:
                tell(done.set_exception, error)

        try:
            threads.start(work, "ringid-call")
        except RuntimeError:  # no thread starts during an exit, and the lease is still to be released
            work()
        return done


class LoopThread:
    def __init__(self) -> None:
        self._loop = _Loop()
        self._stopping = self._loop.create_future()
        self._lock = locks.real_lock()
        self._is_stopped = False
        self._join = threads.start(self._run, "ringid")

    def _run(self) -> None:
        self._loop.run_until_complete(self._stopping)
        while calls := asyncio.all_tasks(self._loop):  # they end soon, since their object is closed
            self._loop.run_until_complete(asyncio.wait(calls))
        self._loop.run_until_complete(asyncio.sleep(0))  # the last of them wake their callers
        self._loop.close()

    def submit(self, call: Coroutine[Any, Any, _Result]) -> Call[_Result]:
        with self._lock:
            if self._is_stopped:
                call.close()
                raise Unavailable("it was closed during the call")
            return Call(self._loop, call)

    def wait(self, pending: Call[_Result]) -> _Result:
        if asyncio._get_running_loop() is self._loop and not pending.is_done:
            raise Unavailable("ringid's own thread cannot wait for an ID: do not take one in a log handler")
        return pending.result()

    def run(self, call: Coroutine[Any, Any, _Result]) -> _Result:
        pending = self.submit(call)
        try:
            return self.wait(pending)
        finally:
            pending.cancel()  # a call that was interrupted would go on holding up those behind it

    async def arun(self, call: Coroutine[Any, Any, _Result]) -> _Result:
        pending = self.submit(call)
        try:
            return await pending.aresult()
        finally:
            pending.cancel()

    def stop(self) -> None:
        with self._lock:
            if not self._is_stopped:
                self._is_stopped = True
                self._loop.call_soon_threadsafe(self._stopping.set_result, None)
        if not locks.holds_any() and not forks.is_under_way():
            self._join()


_helpers: dict[int, LoopThread] = {}  # by process


async def aside(work: Callable[[], _Result]) -> _Result:
    """Keep short blocking work, such as an import, off the caller's loop and out of its thread pool."""

    async def do() -> _Result:
        return work()

    if not (helper := _helpers.get(os.getpid())):
        helper = _helpers.setdefault(os.getpid(), new := LoopThread())
        if helper is not new:
            new.stop()
    return await helper.arun(do())
