"""Leaf's table, and every statement that ringid runs on it.

`max_id` is the next ID that nobody has. A segment is `[old max_id, new max_id)`, read and moved under the
row's lock, which Leaf's UPDATE takes too. The sum is done in Python: SQLite would overflow to a float.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import CreateTable

from ringid._util.values import show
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
from ringid.counters.durability import require_durable
from ringid.errors import ConfigError, InvalidRequest, RingIdError, Unavailable
from ringid.sql.database import Database
from ringid.sql.failures import MissingTable

LEAF_ALLOC = sa.Table(
    "leaf_alloc",
    sa.MetaData(),
    sa.Column("biz_tag", sa.String(MAX_TAG_LENGTH), primary_key=True),
    sa.Column("max_id", sa.BigInteger, nullable=False, server_default=sa.text("1")),
    sa.Column("step", sa.Integer, nullable=False),
    sa.Column("description", sa.String(MAX_DESCRIPTION_LENGTH)),
    sa.Column("update_time", sa.TIMESTAMP, nullable=False, server_default=sa.func.current_timestamp()),
    mysql_engine="InnoDB",
    mysql_charset="utf8mb4",
    mysql_collate="utf8mb4_bin",
)
_column = LEAF_ALLOC.c
_COUNTERS = sa.select(_column.biz_tag, _column.max_id, _column.step, _column.description)
_MOVE = (
    LEAF_ALLOC.update()
    .where(_column.biz_tag == sa.bindparam("tag"), _column.max_id == sa.bindparam("start"))
    .values(max_id=sa.bindparam("stop"), update_time=sa.func.now())
)


class Table(Counters):
    def __init__(self, database: Database) -> None:
        self.database = database
        if database.dialect == "mysql":
            self.most_requests = 16  # its driver makes a round trip for each row

    async def allocate(self, requests: Sequence[SegmentRequest], *, waits: bool) -> list[Answer]:
        try:
            return await self.database.run(lambda db: _allocate(db, requests, waits), writes=True)
        except MissingTable:
            return [no_table(request.tag) for request in requests]

    async def tags(self) -> set[str] | None:
        rows = await self._read(sa.select(_column.biz_tag))
        return None if rows is None else {row[0] for row in rows}

    async def counters(self) -> list[Counter]:
        rows = await self._read(_COUNTERS) or ()
        return sorted((Counter(*row) for row in rows), key=lambda row: str(row.tag))

    async def close(self) -> None:
        await self.database.close()

    def delay_cause(self) -> str:
        return self.database.delay_cause()

    async def _read(self, query: "sa.Select[*tuple[Any, ...]]") -> list[Any] | None:
        try:
            rows = await self.database.run(lambda db: list(db.execute(query.limit(MAX_TAGS + 1))))
        except MissingTable:
            return None
        if len(rows) > MAX_TAGS:
            raise ConfigError(f"leaf_alloc has too many tags: at most {MAX_TAGS:,} are allowed")
        return rows

    async def create(self, counter: Counter) -> None:
        """The INSERT comes first, so that a user who may not make tables can still add a tag."""
        if await self._insert(counter):
            return
        failure: RingIdError = Unavailable("leaf_alloc was dropped just after it was made")
        try:
            await self.database.run(lambda db: db.execute(CreateTable(LEAF_ALLOC)), creates=True)
        except RingIdError as error:
            failure = error  # harmless if another process has just made the table
        if not await self._insert(counter):
            raise failure

    async def _insert(self, counter: Counter) -> bool:
        try:
            await self.database.run(lambda db: _insert(db, counter), writes=True)
        except MissingTable:
            return False
        return True


def _insert(db: sa.Connection, counter: Counter) -> None:
    row = {"biz_tag": counter.tag, "max_id": counter.max_id, "step": counter.step}
    try:
        db.execute(
            LEAF_ALLOC.insert().values(**row, description=counter.description, update_time=sa.func.now())
        )
    except sa.exc.IntegrityError:
        db.rollback()
        taken = db.scalar(sa.select(_column.biz_tag).where(_column.biz_tag == counter.tag))
        if taken is None:
            raise
        alike = (
            "" if taken == counter.tag else f", which this database does not tell from {show(counter.tag)}"
        )
        raise InvalidRequest(f"the tag {show(taken)} already exists{alike}; it is unchanged") from None


def _allocate(db: sa.Connection, requests: Sequence[SegmentRequest], waits: bool) -> list[Answer]:
    require_durable(db, LEAF_ALLOC)
    tags = {request.tag for request in requests}
    locking = _COUNTERS.order_by(_column.biz_tag).with_for_update(skip_locked=not waits and _can_skip(db))
    rows = _rows(db, locking, tags)
    locked_by_others = _rows(db, _COUNTERS, tags - rows.keys())
    stops: dict[str, int] = {}
    outcomes: list[Answer] = []
    for request in requests:
        if not (row := rows.get(request.tag)):
            outcomes.append(None if request.tag in locked_by_others else unknown_tag(request.tag))
            continue
        try:
            segment = next_segment(request, stops.get(request.tag, row.max_id), row.step)
        except RingIdError as error:
            outcomes.append(error)
        else:
            stops[request.tag] = segment.stop
            outcomes.append((segment, row.step))
    if stops:
        moves = [{"tag": tag, "start": rows[tag].max_id, "stop": stop} for tag, stop in stops.items()]
        if (moved := db.execute(_MOVE, moves).rowcount) < 0:  # asyncpg counts the rows of one move only
            moved = sum(row.max_id == stops[tag] for tag, row in _rows(db, _COUNTERS, set(stops)).items())
        if moved != len(stops):
            raise _not_one_row(requests[0].tag)
    return outcomes


def _rows(db: sa.Connection, query: "sa.Select[*tuple[Any, ...]]", tags: set[str]) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    for row in db.execute(query.where(_column.biz_tag.in_(tags))) if tags else ():
        if row.biz_tag in rows:
            raise _not_one_row(row.biz_tag)
        if row.biz_tag in tags:  # MySQL also matches tags that differ in case, accents or trailing spaces
            rows[row.biz_tag] = row
    return rows


def _can_skip(db: sa.Connection) -> bool:
    """Whether the server knows SKIP LOCKED."""
    since = (10, 6) if getattr(db.dialect, "is_mariadb", False) else (8, 0, 1)
    return db.dialect.name != "mysql" or (db.dialect.server_version_info or ()) >= since


def _not_one_row(tag: str) -> ConfigError:
    return ConfigError(f"the counter {show(tag)} is not one row that can be updated: check leaf_alloc's key")
