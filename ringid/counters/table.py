"""Leaf's table, and the statements that make, list and fetch from its counters.

`max_id` is the next ID that nobody has. A segment is `[old max_id, new max_id)`, read and moved under the
row's lock, which Leaf's UPDATE takes too. The sum is done in Python: SQLite would overflow to a float.
"""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from ringid._util.retry import Backoff
from ringid._util.values import show
from ringid.counters import failover
from ringid.counters.base import Answer, Counters
from ringid.counters.counter import (
    MAX_DESCRIPTION_LENGTH,
    MAX_TAG_LENGTH,
    MAX_TAGS,
    Counter,
    SegmentRequest,
    next_segment,
    no_table,
    unknown_tag,
)
from ringid.errors import ConfigError, InvalidRequest, RingIdError, Unavailable
from ringid.sql.database import Database
from ringid.sql.postgres import Postgres
from ringid.sql.session import MissingTable, Row, Session

TABLE = "leaf_alloc"
_COLUMNS = f"""biz_tag VARCHAR({MAX_TAG_LENGTH}) NOT NULL, max_id BIGINT DEFAULT 1 NOT NULL,
    step INTEGER NOT NULL, description VARCHAR({MAX_DESCRIPTION_LENGTH}),
    update_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL, PRIMARY KEY (biz_tag)"""


class Table(Counters):
    def __init__(self, database: Database) -> None:
        self.database, self.makes_tags = database, database.is_scratch
        self._failovers = failover.Failovers(lambda: self.on_doubt())

    async def allocate(self, requests: Sequence[SegmentRequest], *, waits: bool) -> list[Answer]:
        for tag in {request.tag for request in requests if self.makes_tags and not request.floor}:
            with suppress(InvalidRequest):  # it exists
                await self.create(Counter(tag, 1, 1000, None))

        async def fetch(session: Session) -> tuple[int | None, list[Answer]]:
            timeline, table = None, await session.table(TABLE)
            if session.sql is Postgres:
                timeline = await self._failovers.begin(session, table)
            else:
                await session.begin()
                await session.require_fit(table)
            return timeline, await _allocate(session, table, requests, waits)

        try:
            timeline, answers = await self.database.run(fetch)
        except MissingTable:
            return [no_table(request.tag) for request in requests]
        if timeline != self._failovers.timeline:
            raise Unavailable(f"{self.database.name} failed over during the fetch")
        for request, answer in zip(requests, answers, strict=True):
            if timeline and isinstance(answer, tuple):
                floors = self._failovers.floors
                floors[request.tag] = max(answer[0].stop, floors.get(request.tag, 0))
        return answers

    async def watch(self) -> None:
        async def look(session: Session) -> None:
            session.may_linger = False
            await self._failovers.catch_up(session, await session.table(TABLE))

        retries, pause_s = Backoff(0.25, 1), float(failover.LOOK_SECONDS)
        while self._failovers.timeline:
            await asyncio.sleep(pause_s)
            try:
                with suppress(ConfigError):
                    await self.database.run(look)
                pause_s = failover.LOOK_SECONDS
                retries.reset()
            except Unavailable:  # the new primary may come at any moment
                pause_s = retries.pause_s()

    async def tags(self) -> set[str] | None:
        rows = await self._read("biz_tag")
        return None if rows is None else {row["biz_tag"] for row in rows}

    async def counters(self) -> list[Counter]:
        rows = await self._read("biz_tag, max_id, step, description") or ()
        return sorted((Counter(*row.values()) for row in rows), key=lambda counter: str(counter.tag))

    async def create(self, counter: Counter) -> None:
        if counter.tag == failover.NOTE_TAG:
            raise InvalidRequest(f"the tag {show(counter.tag)} is ringid's own: choose another")
        await self.database.run(lambda session: _create(session, counter), creates=True)

    async def close(self) -> None:
        await self.database.close()

    def delay_cause(self) -> str:
        return self.database.delay_cause()

    async def _read(self, columns: str) -> list[Row] | None:
        async def select(session: Session) -> list[Row]:
            counters = f"{await session.table(TABLE)} WHERE biz_tag <> '{failover.NOTE_TAG}'"
            return await session.fetch(f"SELECT {columns} FROM {counters} LIMIT {MAX_TAGS + 1}")

        try:
            rows = await self.database.run(select)
        except MissingTable:
            return None
        if len(rows) > MAX_TAGS:
            raise ConfigError(f"{TABLE} has too many tags: at most {MAX_TAGS:,} are allowed")
        return rows


