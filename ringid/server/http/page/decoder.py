"""What the page says of an ID that somebody pasted."""

from dataclasses import dataclass, field
from typing import Any

from ringid._util.clocks import real_wall
from ringid.admin.namespace import TOO_SMALL
from ringid.errors import InvalidId
from ringid.pasted import decode_pasted
from ringid.server.http.page.words import duration, sentence
from ringid.server.http.probes import Probes
from ringid.server.service import Service


@dataclass
class Explanation:
    facts: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    warning: str = ""
    error: str = ""


async def examine(typed: str, service: Service, probes: Probes) -> Explanation | None:
    if not typed.strip():
        return None
    try:
        decoded = decode_pasted(typed, service.settings.layout).as_json()
    except InvalidId as error:
        return Explanation(error=sentence(str(error)))
    found = Explanation({"ID": decoded["id"]})
    if decoded.get("fallback"):
        if service.settings.fallback_tag:
            found.note = "It holds no time and no worker. The fallback counter issues such IDs."
        else:
            found.warning = sentence(TOO_SMALL)
        return found
    for key in ("time", "datacenter", "worker", "sequence", "gene"):
        if decoded.get(key) is not None:
            found.facts[key.capitalize()] = decoded[key]
    now_ms = service.node.status()["now_ms"] if service.node else real_wall() * 1000
    if (ahead_s := (decoded["unix_ms"] - now_ms) / 1000) > 0:
        found.warning = f"Its time is {duration(ahead_s)} in the future. " + (
            "A node that borrows time, or has met a fence, issues such IDs."
            if ahead_s <= service.settings.lease + service.settings.max_borrow
            else "It was probably mistyped, or made with another layout."
        )
    if service.node and "Worker" in found.facts:
        found.note = sentence(await probes.issuer(int(decoded["id"])))
    return found
