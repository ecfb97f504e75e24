"""Changes what a framework does by default, where it offers no hook for that."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def extend(owner: Any) -> Callable[[Callable[..., Any]], None]:
    """The decorated function replaces the owner's of that name, and gets that one as its first argument."""

    def install(function: Callable[..., Any]) -> None:
        found = vars(owner)[function.__name__]
        usual = found.__func__ if isinstance(found, classmethod) else found
        new = wraps(usual)(lambda *args, **options: function(usual, *args, **options))
        setattr(owner, function.__name__, new if usual is found else classmethod(new))

    return install
