"""Every ID goes to a file, as runs of consecutive integers: two 64-bit numbers, the first and the last.

Nothing is checked here, so that no write takes long enough to show in the latencies.
"""

from array import array
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

HELD_NUMBERS = 2048
RUN_BYTES = 16


class Spill:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._singles = array("q")
        self._runs = array("q")

    def add(self, id: int) -> None:
        self._singles.append(id)
        if len(self._singles) >= HELD_NUMBERS:
            self._flush()

    def add_run(self, run: range) -> None:
        if run.step != 1 and len(run) > 1:
            self.add_many(run[0] + run.step * np.arange(len(run), dtype=np.int64))
            return
        self._runs.extend((run[0], run[-1]))
        if len(self._runs) >= HELD_NUMBERS:
            self._flush()

    def add_many(self, ids: Numbers) -> None:
        self._singles.frombytes(ids.tobytes())
        if len(self._singles) >= HELD_NUMBERS:
            self._flush()

    def _flush(self) -> None:
        if self._singles:
            ids = np.sort(np.frombuffer(self._singles, np.int64))
            is_gap = np.diff(ids) != 1  # a repeated ID starts a run of its own, so it is kept
            firsts, lasts = ids[np.append(True, is_gap)], ids[np.append(is_gap, True)]
            self._file.write(np.column_stack((firsts, lasts)).tobytes())
        self._file.write(self._runs)
        self._singles, self._runs = array("q"), array("q")

    def close(self) -> None:
        with self._file:
            self._flush()
