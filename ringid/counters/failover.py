"""Keeps a PostgreSQL that is promoted without the latest fetches from giving their segments out again.

A promotion changes the timeline. Each process that has fetched looks at it every few seconds, and after a
change raises its counters above what it was given. No fetch is made until they have all had time for that.
The first to see a timeline notes when that time is over, in a row of the counters' own table.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ringid._util.background import SafeLog
from ringid._util.values import show
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.sql.postgres import NOW_MS, TIMELINE
from ringid.sql.session import Session

LOOK_SECONDS = 5
WAIT_SECONDS = 8
NOTE_TAG = "ringid:timeline"  # its step is the timeline, and its max_id the end of the wait in Unix ms

log = SafeLog("ringid.segments")


class Failovers:
    def __init__(self, on_doubt: Callable[[], None]) -> None:
        self.timeline: int | None = None  # the latest that was dealt with
        self.floors: dict[str, int] = {}  # by tag, the end of the latest segment
        self._on_doubt = on_doubt
        self._resume_mono = 0.0

    async def catch_up(self, session: Session, table: str) -> None:
        """Outside a transaction. If it comes after the wait, others may have what this process holds."""
        try:
            timeline = await session.value(TIMELINE)
        except RingIdError:
            if self.timeline:
                raise
            return  # some hosted services do not say
        if timeline == self.timeline:
            return
        await session.require_fit(table)
        for tag, floor in list(self.floors.items()):
            below = f"biz_tag = {session.quote(tag)} AND max_id < {floor:d}"
            if await session.execute(f"UPDATE {table} SET max_id = {floor:d} WHERE {below}"):
                log.error(
                    "a failover has lost fetches of the counter %s, so this process raised it to %d: "
                    "IDs that were fetched by processes which have since ended may be repeated",
                    *(show(tag), floor),
                )
        left_s = await _seconds_left(session, table, timeline) if timeline > 1 else 0
        if left_s <= 0 and self.floors:
            log.warning(
                "%s failed over, and this process learnt of it late, so it drops its counters' IDs: "
                "if the failover lost commits, those that it issued meanwhile may be repeated",
                session.name,
            )
            self._on_doubt()
        self.timeline, self._resume_mono = timeline, asyncio.get_running_loop().time() + left_s

    async def begin(self, session: Session, table: str) -> int | None:
        """Begin a fetch's transaction, and return the timeline that it is on."""
        if self.timeline is None:
            await self.catch_up(session, table)
        await session.begin()
        await session.require_fit(table)
        if self.timeline and await session.value(TIMELINE) != self.timeline:
            await session.commit()
            await self.catch_up(session, table)
            return await self.begin(session, table)
        if (left_s := self._resume_mono - asyncio.get_running_loop().time()) > 0:
            raise Unavailable(
                f"{session.name} has failed over, so fetches wait {left_s:.0f} s more, "
                "while running processes raise the counters above the IDs that they hold"
            )
        return self.timeline


async def _seconds_left(session: Session, table: str, timeline: int) -> float:
    """The wait is long over if the server has replayed nothing for an hour, and has made a checkpoint."""
    with suppress(ConfigError):
        if await session.fetch(
            f"""SELECT FROM pg_control_checkpoint() WHERE timeline_id = {timeline}
            AND prev_timeline_id = timeline_id AND checkpoint_time < now() - interval '{WAIT_SECONDS} s'
            AND COALESCE(pg_last_xact_replay_timestamp(), pg_postmaster_start_time())
                < now() - interval '1 hour'"""
        ):
            return 0
    until_ms, this = f"{NOW_MS} + {round(WAIT_SECONDS * 1000)}", f"biz_tag = '{NOTE_TAG}'"
    with suppress(ConfigError):  # with no privilege for it, each process waits by itself
        await session.execute(
            f"""INSERT INTO {table} (biz_tag, max_id, step, description, update_time)
            VALUES ('{NOTE_TAG}', {until_ms}, {timeline}, 'not a counter', now()) ON CONFLICT DO NOTHING"""
        )
    await session.execute(
        f"UPDATE {table} SET max_id = {until_ms}, step = {timeline} WHERE {this} AND step <> {timeline}"
    )
    rows = await session.fetch(f"SELECT max_id - {NOW_MS} AS left_ms FROM {table} WHERE {this}")
    return min([WAIT_SECONDS, *(float(row["left_ms"]) / 1000 for row in rows)])
