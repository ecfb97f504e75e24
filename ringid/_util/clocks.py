"""The real clocks, which no test library's patches reach."""

import importlib.util
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

ReadClock = Callable[[], float]  # seconds


def _unpatched_time() -> Any:
    """A private copy of the `time` module. freezegun patches the shared one, perhaps before our import."""
    spec: Any = time.__spec__
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_time = _unpatched_time()
# Time that the machine was suspended must count, or a ring would wake with old IDs that look fresh.
# `time.monotonic` leaves it out on Linux and macOS. ring_c.c chooses the same clock.
_COUNTS_SUSPEND = getattr(_time, "CLOCK_BOOTTIME", getattr(_time, "CLOCK_MONOTONIC", None))
real_monotonic: ReadClock = (
    _time.monotonic if _COUNTS_SUSPEND is None else partial(_time.clock_gettime, _COUNTS_SUSPEND)
)
quick_wall: ReadClock = _time.time  # `real_wall`, unless time-machine is travelling


def real_wall() -> float:
    """time-machine patches the C function behind every copy of `time.time`, but offers a way round."""
    while hatch := getattr(sys.modules.get("time_machine"), "escape_hatch", None):
        if hatch.is_travelling():
            with suppress(ValueError):  # another thread has just ended the journey
                return float(hatch.time.time())
        else:
            now: float = _time.time()
            if not hatch.is_travelling():
                return now
    return float(_time.time())
