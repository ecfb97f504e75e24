"""The parameters of a request for IDs, and what a client reads from a server's status."""

from typing import Any

from ringid._util.values import check_key, show
from ringid.errors import InvalidRequest

MAX_TAG_CHARS = 128


def check_options(gene: Any, tag: object) -> int | None:
    """The gene, cut to what MessagePack carries. Only its low bits matter."""
    if tag is not None and not (isinstance(tag, str) and len(tag) <= MAX_TAG_CHARS):
        raise InvalidRequest(f"tag is {show(tag)}: expected text of up to {MAX_TAG_CHARS} characters")
    return None if gene is None else check_key(gene) % 2**63


def options(gene: int | None, tag: str | None) -> list[Any]:
    return [] if gene is None and tag is None else [{"gene": gene, "tag": tag}]


def node_field(status: Any, name: str) -> str | None:
    """From a reply to `status`. None if the server has no node."""
    node = status.get("node") if isinstance(status, dict) else None
    return str(node[name]) if isinstance(node, dict) and name in node else None


def identity_in(status: Any) -> str:
    """What tells a server's node from every other. Empty if it has none."""
    return " ".join(filter(None, (node_field(status, name) for name in ("holder", "datacenter", "worker"))))
