"""The settings of the whole process: from `configure`, else from an integration, else the environment."""

from collections.abc import Callable
from typing import Any

Arguments = dict[str, Any]

given: Arguments = {}  # what `configure` was last given
# An integration sets this. It is passed what `configure` has set, each time that settings are read.
supplier: Callable[[Arguments], Arguments] | None = None
# Django's app sets this. It may give a connection for each `Serial` that has no database of its own.
serial_connection: Callable[[], Any] | None = None


def arguments() -> Arguments:
    """Keyword arguments for `Settings.load`, which takes the rest from the environment."""
    chosen = {name: value for name, value in given.items() if value is not None}
    return supplier(chosen) | chosen if supplier else chosen
