"""Who a node says it is, and which worker IDs it asks for."""

import os
import re
import secrets
import socket
import zlib

from ringid._util.values import show
from ringid.core.lease import Applicant
from ringid.core.records import Header
from ringid.errors import ConfigError
from ringid.settings import Settings
from ringid.stores.base import Store


def new_token() -> str:
    """From the system, since copies of one process share any other source of randomness."""
    return secrets.token_hex(16)


def new_applicant(settings: Settings, store_is_local: bool) -> Applicant:
    host = socket.gethostname()
    return Applicant(
        token=new_token(),
        holder=f"{host}:{os.getpid()}",
        layout=str(settings.layout),
        lease_ms=round(settings.lease * 1000),
        max_skew_ms=round(settings.max_skew * 1000),
        durable=settings.durable,
        fallback_tag=settings.fallback_tag,
        datacenter=settings.datacenter or 0,
        pool=_pool(settings, host),
        in_order=settings.worker == "hash",
        empty_means_new=store_is_local,
        may_create=settings.create,
    )


def risks(settings: Settings, store: Store, header: Header | None) -> list[str]:
    """How these settings could repeat IDs, going by the latest read of the store."""
    found = list(store.risks)
    if header and round(settings.lease * 1000) < header.lease_ms:
        found.append(
            f"the lease of {settings.lease:g} s is shorter than the namespace's "
            f"{header.lease_ms / 1000:g} s: after a wipe, a node that starts with it would write too low "
            "a fence, and IDs could repeat"
        )
    return found


def _pool(settings: Settings, host: str) -> tuple[int, ...]:
    pool = settings.pool
    if isinstance(settings.worker, int):
        return (settings.worker,)
    if settings.worker == "hash":
        first = zlib.crc32(os.fsencode(host)) % len(pool)
        return pool[first:] + pool[:first]
    if settings.worker == "ordinal":
        match = re.search(r"[0-9]+$", host.partition(".")[0])
        allowed = settings.worker_pool or range(2 ** settings.layout.bits["worker"])
        if not match or int(match[0]) not in allowed:
            raise ConfigError(
                f"worker is 'ordinal', but the host name {show(host)} does not end in "
                f"a worker ID of the pool, {allowed[0]} to {allowed[-1]}"
            )
        return (int(match[0]),)
    return pool
