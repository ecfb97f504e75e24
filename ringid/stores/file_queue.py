"""Lets the processes that share a file take turns, asleep in the kernel until theirs comes.

SQLite waits for a lock by asking again and again, and a crowd that does so starves the process that holds
it. The queue only spares that: SQLite's own locks keep the file sound, with it or without.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TypeVar

from ringid.lifecycle import threads
from ringid.sql.session import Busy

_Result = TypeVar("_Result")


class _Taken(Exception):
    pass


class FileQueue:
    def __init__(self, path: str, name: str) -> None:
        self.path, self._name = path, name
        self._is_queued = False

    async def run(self, operation: Callable[[BinaryIO | None], _Result], *, writes: bool) -> _Result:
        """Run `operation` on a thread, in its turn. Those that only read share one, and make no file.

        It is given the queue's file, if that can be opened. To open and close it again would end the turn.
        """

        def at_once() -> _Result:
            with self._turn(writes, waits=False) as file:
                return operation(file)

        def queued() -> None:
            with self._turn(writes, waits=True) as file:
                self._is_queued = False
                if result.set_running_or_notify_cancel():
                    try:
                        result.set_result(operation(file))
                    except Exception as error:
                        result.set_exception(error)

        with suppress(_Taken):
            return await asyncio.to_thread(at_once)
        if self._is_queued:  # for a call that has given up
            raise Busy(f"{self._name}: database is locked")
        result: Future[_Result] = Future()
        self._is_queued = True
        try:
            threads.start(queued, "ringid-turn")  # a daemon, or an exit would wait
        except RuntimeError:
            self._is_queued = False
            raise Busy(f"{self._name}: database is locked") from None
        return await asyncio.wrap_future(result)

    @contextmanager
    def _turn(self, writes: bool, waits: bool) -> Iterator[BinaryIO | None]:
        """A POSIX lock, which no forked child inherits."""
        file: BinaryIO | None = None
        with ExitStack() as held:
            with suppress(OSError):  # then go without a turn
                number = os.open(self.path, os.O_RDWR | os.O_CREAT if writes else os.O_RDONLY, 0o666)
                file = held.enter_context(os.fdopen(number, "r+b" if writes else "rb"))
                if sys.platform != "win32":
                    import fcntl

                    kind = fcntl.LOCK_EX if writes else fcntl.LOCK_SH
                    try:
                        fcntl.lockf(file, kind | (0 if waits else fcntl.LOCK_NB))
                    except BlockingIOError:
                        raise _Taken from None
            yield file
