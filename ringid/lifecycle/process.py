"""The one answer to "is this still the process that opened it?".

Two things make a copy of a process. A fork leaves the copy without the other threads, and a restored
snapshot keeps them. Either way, every ID that was held may also be held by another copy.

Each process has a page of memory that the kernel wipes in a forked child, whether or not any hook runs and
whatever process ID the child gets. The page holds a number, which a restore replaces. The rings compare
that number at every take, so they give nothing in a copy until their owners have dropped what they held.
"""

import mmap
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar, cast

from ringid._util.clocks import quick_wall, real_monotonic, real_wall

JUMP_S = 1.0  # a restore shows as the wall clock gaining more than this on the monotonic one
DRIFT_S = 0.25  # a smaller change is not looked into
_MADV_WIPEONFORK = 18  # Linux's; Python has no name for it

_Value = TypeVar("_Value")
_numbers = count(1)  # none is written twice, so no race can bring an old one back


class _Page:
    def __init__(self) -> None:
        memory: mmap.mmap | bytearray = bytearray(8)
        self.shows_forks = not hasattr(os, "fork")
        if sys.platform == "linux":
            memory = mapped = mmap.mmap(-1, 8, flags=mmap.MAP_PRIVATE)
            with suppress(OSError):  # before Linux 4.14
                mapped.madvise(_MADV_WIPEONFORK)
                self.shows_forks = True
        self.mark = memoryview(memory).cast("Q")
        self.mark[0] = next(_numbers)
        self.offset_s = real_wall() - real_monotonic()
        self.values: dict[object, Any] = {}
        self._pid = os.getpid()

    def wipe_if_forked(self) -> None:
        """For a kernel that does not wipe. Another process ID proves a fork; the same one proves nothing."""
        if self._pid != os.getpid():
            self.mark[0] = 0

    def renumber(self) -> None:
        if self.mark[0]:
            self.mark[0] = next(_numbers)

    def check_clocks(self) -> None:
        before, wall, after = real_monotonic(), real_wall(), real_monotonic()
        if wall - after - self.offset_s > JUMP_S:
            self.renumber()
        elif after - before > DRIFT_S:
            return  # a pause between the readings would look like a step back
        self.offset_s = wall - after


class Process:
    """This process as it was when `current` was called."""

    __slots__ = ("_page", "mark", "number", "shows_forks")

    def __init__(self, page: _Page) -> None:
        self._page, self.mark, self.shows_forks = page, page.mark, page.shows_forks
        self.number = page.mark[0]  # `mark` holds it for as long as this is the same process

    @property
    def is_forked(self) -> bool:
        """Whether the caller is in a forked child, where the threads and connections are the parent's."""
        if not self.shows_forks:
            self._page.wipe_if_forked()
        return not self.mark[0]

    @property
    def is_same(self) -> bool:
        """False after a fork, and after a restore."""
        return self.look() == self.number

    def look(self) -> int:
        """What `mark` holds, once the signs of a fork and of a restore have been looked for."""
        page = self._page
        if not -DRIFT_S < quick_wall() - real_monotonic() - page.offset_s < DRIFT_S:
            page.check_clocks()
        if not self.shows_forks:
            page.wipe_if_forked()
        return self.mark[0]

    def local(self, make: Callable[[], _Value]) -> _Value:
        """This process's one `make()`. A forked child gets its own, and never finalizes its parent's."""
        values = self._page.values
        return cast(_Value, values[make] if make in values else values.setdefault(make, make()))


_pages = {0: _Page()}  # by the number of forks since the import
IMPORTER = Process(_pages[0])


def current() -> Process:
    page = _pages[depth := len(_pages) - 1]
    page.wipe_if_forked()
    if not page.mark[0]:
        _pages.setdefault(depth + 1, _Page())  # threads that come together get the same
        return current()
    page.check_clocks()
    return Process(page)


def after_restore() -> None:
    """Say that this process was restored from a snapshot, so that it hands out no ID that it held before.

    It does no I/O, and is safe from any thread.
    """
    _pages[len(_pages) - 1].renumber()


with suppress(ImportError):  # AWS Lambda's runtime has it
    from snapshot_restore_py import register_after_restore

    register_after_restore(after_restore)
