"""Notes, beside a SQLite file, how far its leases reach, so that its loss or an old copy of it shows.

The notes are one line of JSON: for each namespace and field, the checkpoint or fence that was last written.
They need not reach the disk, since no process outlives a power cut and the database loses nothing in one.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO

from ringid.core.records import HEADER_FIELD, Write

KEPT_MS = 60_000  # after its time, for a clock that goes back


class Witness:
    """Use it while the database is locked, so that the two are of one instant."""

    def __init__(self, file: BinaryIO | None, namespace: str) -> None:
        self._file, self._namespace = file, namespace
        self._notes: dict[str, dict[str, int]] = {}
        with suppress(ValueError):  # empty, or torn by a power cut
            self._notes = json.loads(file.readline() if file else "")
        self._own = self._notes.get(namespace, {})

    def forgotten_ms(self, found: Mapping[str, str], fields: Sequence[str] | None) -> int:
        """The latest time noted for `fields`, or for any, that `found` does not cover."""
        fence_ms = _reach_ms(found.get(HEADER_FIELD, ""))
        noted = {field: self._own.get(field, 0) for field in fields or self._own}
        lost = (ms for field, ms in noted.items() if ms > max(fence_ms, _reach_ms(found.get(field, ""))))
        return max(lost, default=0)

    def note(self, write: Write, now_ms: int) -> None:
        """A fence stands for every note below it."""
        reach_ms = _reach_ms(write.value)
        floor_ms = max(now_ms - KEPT_MS, reach_ms if write.field == HEADER_FIELD else 0)
        kept = {field: ms for field, ms in self._own.items() if ms > floor_ms}
        self._notes[self._namespace] = kept | {write.field: reach_ms}
        if self._file:
            self._file.seek(0)
            self._file.write(json.dumps(self._notes).encode() + b"\n")
            self._file.truncate()


def _reach_ms(value: str) -> int:
    match = re.search(r'"(?:checkpoint|fence)_ms":([0-9]+)', value)
    return int(match[1]) if match else 0
