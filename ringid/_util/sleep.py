"""A sleep that others on the same loop can cut short."""

import asyncio
import math


class Sleeper:
    """For one task. Waking it while it is awake does nothing."""

    def __init__(self) -> None:
        self._woken: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def sleep(self, seconds: float) -> None:
        woken = self._woken = asyncio.get_running_loop().create_future()
        self.wake_in(seconds)
        try:
            await woken
        finally:
            if self._woken is woken:  # else this is what remains of a task on an earlier loop
                self._woken = None
                self.wake_in(math.inf)

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    def wake_in(self, seconds: float) -> None:
        """Replace the time at which the sleep ends."""
        if self._timer:
            self._timer.cancel()
        if seconds <= 0:
            self.wake()
        elif self._woken and seconds < math.inf:
            self._timer = self._woken.get_loop().call_later(seconds, self.wake)
