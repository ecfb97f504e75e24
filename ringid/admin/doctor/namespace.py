"""Checks of the settings against what the store holds. No I/O."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ringid._util.values import iso, show
from ringid.admin.doctor.findings import Finding, error, ok, warning
from ringid.core.lease import (
    HEADER_DEADLINE_MS,
    NEVER_USED,
    Mismatch,
    View,
    fence_due,
    furthest_ms,
    is_held,
    learn,
)
from ringid.core.records import Header
from ringid.errors import ConfigError
from ringid.layout import Layout
from ringid.node.applicant import new_applicant
from ringid.node.keeper import MAX_RETRY_S, PROMISED_OUTAGE_S, renewal_interval, shortest_safe_lease
from ringid.settings import Settings
from ringid.stores.base import rivals_error

SLOW_ROUND_TRIP_MS = 100
NOTABLE_SKEW_MS = 1000
FEW_FREE_SHARE = 0.1
FEW_YEARS = 5
RECENT_MS = 10 * 60_000
LATELY_MS = 86_400_000
YEAR_MS = 365.25 * 86_400_000


def round_trip(view: View) -> Finding:
    message = f"a read takes {view.round_trip_ms} ms"
    advice = "use a store that is nearer or less busy, such as one for each datacenter"
    if view.round_trip_ms >= HEADER_DEADLINE_MS:
        return error("round trip", f"{message}, too long for a fence to be written", advice)
    if view.round_trip_ms > SLOW_ROUND_TRIP_MS:
        return warning("round trip", f"{message}, and a fence fails at {HEADER_DEADLINE_MS} ms", advice)
    return ok("round trip", message)


def skew(settings: Settings, view: View) -> Finding:
    message = f"this host's clock is {view.skew_ms / 1000:+.3f} s from the store's"
    advice = "run NTP on this host and on the store's"
    if abs(view.skew_ms) > settings.max_skew * 1000:
        return error("clock", f"{message}, and no lease is granted beyond {settings.max_skew:g} s", advice)
    if abs(view.skew_ms) > min(NOTABLE_SKEW_MS, settings.max_skew * 1000 / 2):
        return warning("clock", f"{message}; max_skew is {settings.max_skew:g} s", advice)
    return ok("clock", message)


def state(settings: Settings, view: View, store_is_local: bool) -> Finding:
    name = show(settings.namespace)
    try:
        me = learn(new_applicant(replace(settings, worker="auto"), store_is_local), view)
    except Mismatch as failure:
        return error("namespace", str(failure), "use the recorded setting, or another namespace")
    if view.header is None:
        if settings.create is False:
            return error(
                "namespace",
                f"{name} does not exist, and create is false, so no node can start",
                "check the URL and the namespace, and if they are right, run `ringid init`",
            )
        if store_is_local:
            return ok("namespace", f"{name} does not exist yet, and the first node creates it")
        return warning(
            "namespace",
            f"{name} does not exist, so the first IDs would carry times about a lease ahead",
            "run `ringid init` with these settings before the first node starts",
        )
    if view.fence_ms > furthest_ms(view, me):
        return error(
            "namespace",
            f"{name} is fenced until {iso(view.fence_ms)}, far beyond a lease from now, so no new lease "
            "can be used: a clock was ahead when the fence was written, or is behind now",
            "correct the clocks; then, unless the store lost a lease that was granted while its clock "
            "was ahead, run `ringid init --reset-fence`",
        )
    if reason := fence_due(view, me):
        return warning(
            "namespace",
            f"{name} is due a fence, because {reason}",
            "nothing, if IDs may run about a lease ahead for a while: the next node writes it",
        )
    if view.header.fence_ms > view.now_ms:
        return warning(
            "namespace",
            f"{name} is fenced until {iso(view.header.fence_ms)}, so IDs carry times ahead of the clock",
            "wait; if this recurs, find out why the store loses writes",
        )
    return ok("namespace", f"{name} exists, with this layout")


def create(settings: Settings, view: View, rivals: Sequence[str]) -> Finding:
    if rivals and view.header is None and settings.create is None:
        return error("create", str(rivals_error(rivals)), "use the same URL and namespace as the other nodes")
    if twins := [rival for rival in rivals if rival.startswith(show(settings.namespace))]:
        return warning(
            "create",
            f"there is also a namespace {', '.join(twins)}: another ID space, whose IDs equal this one's",
            "give every writer of a table the same URL, and delete the namespace that is not meant",
        )
    if settings.create is False:
        return ok("create", "a wrong URL or namespace is an error, and creates no second ID space")
    slip = "a wrong URL or namespace" if settings.create else "the URL of another, empty server"
    # Advice, not a warning: it costs a store that keeps nothing an `init` after each restart.
    return Finding(
        "create",
        "ok",
        f"a node with {slip} would create a second ID space, and repeat IDs",
        "in production, keep the store on disk, run `ringid init` once, and set create to false",
    )


def workers(settings: Settings, view: View) -> Finding:
    if settings.layout.bits["datacenter"] and settings.datacenter is None:
        return error("workers", "the layout has a datacenter field, and no value is set", "set datacenter")
    try:
        me = new_applicant(settings, False)
    except ConfigError as failure:
        return error("workers", str(failure), "set worker to auto, or run doctor on the node's own host")
    held = {worker_key: record for worker_key, record in view.records.items() if is_held(record, view.now_ms)}
    free = sum((me.datacenter, worker) not in held for worker in me.pool)
    reach_ms = furthest_ms(view, replace(me, lease_ms=view.header.lease_ms) if view.header else me)
    pool = [view.records.get((me.datacenter, worker), NEVER_USED) for worker in me.pool]
    if (first_ms := min(record.checkpoint_ms for record in pool)) > reach_ms:
        return error(
            "workers",
            f"every worker ID that this node may take is reserved until {iso(first_ms)} or later",
            "correct the clocks; if they were ahead when those were leased, choose other worker IDs",
        )
    free -= sum(record.token is None and record.checkpoint_ms > reach_ms for record in pool)
    if not free and settings.worker not in ("auto", "hash"):
        return warning(
            "workers",
            f"worker ID {me.pool[0]} is held by {show(held[me.datacenter, me.pool[0]].holder)}",
            "unless that is the node in question, stop it or choose another worker",
        )
    message = f"{free:,} of {len(me.pool):,} worker IDs are free"
    advice = "widen worker_pool, stop nodes, or let processes share a node through `ringid serve`"
    if not free:
        return error("workers", f"{message}, so no node can start", advice)
    if free < FEW_FREE_SHARE * len(me.pool):
        return warning("workers", f"{message}, and a killed node keeps its own for a lease", advice)
    return ok("workers", message)


def beside(settings: Settings, name: str, view: View) -> Finding:
    """`view` is of another store, whose nodes write to the same tables as this one's."""
    if view.header is None:
        return warning(
            "beside",
            f"{name} has no namespace {show(settings.namespace)}, so nothing was compared",
            "check that URL, and the namespace",
        )
    if view.header.layout != str(settings.layout):
        return error(
            "beside",
            f"{name} has the layout {view.header.layout}, so no pool keeps its IDs apart from this one's",
            "use one layout in both stores",
        )
    pool = _pool(settings)
    ours = {
        worker_key: record
        for worker_key, record in sorted(view.records.items())
        if worker_key[0] == (settings.datacenter or 0) and worker_key[1] in pool
    }
    now_ms = view.now_ms - round((settings.max_skew + settings.max_age) * 1000)  # as a slow node has it
    if live := {
        worker_key[1]: record for worker_key, record in ours.items() if record.checkpoint_ms >= now_ms
    }:
        named = ", ".join(f"{worker} to {show(live[worker].holder)}" for worker in list(live)[:8])
        until_ms = max(record.checkpoint_ms for record in live.values()) + view.now_ms - now_ms
        return error(
            "beside",
            f"{name} has leased {len(live):,} of this node's worker IDs ({named}), so IDs would repeat",
            f"give the two stores pools or datacenters that do not overlap; or stop those nodes, "
            f"and wait until {iso(until_ms)}",
        )
    if view.fence_ms > now_ms or (
        not settings.durable and not view.reading.continues(view.header.incarnation)
    ):
        return warning(
            "beside",
            f"{name} may have lost writes lately, so it may not show every live lease",
            "run doctor again when its fence has passed",
        )
    return ok("beside", f"no live lease in {name} lies in this node's pool and datacenter")


