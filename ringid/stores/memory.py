"""`memory://`: for tests. One URL is one store within a process; `memory://name` is another."""

import threading
from collections.abc import Sequence

from ringid._util import urls
from ringid._util.clocks import ReadClock
from ringid.core.records import Reading, Write
from ringid.errors import ConfigError
from ringid.lifecycle import process
from ringid.stores.base import HISTORY_SUFFIX, Outcome, Store, judge

_namespaces: dict[tuple[str, str], dict[str, str]] = {}
_lock = threading.Lock()


class MemoryStore(Store):
    is_local = True

    def __init__(self, url: str, namespace: str, wall: ReadClock) -> None:
        if process.IMPORTER.is_forked:
            raise ConfigError("memory:// would repeat IDs in a forked child: use Redis or SQLite")
        self.name = urls.redact(url)
        self.fields = _namespaces.setdefault((url.rstrip("/"), namespace), {})
        self.history = _namespaces.setdefault((url.rstrip("/"), namespace + HISTORY_SUFFIX), {})
        self.incarnation = "memory"
        self._wall = wall

    async def read(self, fields: Sequence[str] | None = None) -> Reading:
        with _lock:
            found = {name: self.fields[name] for name in fields or self.fields if name in self.fields}
            return Reading(int(self._wall() * 1000), self.incarnation, found)

    async def write(self, write: Write) -> Outcome:
        with _lock:
            outcome = judge(write, self.fields, self.incarnation, int(self._wall() * 1000))
            if outcome is Outcome.WRITTEN:
                self.fields[write.field] = write.value
            return outcome

    async def read_history(self, field: str) -> str:
        return self.history.get(field, "")

    async def write_history(self, field: str, text: str) -> None:
        self.history[field] = text
