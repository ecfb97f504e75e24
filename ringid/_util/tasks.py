"""Background tasks that end with their owner, and the bounds on waiting for them."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

MAX_WAITERS = 65_536
MAX_CLOSE_SECONDS = 1


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(coroutine)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # whoever cared has read it, or has timed out

    def abandon(self) -> None:
        """Their loop has stopped. If it ever runs again, they end."""
        for task in self._running:
            with suppress(RuntimeError):  # it is closed
                task.cancel()

    async def close(self) -> None:
        """A task may clean up after one cancellation. A second cuts that short on a frozen server."""
        for cancellations in (1, 2):
            if running := list(self._running):
                for task in running:
                    if task.cancelling() < cancellations:
                        task.cancel()
                await asyncio.wait(running, timeout=MAX_CLOSE_SECONDS)
