"""When a node, a client or `Segments` is open, and what becomes of it in another process or on another loop.

All that an open object owns (tasks, connections, held IDs) is one *session*, which is made anew at each
opening. No session refers to its object, so an object that nobody else refers to is freed, and closes.

    NEW --first call, or start--> OPENING --ready--> OPEN --close--> CLOSING --> CLOSED --start--> OPENING

An opening that `start` began, or that no retry could mend, is undone if it fails, and the object is NEW
again. Any other goes on trying. The session belongs to one process and one event loop:

- In a forked child it is the parent's, and is left alone. The object is NEW, unless it was closed.
- A restored snapshot keeps it, since its tasks still run. Its rings see to it that it drops what it held.
- Once its loop has stopped, it moves to the next loop that uses it, and keeps its lease or counters.
- While its loop runs, an awaited call from another loop raises, `close` included.

The state is worked out from facts and never stored, so no thread and no fork hook has to update it in time.
"""

import asyncio
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

from ringid.errors import InvalidRequest, RingIdError, Unavailable
from ringid.lifecycle import loop as own_loop
from ringid.lifecycle import process
from ringid.lifecycle.locks import locked, new_lock


class State(Enum):
    NEW = auto()
    OPENING = auto()
    OPEN = auto()
    CLOSING = auto()
    CLOSED = auto()


class Session(Protocol):
    def run_here(self) -> None:
        """Begin on the running loop, or go on there because the last one has stopped."""

    def stop(self, reason: Unavailable) -> None:
        """Hand out nothing more. From any thread, and perhaps twice."""

    async def close(self) -> None:
        """After `stop`: end the tasks, and give back what can be given back."""


_Session = TypeVar("_Session", bound=Session)

_runs: set["_Run[Any]"] = set()  # so that a forked child never finalizes its parent's connections


class _Run(Generic[_Session]):
    """A session, and where it runs."""

    def __init__(self, session: _Session) -> None:
        self.session, self.process, self.loop = session, process.current(), asyncio.get_running_loop()
        self.is_ready = False
        self.closing: asyncio.Task[None] | None = None


