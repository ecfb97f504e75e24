"""A clock that moves only when told."""

START_MS = 1_800_000_000_000  # 2027-01-15T08:00:00Z


class ManualClock:
    """`true` is what a store that keeps good time would show. Steps move `wall` alone."""

    def __init__(self, start_ms=START_MS):
        self._start_s, self._elapsed_s, self._step_s = start_ms / 1000, 0.0002, 0.0

    def monotonic(self):
        return 1000 + self._elapsed_s

    def true(self):
        return self._start_s + self._elapsed_s

    def wall(self):
        return self.true() + self._step_s

    def advance(self, seconds):
        self._elapsed_s += seconds

    def step(self, seconds):
        self._step_s += seconds

    @property
    def arguments(self):
        """For `Node`."""
        return {"wall_clock": self.wall, "monotonic_clock": self.monotonic}
