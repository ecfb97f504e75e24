"""Checks a store and the settings that nodes would bring to it. It writes nothing."""

from ringid import admin
from ringid.clock import real_wall
from ringid.doctor import counters, namespace, servers
from ringid.doctor.findings import Finding, error, ok
from ringid.errors import ConfigError, RingIdError
from ringid.lease import View
from ringid.ledger import Ledger
from ringid.records import HEADER_FIELD
from ringid.settings import Settings

SAMPLES = 5


async def examine(settings: Settings, after: int | None = None) -> list[Finding]:
    """With `after`, also check that every new ID will be larger than it."""
    view = None
    async with admin.open_ledger(settings) as ledger:
        store = ledger.store
        try:
            view, quickest = await ledger.look(), await _quickest_look(ledger)
        except RingIdError as failure:
            advice = (
                "correct that and run doctor again: the other checks of the store could not run"
                if isinstance(failure, ConfigError)
                else "check that the store is running, its host and port, and whether it wants TLS (rediss://)"
            )
            found = [error("store", str(failure), advice)]
        else:
            found = [ok("store", f"{store.name} answers")]
            found += await servers.check(store, settings)
            found += [namespace.round_trip(quickest), namespace.skew(settings, quickest)]
            found += [namespace.state(settings, view, store.is_local), namespace.workers(settings, view)]
    now_ms = view.now_ms if view else int(real_wall() * 1000)
    header = view.header if view else None
    found += [namespace.lease(settings, header), namespace.layout(settings.layout, now_ms)]
    if after is not None:
        found.append(namespace.exceeds(settings, after, now_ms, header))
    if settings.segments_url:
        found.append(await counters.check(settings, after))
    return found


async def _quickest_look(ledger: Ledger) -> View:
    """It says the most about the network and the clocks."""
    views = [ledger.view(*await ledger.read([HEADER_FIELD])) for _ in range(SAMPLES)]
    return min(views, key=lambda view: view.round_trip_ms)
