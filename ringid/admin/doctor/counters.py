"""Checks the segments database, and the counter that stands in when a node cannot issue."""

from ringid._util.urls import SQL_DIALECTS, scheme_of
from ringid._util.values import show
from ringid.admin.doctor.databases import check_use
from ringid.admin.doctor.findings import Finding, error, ok, warning
from ringid.counters import Segments, serial_table, table
from ringid.errors import RingIdError
from ringid.settings import Settings
from ringid.sql.database import open_database
from ringid.sql.postgres import Postgres
from ringid.sql.session import Session

LOW_SHARE = 0.1


async def check(settings: Settings, after: int | None) -> Finding:
    try:
        is_server = scheme_of(url := settings.segments_url or "") in SQL_DIALECTS
        if is_server and (trouble := await open_database(url, settings.timeout).run(_trouble)):
            return trouble
        async with Segments(settings.segments_url, timeout=settings.timeout) as segments:
            next_ids = {counter.tag: counter.max_id for counter in await segments.counters()}
    except RingIdError as failure:
        return error("segments", str(failure), "check segments_url, and that the database is running")
    if not settings.fallback_tag:
        return ok("segments", f"the database answers, and has {len(next_ids):,} counters")
    return _fallback(
        show(settings.fallback_tag),
        next_ids.get(settings.fallback_tag),
        settings.layout.fallback_limit,
        after,
    )


async def _trouble(session: Session) -> Finding | None:
    session.may_linger = False
    for name, column in ((table.TABLE, "max_id"), (serial_table.TABLE, "last_number")):
        await session.require_fit(await session.table(name))
        found = await check_use(session, name, column, inserts=name != table.TABLE)
        if found and found.level != "ok":
            return found
    if session.sql is Postgres and (found := await check_use(session, table.TABLE, "max_id")):
        message = "the user cannot note a failover, so for an hour after one, first fetches may time out"
        advice = f"grant the user INSERT on {table.TABLE}"
        return None if found.level == "ok" else warning("permissions", message, advice)
    return None


def _fallback(tag: str, next_id: int | None, limit: int, after: int | None) -> Finding:
    if after is not None and after + 1 >= limit:
        return error(
            "fallback",
            f"fallback IDs lie below {limit}, so they cannot exceed {after}",
            f"unset fallback_tag; or, for uniqueness alone, give --after your largest key below {limit}",
        )
    start = "above your largest key" if after is None else str(after + 1)
    if next_id is None:
        return error(
            "fallback",
            f"no counter has the tag {tag}",
            f"make it with `ringid segment create`, and a --start {'' if after is None else 'of '}{start}",
        )
    if not 0 <= next_id < limit:
        return error(
            "fallback",
            f"the counter {tag} is at {next_id}, outside the fallback's range of 0 to {limit - 1}",
            "unset fallback_tag, or use a new namespace with a counter inside the range",
        )
    if after is not None and next_id <= after:
        return error(
            "fallback",
            f"the counter {tag} is at {next_id}, so it would repeat keys up to {after}",
            f"raise its max_id in the table leaf_alloc to {start}, and restart any node that uses it",
        )
    message = f"the counter {tag} is at {next_id}, with {limit - next_id:,} IDs left"
    if limit - next_id < LOW_SHARE * limit:
        return warning("fallback", message, "plan to do without the fallback, or for a wider layout")
    return ok("fallback", message)
