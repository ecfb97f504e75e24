"""A wall clock that can be stepped and made to drift."""

from tests.harness.virtual import START_UNIX_S


class WallClock:
    def __init__(self, timeline):
        self.steps = 0
        self._timeline = timeline
        self._error_s = self._drift = self._since = self._highest_s = 0.0

    @property
    def error_s(self):
        return self._error_s + self._drift * (self._timeline.now - self._since)

    def read(self):
        return START_UNIX_S + self._timeline.now + self.error_s

    @property
    def highest_s(self):
        """The most that it has ever shown."""
        return max(self._highest_s, self.read())

    def step(self, seconds):
        self._highest_s = self.highest_s
        self._error_s += seconds
        self.steps += 1

    def drift(self, seconds_per_second):
        self._error_s, self._since, self._drift = self.error_s, self._timeline.now, seconds_per_second

    def correct(self):
        self.drift(0.0)
        self.step(-self._error_s)