def lease(settings: Settings, header: Header | None, is_costly: bool) -> Finding:
    if header and round(settings.lease * 1000) < header.lease_ms:
        recorded = f"{header.lease_ms / 1000:g} s"
        return error(
            "lease",
            f"{settings.lease:g} s is less than the namespace's {recorded}, "
            "so after a wipe a node with these settings would write too low a fence",
            f"set lease to {recorded}, or stop every node and run `ringid init --reset-lease`",
        )
    if settings.lease < (shortest_s := shortest_safe_lease(settings)):
        return error(
            "lease",
            f"{settings.lease:g} s is too short for a max_skew of {settings.max_skew:g} s: "
            "a fence could stall running nodes",
            f"raise lease to {math.ceil(shortest_s)} s, or lower max_skew",
        )
    spare_s = settings.lease - settings.max_borrow - PROMISED_OUTAGE_S - MAX_RETRY_S
    pause_s = max(renewal_interval(settings.lease), min(spare_s, renewal_interval(settings.lease, is_costly)))
    outage_s = settings.lease - pause_s
    if outage_s <= settings.max_borrow:
        return warning(
            "lease",
            f"a busy node can borrow all of its {settings.lease:g} s, and then rides out no outage",
            f"raise lease well above max_borrow, which is {settings.max_borrow:g} s, or lower that",
        )
    return ok(
        "lease",
        f"{settings.lease:g} s rides out an outage of {outage_s:g} s, "
        f"or {outage_s - settings.max_borrow:g} s at full rate, less any skew",
    )


