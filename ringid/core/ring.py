"""The ring of pre-filled IDs, from which any number of threads take without a lock.

There are two, with one interface and one test suite: `ring_c.c` where it was compiled, and `ring_py.py`,
which also documents each method. A slot holds a run of IDs and a deadline. The filler, the counters and
the client's prefetch all lend their IDs through a ring, so an ID is taken in one way only.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import TYPE_CHECKING, Any

from ringid._util.clocks import ReadClock, real_monotonic

_OFF = ("", "0", "false", "no", "off")

KIND = "python"
if not TYPE_CHECKING and os.environ.get("RINGID_NO_EXTENSIONS", "").strip().lower() in _OFF:
    with suppress(ImportError):
        from ringid.core.ring_c import Ring, Taker, as_function, as_method

        KIND = "c"
if KIND == "python":
    from ringid.core.ring_py import Ring, Taker, as_method

__all__ = ["KIND", "Ring", "Taker", "TakesFromRing", "new_ring", "speed_up"]


def new_ring(size: int, most: int, monotonic: ReadClock = real_monotonic, **options: Any) -> Ring:
    """A ring of `size` slots, each of up to `most` IDs, with deadlines on the clock `monotonic`."""
    return Ring(size, most, None if monotonic is real_monotonic else monotonic, **options)


def speed_up(function: Callable[..., int]) -> tuple[Any, Any]:
    """A taker, and a stand-in for `function` that calls it only when the taker's ring cannot serve.

    There is one such function in a process.
    """
    taker = Taker(function)
    if not TYPE_CHECKING and KIND == "c":
        return taker, as_function(taker, function.__module__, function.__name__, _built_in_doc(function))
    return taker, update_wrapper(taker.take, function)


class TakesFromRing:
    """A base for `class A(TakesFromRing, through="next_id")`: as `speed_up`, but for that method.

    An instance calls `self._taker.attach(ring)`.
    """

    __slots__ = ("_taker",)
    _through: Callable[..., int]

    def __init_subclass__(cls, through: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if through:
            cls._through = method = getattr(cls, through)
            if not TYPE_CHECKING and KIND == "c":
                setattr(cls, through, as_method(cls, TakesFromRing._taker, through, _built_in_doc(method)))
            else:
                setattr(cls, through, update_wrapper(as_method(method), method))

    def __init__(self) -> None:
        self._taker = Taker(type(self)._through)


def _built_in_doc(function: Any) -> str:
    """A built-in's docstring begins with its signature. All parameters of these calls default to None."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    parameters = ", ".join("$self, /" if name == "self" else f"{name}=None" for name in names)
    return f"{function.__name__}({parameters})\n--\n\n{function.__doc__ or ''}"