async def _allocate(
    session: Session, table: str, requests: Sequence[SegmentRequest], waits: bool
) -> list[Answer]:
    sql, tags = session.sql, {request.tag for request in requests}
    rows = await _rows(session, tags, f"ORDER BY biz_tag {sql.FOR_UPDATE} {'' if waits else sql.SKIP_LOCKED}")
    locked_by_others = await _rows(session, tags - rows.keys())
    stops: dict[str, int] = {}
    answers: list[Answer] = []
    for request in requests:
        if not (row := rows.get(request.tag)):
            answers.append(None if request.tag in locked_by_others else unknown_tag(request.tag))
            continue
        try:
            segment = next_segment(request, stops.get(request.tag) or row["max_id"], row["step"])
        except RingIdError as error:
            answers.append(error)
        else:
            stops[request.tag] = segment.stop
            answers.append((segment, row["step"]))
    moves = [
        f"UPDATE {table} SET max_id = {stop:d}, update_time = CURRENT_TIMESTAMP "
        f"WHERE biz_tag = {session.quote(tag)} AND max_id = {rows[tag]['max_id']:d}"
        for tag, stop in stops.items()
    ]
    moved = await session.execute(*moves) if moves else 0
    if len(moves) > 1:  # only the last one's rows were counted
        moved = sum(row["max_id"] == stops[tag] for tag, row in (await _rows(session, stops)).items())
    if moved != len(moves):
        raise _not_one_row(requests[0].tag)
    return answers


async def _create(session: Session, counter: Counter) -> None:
    await session.require_fit(await session.table(TABLE))
    await session.create(TABLE, _COLUMNS)
    table, tag = await session.table(TABLE), session.quote(counter.tag)
    description = "NULL" if counter.description is None else session.quote(counter.description)
    session.may_repeat = False
    try:
        await session.execute(
            f"INSERT INTO {table} (biz_tag, max_id, step, description, update_time) "
            f"VALUES ({tag}, {counter.max_id:d}, {counter.step:d}, {description}, CURRENT_TIMESTAMP)"
        )
    except ConfigError:
        with suppress(ConfigError):  # the first error says it best
            for row in await session.fetch(f"SELECT biz_tag FROM {table} WHERE biz_tag = {tag}"):
                alike = f", which this database does not tell from {show(counter.tag)}"
                taken = (
                    f"the tag {show(row['biz_tag'])} already exists{alike * (row['biz_tag'] != counter.tag)}"
                )
                raise InvalidRequest(f"{taken}; it is unchanged") from None
        raise


async def _rows(session: Session, tags: Collection[str], ending: str = "") -> dict[str, Row]:
    rows: dict[str, Row] = {}
    query = f"""SELECT biz_tag, max_id, step FROM {await session.table(TABLE)}
        WHERE biz_tag IN ({", ".join(map(session.quote, tags))}) {ending}"""
    for row in await session.fetch(query) if tags else ():
        if (tag := row["biz_tag"]) in rows:
            raise _not_one_row(tag)
        if tag in tags:  # MySQL also matches tags that differ in case, accents or trailing spaces
            rows[tag] = row
    return rows


def _not_one_row(tag: str) -> ConfigError:
    return ConfigError(f"the counter {show(tag)} is not one row that can be updated: check {TABLE}'s key")