def layout(layout: Layout, now_ms: int) -> Finding:
    try:
        layout.check_issuable(now_ms)
    except ConfigError as failure:
        advice = "choose a layout with time first and a worker field, "
        return error("layout", str(failure), advice + "whose epoch and time bits cover the present")
    years = (layout.end_ms - now_ms) / YEAR_MS
    message = f"{years:.1f} years are left, until {iso(layout.end_ms)[:10]}"
    if years < FEW_YEARS:
        return warning("layout", message, "plan a new namespace with more time bits; check it with --after")
    return ok("layout", message)


def other_generator(settings: Settings, issuer: dict[str, Any], now_ms: int) -> list[Finding]:
    """`issuer` is what `find_issuer` says of an ID. If no node issued it, another uses its worker ID."""
    worker, age_ms = issuer["worker"] or 0, now_ms - issuer["unix_ms"]
    is_ours = (issuer["datacenter"] or 0) == (settings.datacenter or 0) and worker in _pool(settings)
    if issuer["holder"] or not is_ours or age_ms > LATELY_MS:
        return []
    message = (
        f"{issuer['id']} is from worker ID {worker} at {iso(issuer['unix_ms'])}, but from no lease that this "
        "namespace knows of: while its generator runs, a node with that worker ID repeats its IDs"
    )
    advice = "set a worker_pool that the other generator never uses, unless it has stopped for good"
    return [(error if age_ms < RECENT_MS else warning)("generator", message, advice)]


def _pool(settings: Settings) -> set[int]:
    return {settings.worker} if isinstance(settings.worker, int) else set(settings.pool)


def exceeds(settings: Settings, after: int, now_ms: int, header: Header | None) -> Finding:
    layout, fence_ms = settings.layout, header.fence_ms if header else 0
    if after > layout.max_id:
        return error(
            "after",
            f"{after} is above this layout's largest ID, {layout.max_id}",
            "choose a layout with more bits",
        )
    passed_ms = layout.start_of((after >> layout.shifts["time"]) + 1)
    if passed_ms > max(now_ms, fence_ms):
        return error(
            "after",
            f"new IDs will not all exceed {after} until {iso(passed_ms)}",
            "wait until then, or use the old generator's layout or one with an earlier epoch",
        )
    safe_ms = passed_ms + (settings.max_skew + settings.max_age) * 1000
    if safe_ms > now_ms and passed_ms > fence_ms:
        return warning(
            "after",
            f"{after} is so recent that a node with a slow clock could still issue a smaller ID",
            f"start the nodes after {iso(safe_ms)}",
        )
    return ok("after", f"new snowflake IDs will exceed {after}")
