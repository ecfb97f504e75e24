"""Replace each old key with the ID for its row's time.

Each batch is one transaction, which moves its rows together with the columns that refer to them. So after
an interruption, `alembic upgrade head` goes on from the first row that still has an old key.
"""

import itertools
from datetime import UTC, timedelta

import sqlalchemy as sa
from alembic import op

import ringid

revision = "ringid_fill_ids"
down_revision = "ringid_widen_keys"

BATCH = 1000
ZONE = UTC  # of the times that the database gives without one
REFERRED_TO_BY = {"orders": [("items", "order_id")], "items": []}  # each such column needs an index


def upgrade():
    layout = ringid.Settings.load().layout
    with op.get_context().autocommit_block(), op.get_bind().engine.connect() as db:
        for name, references in REFERRED_TO_BY.items():
            table = sa.table(name, sa.column("id", sa.BigInteger), sa.column("created_at", sa.DateTime))
            last = -(2**63)
            while rows := db.execute(
                sa.select(table)
                .where(table.c.id > last, table.c.id < layout.fallback_limit)
                .order_by(table.c.id)
                .limit(BATCH)
            ).all():
                move(db, name, references, choose_ids(db, layout, table, rows))
                db.commit()
                last = rows[-1].id


def choose_ids(db, layout, table, rows):
    """Map each old key to a free ID. A row whose ID is taken moves on by a tick."""
    rows = [(key, time.replace(tzinfo=time.tzinfo or ZONE)) for key, time in rows]
    chosen, taken = {}, set()
    for ticks in itertools.count():
        delay = timedelta(milliseconds=ticks * layout.tick_ms)
        wanted = {key: layout.id_at(time + delay, key) for key, time in rows if key not in chosen}
        if not wanted:
            return chosen
        taken.update(db.scalars(sa.select(table.c.id).where(table.c.id.in_(wanted.values()))))
        for key, id in wanted.items():
            if id not in taken:
                chosen[key] = id
                taken.add(id)


def move(db, name, references, ids):
    old_keys = sa.table(f"{name}_old_keys", sa.column("old_key"), sa.column("id"))
    db.execute(old_keys.insert(), [{"old_key": key, "id": id} for key, id in ids.items()])
    for table_name, column_name in [(name, "id"), *references]:
        table = sa.table(table_name, sa.column(column_name, sa.BigInteger))
        column = table.c[column_name]
        new_id = sa.select(old_keys.c.id).where(old_keys.c.old_key == column).scalar_subquery()
        db.execute(table.update().where(column.between(min(ids), max(ids))).values({column: new_id}))
