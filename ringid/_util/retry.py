"""The one pause between two tries of anything."""

from random import Random, SystemRandom


class Backoff:
    """Doubles from `first_s` up to `most_s`, less up to a quarter, so that a fleet does not keep step."""

    def __init__(self, first_s: float, most_s: float, rng: Random | None = None) -> None:
        self._first_s = self._next_s = first_s
        self._most_s = most_s
        self._rng = rng or SystemRandom()  # copies of one process share any other's state

    def pause_s(self) -> float:
        full_s = min(self._next_s, self._most_s)
        self._next_s = 2 * full_s
        return full_s * self._rng.uniform(0.75, 1)

    def reset(self) -> None:
        self._next_s = self._first_s
