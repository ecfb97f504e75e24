"""ringid's own event loop, on which the blocking classes, the module's functions and `Serial` wait.

A process has at most one. Its thread starts with the first call, and ends once no call is under way and
nothing is open on it. At exit, what is still open is closed.
"""

import asyncio
import selectors
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from ringid._util.clocks import real_monotonic
from ringid.errors import Unavailable
from ringid.lifecycle import cpython, exits, forks, locks, process, threads
from ringid.lifecycle.call import Call

MAX_EXIT_S = 1.2  # a lease that is not given back by then expires

_Result = TypeVar("_Result")
Closer = Callable[[], Coroutine[Any, Any, None]]


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, host: "_Host") -> None:
        # Unlike epoll, poll keeps nothing in the kernel that a forked child would share and could disturb.
        # gevent's poll gives up on a thread that is idle.
        poll = locks.unpatched("select", "poll") if hasattr(selectors, "PollSelector") else None
        super().__init__(cpython.selector_over(poll()) if poll else selectors.SelectSelector())
        self.host = host
        self.users: dict[object, Closer | None] = {}  # calls, and what is open
        self.join = threads.start(self._serve, "ringid")

    def _serve(self) -> None:
        self.run_forever()
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self.run_until_complete(asyncio.wait(tasks))
        self.close()

    def leave(self, user: object) -> None:
        self.users.pop(user, None)
        if not self.users and self.host.loop is self:
            self.host.loop = None
            self.stop()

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


class _Host:
    """One process's loop, if it has one. The lock keeps a call from going to a loop that is ending."""

    def __init__(self) -> None:
        self.lock = locks.new_lock()
        self.loop: _Loop | None = None
        self.is_exiting = False
        exits.at_exit(_close_all)

    def submit(self, coroutine: Coroutine[Any, Any, _Result]) -> tuple[_Loop, Call[_Result]]:
        loop = self.loop = self.loop or _Loop(self)
        loop.users[call := Call(loop, coroutine, let_go)] = None
        return loop, call


def _running() -> _Loop | None:
    with suppress(RuntimeError):
        if isinstance(loop := asyncio.get_running_loop(), _Loop):
            return loop
    return None


def check_not_exiting() -> None:
    """A daemon thread would open again what the exit has just closed, and nothing would give that back."""
    if (loop := _running()) and loop.host.is_exiting:
        raise Unavailable("Python is exiting")


def keep(user: object, close: Closer) -> None:
    """If the running loop is ringid's, keep it running for `user`, which `close` closes at exit."""
    if loop := _running():
        loop.users[user] = close


def let_go(user: object) -> None:
    if loop := _running():
        locks.holding(loop.host.lock, loop.leave, user)


def _submit(coroutine: Coroutine[Any, Any, _Result]) -> tuple[_Loop, Call[_Result]]:
    cause = "Python is exiting"
    if not sys.is_finalizing():  # then no other thread runs again
        try:
            forks.catch_up()
            host = process.current().local(_Host)
            return locks.holding(host.lock, host.submit, coroutine)
        except RuntimeError as error:
            cause = str(error)
    coroutine.close()
    raise Unavailable(f"ringid's thread cannot run: {cause}")


def run(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    """Run it on ringid's loop, and block this thread or greenlet meanwhile."""
    loop, call = _submit(coroutine)
    try:
        if _running():
            raise Unavailable("ringid's own thread cannot wait for an ID: do not take one in a log handler")
        return call.result()
    finally:
        call.cancel()  # a call that was interrupted would go on holding up those behind it
        if loop.host.loop is not loop and not locks.holds_any() and not forks.is_under_way():
            loop.join()


async def arun(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    """`run` for a coroutine on any other loop."""
    call = _submit(coroutine)[1]
    try:
        return await call.aresult()
    finally:
        call.cancel()


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """Keep blocking work, such as an import, off the caller's loop and out of its thread pool."""

    async def delegate() -> _Result:
        return await asyncio.get_running_loop().run_in_executor(None, work)

    return await arun(delegate())


def _close_all() -> None:
    async def close_together(loop: _Loop) -> None:
        closers = filter(None, loop.users.copy().values())
        await asyncio.gather(*(close() for close in closers), return_exceptions=True)

    host = process.current().local(_Host)
    if (loop := host.loop) and not _running():
        try:
            host.is_exiting = True
            with suppress(Unavailable):
                _submit(close_together(loop))[1].result(MAX_EXIT_S)
        finally:
            host.is_exiting = False  # a worker's later handlers may still need an ID