class Lifecycle(Generic[_Session]):
    def __init__(
        self, name: str, make: Callable[[], _Session], wrong_loop: type[RingIdError] = InvalidRequest
    ) -> None:
        self.name, self._make, self._wrong_loop = name, make, wrong_loop
        self._run: _Run[_Session] | None = None
        self._is_closed = False
        self.session = make()  # the latest. This first one checks the settings, and never runs
        self.session.stop(Unavailable(f"the {name} is not open: use `async with`, or await start()"))

    def _own(self) -> _Run[_Session] | None:
        return run if (run := self._run) and not run.process.is_forked else None

    @property
    def state(self) -> State:
        if not (run := self._own()):
            return State.CLOSED if self._is_closed else State.NEW
        if run.closing or self._is_closed:
            return State.CLOSING
        return State.OPEN if run.is_ready else State.OPENING

    @property
    def is_inherited(self) -> bool:
        """Whether the latest session was open in a parent process."""
        return self._run is not self._own()

    @property
    def runs_elsewhere(self) -> bool:
        run = self._own()
        return bool(run and run.loop is not asyncio.get_running_loop() and run.loop.is_running())

    def check_not_closed(self) -> None:
        if self._is_closed:
            raise self._closed()

    def _closed(self) -> Unavailable:
        return Unavailable(f"the {self.name} is closed")

    def _locked(self) -> Any:
        """Of two loops that come at the same moment, one gets the object."""
        return process.current().local(new_lock)

    def _follow(self) -> _Run[_Session] | None:
        """The run of this process, brought to the running loop."""
        if (run := self._own()) and run.loop is not asyncio.get_running_loop():
            self._move(run)
        return run

    @locked
    def _move(self, run: _Run[_Session]) -> None:
        if run.loop.is_running():
            raise self._wrong_loop(
                f"this {self.name} runs on another event loop: use one for each loop, or a blocking one"
            )
        was_closing, run.loop, run.closing = run.closing, asyncio.get_running_loop(), None
        self._run_here(run)
        if was_closing:
            with suppress(RuntimeError):  # its loop is closed
                was_closing.cancel()
            self._begin_closing(run)

    @locked
    def _begin(self) -> _Run[_Session]:
        self.check_not_closed()
        if not (run := self._follow()):
            own_loop.check_not_exiting()
            run = self._run = _Run(session := self._make())
            self.session = session
            _runs.add(run)
            self._run_here(run)
        return run

    def _run_here(self, run: _Run[_Session]) -> None:
        own_loop.keep(run, self._end)
        run.session.run_here()
        if self._is_closed:  # perhaps by another thread just now, which saw nothing to close
            self._begin_closing(run)

    def use(self) -> _Session:
        """The session for an awaited call, where opening needs no waiting."""
        if self._is_closed or not (run := self._follow()):
            run = self._begin()
        run.is_ready = True
        return run.session

    async def open(self, ready: Callable[[_Session], Awaitable[None]], *, is_start: bool = False) -> _Session:
        """`use`, where each caller awaits `ready` until one of them has come through."""
        self.check_not_closed()
        while (run := self._follow()) and run.closing:
            await asyncio.wait([run.closing])
        undoes, run = is_start and not run, run or self._begin()
        if is_start or not run.is_ready:
            try:
                await ready(run.session)
            except BaseException as error:
                is_final = isinstance(error, Exception) and not isinstance(error, Unavailable)
                if (undoes or is_final) and run is self._own() and not isinstance(error, GeneratorExit):
                    await self._end()
                raise
            run.is_ready = True
        return run.session

    async def start(self, ready: Callable[[_Session], Awaitable[None]] | None = None) -> None:
        """Open it, also after `close`."""
        if self._is_closed and (run := self._follow()):
            self._begin_closing(run)
        self._is_closed = False
        await self.open(ready or (lambda _: asyncio.sleep(0)), is_start=True)

    def stop(self) -> bool:
        """The part of `close` that any thread may do: from now on, calls raise. True if more is to do."""
        self._is_closed = True
        if run := self._own():
            run.session.stop(self._closed())
        return bool(run)

    def close_soon(self) -> None:
        """`close` for a caller who cannot wait. It may interrupt any code, and so takes no lock."""
        self._is_closed = True
        if run := self._own():
            with suppress(RuntimeError):  # its loop is closed
                run.loop.call_soon_threadsafe(self._begin_closing, run)

    async def close(self) -> None:
        self._follow()
        self.stop()
        await self._end()

    async def _end(self) -> None:
        if run := self._follow():
            await asyncio.shield(self._begin_closing(run))

    def _begin_closing(self, run: _Run[_Session]) -> asyncio.Task[None]:
        if not run.closing:
            run.session.stop(self._closed())
            run.closing = run.loop.create_task(run.session.close())
            run.closing.add_done_callback(partial(self._forget, run))
        return run.closing

    def _forget(self, run: _Run[_Session], closing: asyncio.Task[None]) -> None:
        if run.closing is closing:  # else it has moved to another loop
            self._run = None
            _runs.discard(run)
            own_loop.let_go(run)

    def abandon(self) -> None:
        """For the object's finalizer."""
        was_closed, run = self._is_closed, self._own()
        self.close_soon()
        if run and not run.loop.is_running():  # a lease then expires by itself
            _runs.discard(run)
        if run and not was_closed:
            warnings.warn(f"a {self.name} was dropped without close()", ResourceWarning, stacklevel=3)


class Managed(Generic[_Session]):
    """The base of the async classes."""

    lifecycle: Lifecycle[_Session]

    @property
    def session(self) -> _Session:
        return self.lifecycle.session

    async def start(self) -> None:
        """Open it, also after `close`. It does no I/O."""
        await self.lifecycle.start()

    async def close(self) -> None:
        """Give back or drop all that it holds. Calls that are waiting raise `Unavailable`."""
        await self.lifecycle.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __del__(self) -> None:
        if hasattr(self, "lifecycle"):  # else its settings were refused
            self.lifecycle.abandon()
