"""A sleep that others on the same loop can cut short."""

import asyncio


class Alarm:
    """For one sleeper. Ringing while nobody sleeps does nothing."""

    def __init__(self) -> None:
        self._sleeper: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def sleep(self, seconds: float) -> None:
        self._sleeper = asyncio.get_running_loop().create_future()
        self.ring_in(seconds)
        try:
            await self._sleeper
        finally:
            self._sleeper = None
            if self._timer:
                self._timer.cancel()

    def ring(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    def ring_in(self, seconds: float) -> None:
        """Replace the time at which the sleep ends."""
        if self._timer:
            self._timer.cancel()
        if seconds <= 0:
            self.ring()
        elif self._sleeper:
            self._timer = self._sleeper.get_loop().call_later(seconds, self.ring)
