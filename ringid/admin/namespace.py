"""What operators do to a namespace: prepare it, lower its lease, and look at it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from ringid._util.clocks import real_monotonic, real_wall
from ringid._util.values import iso, printable
from ringid.core import history, lease
from ringid.core.clock import Clock
from ringid.core.records import FORMAT, HEADER_FIELD, Record, WorkerKey, field_of
from ringid.errors import ConfigError, InvalidId, RingIdError, Unavailable
from ringid.layout import Layout
from ringid.node.applicant import new_applicant, risks
from ringid.node.keeper import MAX_RACES, MIN_SPACING_S
from ringid.pasted import decode_pasted
from ringid.settings import Settings
from ringid.stores import open_store
from ringid.stores.timed import TimedStore

OnWait = Callable[[float, float], None]  # seconds waited, and seconds to wait in all

TOO_SMALL = "it is too small to hold a time and a worker, so it was cut short or is another kind of ID"


@asynccontextmanager
async def open_timed_store(settings: Settings) -> AsyncIterator[TimedStore]:
    store = open_store(settings)
    try:
        yield TimedStore(
            store, Clock(real_wall, real_monotonic, settings.max_borrow, False), settings.timeout
        )
    finally:
        await store.close()


async def init(
    url: str | None = None,
    *,
    assume_new: bool = False,
    reset_lease: bool = False,
    reset_fence: bool = False,
    on_wait: OnWait | None = lambda waited, total: None,
    on_risk: Callable[[str], None] = lambda risk: None,
    **given: Any,
) -> str:
    """Prepare a namespace, and say what was done. With `on_wait=None` it does not wait out a fence."""
    settings = replace(Settings.load(url, **given), worker="auto", create=True)
    settings.layout.check_issuable(real_wall() * 1000)
    async with open_timed_store(settings) as timed:
        is_new_if_empty = timed.store.is_local and not reset_fence
        asked = new_applicant(settings, is_new_if_empty or assume_new)
        done = "the namespace exists, and was left as it is"
        for attempt in range(MAX_RACES):
            view = await _first_look(timed, settings.timeout)
            me = lease.learn(asked, view)
            for risk in () if attempt else risks(settings, timed.store, None if reset_lease else view.header):
                on_risk(risk)
            if reset_fence and view.header:
                if await timed.write(lease.reset_fence(view, view.header, me)):
                    fresh_ms = (await timed.look()).fence_ms
                    return f"moved the fence from {iso(view.fence_ms)} to {iso(fresh_ms)}"
                continue
            if view.header and not (reset_lease and asked.lease_ms < view.header.lease_ms):
                await timed.prepare()
                return done
            if assume_new and view.records and not view.header:
                raise ConfigError(
                    "the namespace has records, so it is not new: run init without --assume-new"
                )
            if step := lease.mend_header(view, me):
                if await timed.write(step.write):
                    done, reset_fence = "created the namespace", False
                    if step.fenced_because and on_wait:
                        await _wait_out_fence(timed, me, on_wait)
                elif assume_new:  # a second try could follow a wipe that the operator knows nothing of
                    raise Unavailable("the store changed while init ran: run it again without --assume-new")
                asked = replace(asked, empty_means_new=is_new_if_empty)
                assume_new = False
            elif view.header and await timed.write(lease.lower_lease(view, view.header, asked.lease_ms)):
                return f"lowered the lease from {view.header.lease_ms / 1000:g} s to {settings.lease:g} s"
    raise Unavailable(f"other writers changed the namespace first, {MAX_RACES} times in a row")


async def _first_look(timed: TimedStore, timeout_s: float) -> lease.View:
    """A deploy script may start the store and `init` together."""
    give_up_mono = real_monotonic() + timeout_s
    while True:
        try:
            return await timed.look()
        except Unavailable:
            if real_monotonic() + MIN_SPACING_S > give_up_mono:
                raise
        await asyncio.sleep(MIN_SPACING_S)


async def _wait_out_fence(timed: TimedStore, me: lease.Applicant, on_wait: OnWait) -> None:
    view = await timed.look()
    if view.fence_ms > lease.furthest_ms(view, me):
        raise Unavailable(f"fenced until {iso(view.fence_ms)}, since a clock was ahead: run `ringid doctor`")
    total_s = (view.header.fence_ms - view.now_ms + 1) / 1000 if view.header else 0
    began_mono = real_monotonic()
    while (waited_s := real_monotonic() - began_mono) < total_s:
        on_wait(waited_s, total_s)
        await asyncio.sleep(min(MIN_SPACING_S, total_s - waited_s + 0.001))


async def inspect(url: str | None = None, **given: Any) -> dict[str, Any]:
    """The namespace as plain values. Writes nothing."""
    settings = Settings.load(url, **given)
    async with open_timed_store(settings) as timed:
        return report(settings, timed.store.name, await timed.look())


async def who_issued(id: int | str, url: str | None = None, **given: Any) -> dict[str, Any]:
    """The host and process that held an ID's worker at its time, as plain values. Writes nothing."""
    settings = Settings.load(url, **given)
    async with open_timed_store(settings) as timed:
        return await find_issuer(timed, settings, id)


