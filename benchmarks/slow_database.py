"""Takes a steady 50,000 segment IDs a second from databases 50 ms away, and counts the calls that wait.

A proxy on loopback delays every request, those of the handshake too. Exits 1 if a call waits after the step
has adapted. Usage: python benchmarks/slow_database.py [--seconds 30]
"""

import argparse
import asyncio
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ringid.segments import Segments
from tests.harness.databases import MariaDbServer, PostgresServer
from tests.segments.support import Proxy, take_steadily

DELAY_SECONDS = 0.05
IDS_PER_SECOND = 50_000
ADAPT_SECONDS = 5


async def measure(server, seconds):
    async with Proxy(server, DELAY_SECONDS) as proxy, Segments(proxy.url, timeout=30) as segments:
        await segments.create("order")
        began = time.monotonic()
        await segments.warm("order")
        print(f"{type(server).__name__}: the first fetch took {time.monotonic() - began:.2f} s")
        await take_steadily(segments, "order", IDS_PER_SECOND, ADAPT_SECONDS)
        [before], began = segments.status(), time.monotonic()
        print(
            f"  adapting: {before['waits']} calls waited, and the step grew from 1,000 to {before['step']:,}"
        )
        taken = await take_steadily(segments, "order", IDS_PER_SECOND, seconds)
        [after], rate = segments.status(), taken / (time.monotonic() - began)
        waits = after["waits"] - before["waits"]
        print(f"  adapted: {waits} of {taken:,} calls waited, at {rate:,.0f} IDs/s; step {after['step']:,}")
        return waits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long to measure each database")
    seconds, waits = parser.parse_args().seconds, 0
    for kind in (PostgresServer, MariaDbServer):
        with tempfile.TemporaryDirectory() as folder, kind(folder) as server:
            waits += asyncio.run(measure(server, seconds))
    return int(waits > 0)


if __name__ == "__main__":
    sys.exit(main())
