"""What the measurements of one run share: how long to take, and a Redis."""

from dataclasses import dataclass
from pathlib import Path

from tests.harness.servers import NodeServer, RedisServer, ringid


@dataclass(frozen=True)
class Bench:
    folder: Path
    redis: RedisServer
    is_short: bool
    newer_python: str | None

    def rounds(self, full):
        return min(full, 3) if self.is_short else full

    def seconds(self, full):
        return full / 5 if self.is_short else full

    def server(self):
        """A fresh `ringid serve`, to be used in `with`."""
        return _ReadyServer(self.folder, "--url", self.redis.url)


class _ReadyServer(NodeServer):
    def is_ready(self):
        return super().is_ready() and ringid("next", "--url", self.url).returncode == 0