async def find_issuer(timed: TimedStore, settings: Settings, id: int | str) -> dict[str, Any]:
    """`holder`, `host` and `pid` are None if it is not known. `answer` is a sentence either way."""
    reading, asked_mono = await timed.read([HEADER_FIELD])
    header = timed.view(reading, asked_mono).header
    layout = Layout.parse(header.layout) if header else settings.layout
    parts = decode_pasted(id, layout).as_json()
    if "worker" not in parts:
        raise InvalidId("a UUID carries no worker ID, so nothing shows who issued it")
    found = {"namespace": settings.namespace, **parts}
    found |= dict.fromkeys(("holder", "host", "pid", "held_from_ms", "held_until_ms", "history_from_ms"))
    if parts["fallback"]:
        why = "it lies in the range of the fallback counter" if header and header.fallback_tag else TOO_SMALL
        return found | {"answer": f"no lease covers it: {why}"}
    worker_key, id_ms = (parts["datacenter"] or 0, parts["worker"] or 0), parts["unix_ms"]
    view = timed.view(*await timed.read([HEADER_FIELD, field_of(worker_key)]))
    try:
        text, unread = await timed.read_history(field_of(worker_key)), ""
    except RingIdError as error:  # the record alone still knows the latest holder
        text, unread = "", f" (the history could not be read: {error})"
    tenures = history.tenures(text, view.records.get(worker_key), view.fence_ms)
    found["history_from_ms"] = min((tenure.start_ms for tenure in tenures), default=None)
    covering = [tenure for tenure in tenures if tenure.start_ms < id_ms <= tenure.end_ms]
    when = f"worker ID {worker_key[1]} at {iso(id_ms)}"
    if len(holders := sorted({printable(tenure.holder) for tenure in covering})) > 1:
        return found | {"answer": f"{' and '.join(holders)} each held {when}, so the store lost writes"}
    if covering:
        tenure = covering[-1]
        host, _, pid = tenure.holder.rpartition(":")
        found |= {"holder": tenure.holder, "host": host, "pid": int(pid) if pid.isdecimal() else None}
        found |= {"held_from_ms": tenure.start_ms, "held_until_ms": tenure.end_ms}
        return found | {"answer": printable(f"process {pid} on host {host} held {when}")}
    if not tenures or id_ms <= found["history_from_ms"]:
        return found | {"answer": f"the history does not reach back to {when}{unread}"}
    return found | {"answer": f"the history shows no holder of {when}{unread}"}


def report(settings: Settings, store_name: str, view: lease.View) -> dict[str, Any]:
    header, now_ms = view.header, view.reading.now_ms
    layout = Layout.parse(header.layout) if header else settings.layout
    pool = settings.worker_pool or Settings(layout=layout).pool
    held = {worker_key for worker_key, record in view.records.items() if lease.is_held(record, now_ms)}
    restarted = header and not settings.durable and not view.reading.continues(header.incarnation)
    return {
        "store": store_name,
        "namespace": settings.namespace,
        "exists": header is not None,
        "format": header and FORMAT,
        "now": iso(now_ms),
        "now_ms": now_ms,
        "layout": header and header.layout,
        "lease_ms": header and header.lease_ms,
        "fence_ms": header and header.fence_ms,
        "fence_due": bool(restarted),
        "fallback_tag": header and header.fallback_tag,
        "pool_size": len(pool),
        "free_workers": sum((settings.datacenter or 0, worker) not in held for worker in pool),
        "workers": [
            _describe(worker_key, view.records[worker_key], layout, now_ms)
            for worker_key in sorted(view.records)
        ],
    }


def _describe(worker_key: WorkerKey, record: Record, layout: Layout, now_ms: int) -> dict[str, Any]:
    return {
        "datacenter": worker_key[0] if layout.bits["datacenter"] else None,
        "worker": worker_key[1],
        "state": "held" if lease.is_held(record, now_ms) else "expired" if record.token else "released",
        "holder": record.holder,
        "start_ms": record.start_ms,
        "checkpoint_ms": record.checkpoint_ms,
        "last_issued_ms": record.last_issued_ms,
    }
