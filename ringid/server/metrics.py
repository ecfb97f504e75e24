"""A server's metrics as text. Many tags take long to write, so the loop gets a turn between pieces."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from ringid.errors import BY_CODE
from ringid.integrations.prometheus import families
from ringid.server.service import Service

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
TAGS_PER_PIECE = 100


@dataclass
class _Alone(Collector):
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


async def render(service: Service, is_ready: bool) -> bytes:
    texts: dict[str, list[bytes]] = {}  # a metric's lines stand together, under one HELP and one TYPE

    def write(found: Iterable[Metric]) -> None:
        for family in found:
            meaning, kind, lines = generate_latest(_Alone(family)).split(b"\n", 2)
            texts.setdefault(family.name, [meaning + b"\n" + kind + b"\n"]).append(lines)

    status = await service.status()
    # From zero, or a rate would miss the first error of each kind.
    errors = {kind.__name__: 0 for kind in BY_CODE.values()} | status["errors"]
    write(families({"ready": is_ready, "errors": errors, "node": status["node"], "segments": None}))
    write(ProcessCollector("ringid", registry=None).collect())
    for first in range(0, len(status["segments"] or ()), TAGS_PER_PIECE):
        await asyncio.sleep(0)
        write(families({"node": None, "segments": status["segments"][first : first + TAGS_PER_PIECE]}))
    return b"".join(map(b"".join, texts.values()))
