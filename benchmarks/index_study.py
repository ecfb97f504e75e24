"""Inserts the same rows into InnoDB under four kinds of key, for docs/design/benchmarks.md.

The table, on a MariaDB of its own, has the key and a 200-byte value, and no other index. Auto-increment and
ringid keys are BIGINT, and UUIDs are BINARY(16). The ringid keys come from one node. All keys and statements
are made before the timing starts.

One connection inserts and commits 1,000 rows at a time into a new table. The kinds take turns. Each figure
is the median of the rounds, and its spread is half the distance from the lowest round to the highest.

O_DIRECT keeps the system's cache from standing in for the buffer pool. Nothing is synced to disk, and the
redo log has 512 MiB, so commits and checkpoints do not hide the cost of the index.

Size is data_length after ANALYZE TABLE. Page splits and pages read are the server-wide index_page_splits and
buffer_pool_reads in INNODB_METRICS. InnoDB also counts a split when it adds a page at the end, so increasing
keys show about one for each page.
"""

import argparse
import random
import sys
import tempfile
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from statistics import median

import ringid
from benchmarks import page
from benchmarks.rows import alternate, amount, table
from tests.harness.databases import MariaDbServer

SECTION = "index study"
ROWS, ROUNDS, POOL_MIB = 250_000, 3, 16
PAYLOAD_BYTES = 200
STATEMENT_ROWS = 1000
MIB = 2**20
BASELINE = "auto-increment"
USUAL_CLAIMS = {"UUIDv7": "over 90%", "UUIDv4": "50 to 70%"}


def _ringid_keys(count):
    with ringid.SyncNode("memory://") as node:
        return node.next_ids(count)


KEYS = {  # the column's type, and its values as SQL
    BASELINE: ("BIGINT AUTO_INCREMENT", lambda count: ["NULL"] * count),
    "ringid": ("BIGINT", _ringid_keys),
    "UUIDv7": ("BINARY(16)", lambda count: [f"x'{ringid.uuid7().hex}'" for _ in range(count)]),
    "UUIDv4": ("BINARY(16)", lambda count: [f"x'{uuid.uuid4().hex}'" for _ in range(count)]),
}


@dataclass
class Outcome:
    rows_per_second: float
    mib: float
    page_splits: int
    pages_read: int


def _metric(server, name):
    [(count,)] = server.execute("SELECT count FROM information_schema.innodb_metrics WHERE name = %s", [name])
    return count


def insert(server, kind, payloads):
    column, make_keys = KEYS[kind]
    rows = [f"({key},'{payload}')" for key, payload in zip(make_keys(len(payloads)), payloads, strict=True)]
    statements = [
        f"INSERT INTO study VALUES {','.join(rows[at : at + STATEMENT_ROWS])}".encode()
        for at in range(0, len(rows), STATEMENT_ROWS)
    ]
    server.execute(f"CREATE TABLE study (id {column} PRIMARY KEY, payload VARBINARY(255)) ENGINE=InnoDB")
    splits, reads = _metric(server, "index_page_splits"), _metric(server, "buffer_pool_reads")
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        began = time.perf_counter()
        inserted = sum(map(cursor.execute, statements))
        rate = inserted / (time.perf_counter() - began)
    splits, reads = (
        _metric(server, "index_page_splits") - splits,
        _metric(server, "buffer_pool_reads") - reads,
    )
    server.execute("ANALYZE TABLE study")
    [(size,)] = server.execute("SELECT data_length FROM information_schema.tables WHERE table_name = 'study'")
    server.execute("DROP TABLE study")
    print(f"{kind}: {rate:,.0f} rows/s", file=sys.stderr)
    return Outcome(rate, size / MIB, splits, reads)


def _with_range(rates):
    """A few rounds have no quartiles to speak of."""
    return f"{amount(median(rates), 'rows/s')} ±{(max(rates) - min(rates)) / 2 / median(rates):.0%}"


def results(outcomes):
    def middle(kind, figure):
        return median(getattr(outcome, figure) for outcome in outcomes[kind])

    headings = ("Key", "Insert rate", f"Of {BASELINE}", "Usual claim", "Size", "Page splits", "Pages read")
    lines = [
        (
            kind,
            _with_range([outcome.rows_per_second for outcome in outcomes[kind]]),
            f"{middle(kind, 'rows_per_second') / middle(BASELINE, 'rows_per_second'):.0%}",
            USUAL_CLAIMS.get(kind, ""),
            f"{middle(kind, 'mib'):,.0f} MiB",
            f"{middle(kind, 'page_splits'):,.0f}",
            f"{middle(kind, 'pages_read'):,.0f}",
        )
        for kind in outcomes
    ]
    return table(headings, lines)


def positive(text):
    if (number := int(text.replace(",", ""))) < 1:
        raise ValueError
    return number


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/index-study", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=positive, default=ROWS, help="default: %(default)s")
    parser.add_argument("--rounds", type=positive, default=ROUNDS, help="default: %(default)s")
    parser.add_argument("--pool-mib", type=positive, default=POOL_MIB, help="default: %(default)s")
    parser.add_argument("--no-write", action="store_true", help="only print the table")
    options = parser.parse_args()
    if not options.no_write:
        page.around_results(page.PAGE, SECTION)  # fail now, not after the run

    rng = random.Random(0)
    payloads = [rng.randbytes(PAYLOAD_BYTES // 2).hex() for _ in range(options.rows)]
    flags = [f"--innodb-buffer-pool-size={options.pool_mib}M", "--innodb-log-file-size=512M"]
    flags += ["--innodb-flush-method=O_DIRECT", "--innodb-monitor-enable=index_page_splits"]
    with tempfile.TemporaryDirectory() as folder, MariaDbServer(folder, *flags) as server:
        [(version, pool_bytes)] = server.execute("SELECT VERSION(), @@innodb_buffer_pool_size")
        outcomes = alternate({kind: partial(insert, server, kind, payloads) for kind in KEYS}, options.rounds)
    setup = f"Rows: {options.rows:,}. Buffer pool: {pool_bytes / MIB:.0f} MiB. Rounds: {options.rounds}."
    machine = page.machine(("ringid", "uuid-utils"), f"MariaDB {version.partition('-')[0]}")
    print(text := f"{results(outcomes)}\n\n{setup}\n{machine}")
    if not options.no_write:
        page.write_results(page.PAGE, text, SECTION)


if __name__ == "__main__":
    main()
