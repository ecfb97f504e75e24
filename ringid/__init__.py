"""Unique, time-ordered 64-bit IDs. Importing starts nothing, and loads each part on first use."""

import concurrent.futures.thread  # noqa: F401 - redis needs it, and it cannot load once the main thread ends
from importlib import import_module
from typing import TYPE_CHECKING

from ringid.errors import (
    ClockError,
    ConfigError,
    InvalidId,
    InvalidRequest,
    RingIdError,
    Unauthorized,
    Unavailable,
    UnknownTag,
)
from ringid.lifecycle import forks as _forks
from ringid.lifecycle.process import after_restore

_HOMES = {
    "Client": "client",
    "Decoded": "layout",
    "Layout": "layout",
    "Node": "node",
    "PublicId": "public_id",
    "Segments": "counters",
    "Serial": "counters.serial",
    "Settings": "settings",
    "SyncClient": "sync.client",
    "SyncNode": "sync.blocking",
    "SyncSegments": "sync.blocking",
    "anext_id": "source",
    "anext_ids": "source",
    "close": "source",
    "configure": "source",
    "decode": "source",
    "next_array": "source",
    "next_id": "source",
    "next_ids": "source",
    "next_runs": "source",
    "status": "source",
    "uuid7": "uuids",
}

__all__ = [
    "Client",
    "ClockError",
    "ConfigError",
    "Decoded",
    "InvalidId",
    "InvalidRequest",
    "Layout",
    "Node",
    "PublicId",
    "RingIdError",
    "Segments",
    "Serial",
    "Settings",
    "SyncClient",
    "SyncNode",
    "SyncSegments",
    "Unauthorized",
    "Unavailable",
    "UnknownTag",
    "after_restore",
    "anext_id",
    "anext_ids",
    "close",
    "configure",
    "decode",
    "next_array",
    "next_id",
    "next_ids",
    "next_runs",
    "status",
    "uuid7",
]

if TYPE_CHECKING:
    from ringid.client import Client
    from ringid.counters import Segments
    from ringid.counters.serial import Serial
    from ringid.layout import Decoded, Layout
    from ringid.node import Node
    from ringid.public_id import PublicId
    from ringid.settings import Settings
    from ringid.source import (
        anext_id,
        anext_ids,
        close,
        configure,
        decode,
        next_array,
        next_id,
        next_ids,
        next_runs,
        status,
    )
    from ringid.sync.blocking import SyncNode, SyncSegments
    from ringid.sync.client import SyncClient
    from ringid.uuids import uuid7
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ringid' has no attribute {name!r}")
        return _forks.building(_load, name)

    def _load(name: str) -> object:
        globals()[name] = found = getattr(import_module(f"ringid.{_HOMES[name]}"), name)
        if name == "next_id":
            _load_the_rest()
        return found

    def _load_the_rest() -> None:
        """While a module has `__getattr__`, Python takes half as long again over `ringid.next_id()`."""
        for name, home in _HOMES.items():
            globals().setdefault(name, getattr(import_module(f"ringid.{home}"), name))  # it may be patched
        globals().pop("__getattr__", None)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
