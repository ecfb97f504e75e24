"""`Serial.next()` beside the least that a number can cost: one bare statement, on a PostgreSQL that syncs."""

import time
from contextlib import closing

from benchmarks.rows import Row, alternate
from ringid.counters.serial import Serial
from tests.harness.databases import PostgresServer
from tests.harness.servers import ringid

ROUNDS = 7
BARE = "UPDATE bare SET n = n + 1 WHERE name = %s RETURNING n"


def _rate(call, seconds):
    call()
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        call()
        calls += 1
    return calls / elapsed


def numbers(bench):
    """One caller, on a PostgreSQL that syncs each commit, beside psycopg in autocommit mode."""

    with PostgresServer(bench.folder, "--fsync=on") as server, closing(server.connect()) as connection:
        if server.execute("SHOW fsync") != [("on",)]:
            raise RuntimeError("PostgreSQL is running without fsync")
        ringid("serial", "init", "--segments-url", server.url).check_returncode()
        server.execute(
            "CREATE TABLE bare (name text PRIMARY KEY, n bigint); INSERT INTO bare VALUES ('a', 0)"
        )
        orders = Serial("ORD-%Y%m%d-{n:06}{check}", segments_url=server.url)
        contenders = {
            "ours": lambda: _rate(orders.next, bench.seconds(1)),
            "bare": lambda: _rate(lambda: connection.execute(BARE, ["a"]).fetchone(), bench.seconds(1)),
        }
        got = alternate(contenders, bench.rounds(ROUNDS))
    peer = "psycopg `UPDATE … RETURNING`"
    return [Row("`Serial.next()` on PostgreSQL", "numbers/s", got["ours"], peer, got["bare"], at_least=0.33)]
