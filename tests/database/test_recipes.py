"""The manual's recipes, as they are printed there."""

import itertools
import random
import re
import sqlite3
from datetime import UTC, datetime, timedelta

import ringid
from tests.database.test_functions import DEFAULT, GUIDE, install, run_script
from tests.harness.processes import ROOT
from tests.harness.run_page import python_blocks
from tests.harness.servers import init
from tests.sync.support import run_program


def recipe(page, words):
    (block,) = (block for block in python_blocks(ROOT / "docs/guide" / page) if words in block)
    return block


def poll(commits, new_rows):
    """The IDs that a poller finds while rows commit at the given times, and for two minutes more."""
    db, found = sqlite3.connect(":memory:"), [0]
    db.execute("CREATE TABLE events (id INTEGER PRIMARY KEY)")
    later = [(commits[-1][0] + timedelta(seconds=n), None) for n in range(120)]
    for now, id in commits + later:
        if id:
            db.execute("INSERT INTO events VALUES (?)", [id])
        found += [id for (id,) in new_rows(db, DEFAULT, found[-1], now)]
    db.close()
    return found[1:]


def test_the_poller_misses_no_row_through_a_fence(redis_server, redis_url):
    commits, chance = [], random.Random(1)

    def write(*nodes):
        for node in itertools.islice(itertools.cycle(nodes), 200):
            commits.append((datetime.now(UTC) + timedelta(seconds=chance.random()), node.next_id()))

    with ringid.SyncNode(redis_url, timeout=60) as running:
        write(running)
        redis_server.kill()
        redis_server.start()
        with ringid.SyncNode(redis_url, timeout=60) as new:
            write(running, new)
    assert DEFAULT.decode(commits[-1][1]).time > commits[-1][0] + timedelta(seconds=10)  # the fence
    commits.sort()
    exec(recipe("database.md", "def new_rows"), names := {})
    assert poll(commits, names["new_rows"]) == sorted(id for _, id in commits)

    def without_the_bound(db, layout, last, now):
        return db.execute("SELECT id FROM events WHERE id > ? ORDER BY id", [last])

    assert len(poll(commits, without_the_bound)) < len(commits)


def test_uuid_keys_become_ids_in_the_order_of_their_rows(postgres):
    install(postgres)
    postgres.execute(
        """
        CREATE TABLE users (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), created_at timestamptz NOT NULL);
        CREATE TABLE orders (user_id uuid REFERENCES users, was uuid);
        INSERT INTO users (created_at)
          SELECT timestamptz '2024-01-01Z' + n / 100 * interval '1 hour' FROM generate_series(1, 1000) n;
        INSERT INTO orders SELECT id, id FROM users
        """
    )
    run_script(postgres, re.search(r"```sql\n(BEGIN;.*?)```", GUIDE, re.DOTALL)[1])
    rows = postgres.execute("SELECT id, created_at FROM users JOIN orders ON id = user_id AND uuid = was")
    assert len(set(rows)) == 1000
    assert all(DEFAULT.decode(id).time == made for id, made in rows)


def test_one_table_keeps_another_layout(redis_url, monkeypatch):
    init(redis_url, namespace="tweets", layout="twitter")
    monkeypatch.setenv("RINGID_URL", redis_url)
    monkeypatch.setenv("RINGID_TIMEOUT", "60")
    exec(recipe("database.md", "next_tweet_id"), names := {"ringid": ringid})
    with names["tweets"], ringid.SyncNode() as usual:
        tweet, other = ringid.Layout.parse("twitter").decode(names["next_tweet_id"]()), usual.next_id()
    assert tweet.datacenter == 31 and abs(tweet.time - DEFAULT.decode(other).time) < timedelta(minutes=5)


def test_other_orms_save_each_row_once_under_an_id(tmp_path):
    program = """
import asyncio, re, sqlite3
from piccolo.engine.sqlite import SQLiteEngine

def check(file, table, first, second):
    db = sqlite3.connect(file)
    assert dict(db.execute(f"SELECT id, item FROM {table}")) == {first.id: "tea", second.id: ""}
    assert second.id > first.id > 2**53
    assert not re.search("[0-9]{9}", str(db.execute("SELECT sql FROM sqlite_master").fetchall()))
    print(file)

class B(PeeweeOrder):
    item = peewee.TextField(default="")

B.bind(peewee.SqliteDatabase("peewee"))
B.create_table()
(first := B()).save()
second = B.create()
for row in (first, B.get_by_id(first.id)):
    row.item = "tea"
    row.save()
check("peewee", "b", first, second)

class C(PiccoloOrder, db=SQLiteEngine("piccolo")):
    item = piccolo.columns.Text()

C.create_table().run_sync()
(first := C()).save().run_sync()
C.insert(second := C()).run_sync()
for row in (first, C.objects().get(C.id == first.id).run_sync()):
    row.item = "tea"
    row.save().run_sync()
check("piccolo", "c", first, second)

class A(TortoiseOrder):
    item = tortoise.fields.TextField(default="")

async def with_tortoise():
    await tortoise.Tortoise.init(db_url="sqlite://tortoise", modules={"models": ["__main__"]})
    try:
        await tortoise.Tortoise.generate_schemas()
        await (first := A()).save()
        await A.bulk_create([second := A()])
        for row in (first, await A.get(id=first.id)):
            row.item = "tea"
            await row.save()
    finally:
        await tortoise.Tortoise.close_connections()
    check("tortoise", "a", first, second)

asyncio.run(with_tortoise())
"""
    start = recipe("frameworks.md", "PeeweeOrder")
    output = run_program(tmp_path, start + program, RINGID_URL="memory://")
    assert output.split() == ["peewee", "piccolo", "tortoise"]
