"""Checks a store and the settings that nodes would bring to it. It writes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ringid import admin
from ringid._util.clocks import real_wall
from ringid.admin.doctor import counters, namespace, servers
from ringid.admin.doctor.findings import Finding, error, ok, warning
from ringid.core import ring
from ringid.core.lease import View
from ringid.core.records import HEADER_FIELD
from ringid.errors import ConfigError, InvalidId, RingIdError
from ringid.settings import Settings
from ringid.stores.timed import TimedStore

SAMPLES = 5


async def examine(settings: Settings, after: int | None = None, beside: Sequence[str] = ()) -> list[Finding]:
    """Also check that every new ID will exceed `after`, and that no store in `beside` leases this pool."""
    view, can_issue = None, not settings.layout.why_decode_only
    async with admin.open_timed_store(settings) as timed:
        store = timed.store
        try:
            view, quickest = await timed.look(), await _quickest_look(timed)
        except RingIdError as failure:
            advice = (
                "correct that and run doctor again: the other checks of the store could not run"
                if isinstance(failure, ConfigError)
                else "check that the store is running, its host and port, and whether it wants TLS"
            )
            found = [error("store", str(failure), advice)]
        else:
            found = [ok("store", f"{store.name} answers")]
            found += await servers.check(store, settings)
            found += [namespace.round_trip(quickest), namespace.skew(settings, quickest)]
            found += [namespace.state(settings, view, store.is_local), await _create(settings, timed, view)]
            found += [namespace.workers(settings, view)] if can_issue else []
        issuer = None
        if view and after is not None and can_issue:
            with suppress(InvalidId):  # beyond the layout, which `exceeds` reports
                issuer = await admin.find_issuer(timed, settings, after)
    found += [await _look_beside(settings, url) for url in beside]
    now_ms = view.now_ms if view else int(real_wall() * 1000)
    header = view.header if view else None
    found += [namespace.lease(settings, header, store.is_costly), namespace.layout(settings.layout, now_ms)]
    found.append(ok("ring", f"this host uses the {'Python' if ring.KIND == 'python' else 'compiled'} ring"))
    if after is not None and can_issue:
        found.append(namespace.exceeds(settings, after, now_ms, header))
        found += namespace.other_generator(settings, issuer, now_ms) if issuer else []
    if settings.segments_url:
        found.append(await counters.check(settings, after))
    return found


async def _create(settings: Settings, timed: TimedStore, view: View) -> Finding:
    try:
        return namespace.create(settings, view, await timed.rivals())
    except RingIdError as failure:
        level = error if view.header is None and settings.create is None else warning
        return level("create", str(failure), "let this user see the other namespaces, as the manual does")


async def _look_beside(settings: Settings, url: str) -> Finding:
    try:
        async with admin.open_timed_store(replace(settings, url=url, replicas=0)) as timed:
            return namespace.beside(settings, timed.store.name, await timed.look())
    except RingIdError as failure:
        return error("beside", str(failure), "correct that and run doctor again: nothing was compared")


async def _quickest_look(timed: TimedStore) -> View:
    """It says the most about the network and the clocks."""
    views = [timed.view(*await timed.read([HEADER_FIELD])) for _ in range(SAMPLES)]
    return min(views, key=lambda view: view.round_trip_ms)
