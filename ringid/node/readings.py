"""Reads a node's parts into plain values. From any thread, with no I/O, and changing nothing."""

from typing import Any

from ringid.core.filler import Filler
from ringid.core.ring import KIND
from ringid.node.fallback import Fallback
from ringid.node.health import EmptyRing, Snapshot, assess
from ringid.node.keeper import Keeper
from ringid.node.producer import Producer
from ringid.settings import Settings


def snapshot(settings: Settings, filler: Filler, keeper: Keeper, fallback: Fallback | None) -> Snapshot:
    clock, now_ms, window = filler.clock, filler.clock.now_ms(), keeper.window
    return Snapshot(
        settings=settings,
        now_ms=now_ms,
        closed=filler.closed,
        clock_error=clock.refusal(),
        issuing_changed_ms=filler.changed_mono * 1000 + clock.offset_ms,
        lease_error=keeper.error,
        lease_changed_ms=keeper.changed_mono * 1000 + clock.offset_ms,
        has_had_lease=window is not None,
        is_suspended=filler.is_suspended,
        window_start_ms=window.start_ms if window else 0,
        fence_ms=keeper.fence_ms,
        ring_has_ids=filler.ring.has_ids(),
        spans=filler.spans(now_ms),
        dry_since_ms=filler.dry_since_ms(now_ms),
        last_issued_ms=filler.last_issued_ms,
        floor_ms=filler.floor_ms,
        fallback_is_ready=bool(fallback and fallback.is_ready),
    )


def status(
    settings: Settings, filler: Filler, keeper: Keeper, fallback: Fallback | None, producer: Producer
) -> dict[str, Any]:
    seen = snapshot(settings, filler, keeper, fallback)
    health, clock, now_ms = assess(seen), filler.clock, seen.now_ms
    return {
        "state": health.state,
        "cause": health.cause and str(health.cause),
        "since_ms": health.since_ms,
        "ready": health.is_ready,
        "trouble": None if health.if_empty is EmptyRing.SERVED else str(health.cause),
        "namespace": settings.namespace,
        "layout": str(settings.layout),
        "lease_seconds": settings.lease,
        "max_borrow_seconds": settings.max_borrow,
        "max_skew_seconds": settings.max_skew,
        "holder": keeper.me.holder,
        "datacenter": settings.datacenter,
        "worker": keeper.me.worker,
        "now_ms": int(now_ms),
        "issued": filler.count_issued(),
        "ring": KIND,
        "ring_size": filler.ring.size,
        "ring_level": filler.ring.level,
        "borrowed_seconds": max(0.0, (filler.last_issued_ms or 0) - now_ms) / 1000,
        "lease_left_seconds": health.seconds_left,
        "renewal_failures": keeper.failures,
        "leases_lost": keeper.losses,
        "fences": keeper.fences,
        "fence_ms": keeper.fence_ms,
        "skew_seconds": keeper.skew_ms / 1000,
        "clock_steps": dict(clock.steps),
        "clock_in_doubt": clock.in_doubt,
        "waiting": len(producer.waiters),
        "waits": producer.waits,
        "fallback": fallback and fallback.status(),
        "fallback_active": bool(fallback and fallback.is_active),
        "fallback_issued": fallback.issued if fallback else 0,
    }
