"""Finds repeated IDs in spill files of any size, in fixed memory: sort pieces in place, then merge them.

How often an integer is covered depends only on how many runs begin and end before it. So the firsts and
the lasts may be sorted apart from each other, which is several times as fast as sorting pairs.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ringid.admin.load.spill import RUN_BYTES, Numbers

HELD_RUNS = 2**21  # 32 MiB, of which sorting and comparing make a few copies
MAX_EXAMPLES = 5


@dataclass
class Duplicates:
    checked: int = 0
    count: int = 0  # an ID that came three times counts twice
    examples: list[int] = field(default_factory=list)


def find_duplicates(paths: Iterable[Path], held_runs: int = HELD_RUNS) -> Duplicates:
    found, highest = Duplicates(), -1
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("r+b")) for path in paths]
        pieces = [piece for file in files for piece in _sort_pieces(file, held_runs)]
        for runs in _merge(pieces, held_runs):
            firsts, lasts = np.sort(runs[:, 0]), np.sort(runs[:, 1])
            covered_to = np.maximum(np.append(highest, lasts[:-1]), highest)
            highest = max(highest, int(lasts[-1]))
            found.checked += int((lasts - firsts).sum()) + len(runs)
            repeats = np.flatnonzero(firsts <= covered_to)
            found.count += int((np.minimum(lasts[repeats], covered_to[repeats]) - firsts[repeats] + 1).sum())
            examples = np.unique(firsts[repeats])[:MAX_EXAMPLES].tolist()
            found.examples = sorted({*found.examples, *examples})[:MAX_EXAMPLES]
    return found


class _Piece:
    """A sorted stretch of a file, read a block at a time."""

    def __init__(self, file: BinaryIO, offset: int, runs: int) -> None:
        self._file, self._offset, self._unread = file, offset, runs
        self.block: Numbers = np.empty((0, 2), np.int64)

    def fill(self, most: int) -> bool:
        """Whether any run is left."""
        if not len(self.block) and self._unread:
            self.block = _read(self._file, self._offset, min(most, self._unread))
            self._offset += self.block.nbytes
            self._unread -= len(self.block)
        return bool(len(self.block))

    def take_up_to(self, first: int) -> Numbers:
        count = np.searchsorted(self.block[:, 0], first, side="right")
        taken, self.block = self.block[:count], self.block[count:]
        return taken


def _read(file: BinaryIO, offset: int, most: int) -> Numbers:
    file.seek(offset)
    return np.frombuffer(file.read(most * RUN_BYTES), np.int64).reshape(-1, 2)


def _sort_pieces(file: BinaryIO, held_runs: int) -> Iterator[_Piece]:
    offset = 0
    while len(runs := _read(file, offset, held_runs)):
        file.seek(offset)
        file.write(np.sort(runs, axis=0).data)
        yield _Piece(file, offset, len(runs))
        offset += runs.nbytes


def _merge(pieces: list[_Piece], held_runs: int) -> Iterator[Numbers]:
    """Lots of runs, none of which begins before a run of an earlier lot does."""
    block_runs = max(1, held_runs // max(1, len(pieces)))
    while pieces := [piece for piece in pieces if piece.fill(block_runs)]:
        bound = min(piece.block[-1, 0] for piece in pieces)
        yield np.concatenate([piece.take_up_to(bound) for piece in pieces if piece.block[0, 0] <= bound])
