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

from ringid.counters import Segments
from tests.counters.support import Proxy, take_steadily
from tests.harness.databases import MariaDbServer, PostgresServer

DELAY_SECONDS = 0.05
IDS_PER_SECOND = 50_000
# The step doubles with each fetch, and the load makes up for each wait, which takes about eight fetches.
ADAPT_SECONDS = 10


async def measure(server, seconds):
    async with Proxy(server, DELAY_SECONDS) as proxy, Segments(proxy.url, timeout=30) as segments:
        await segments.create("order")
        began = time.monotonic()
        await segments.warm("order")
        print(f"{type(server).__name__}: the first fetch took {time.monotonic() - began:.2f} s")
        began, waits, late_waits = time.monotonic(), 0, 0
        load = asyncio.create_task(take_steadily(segments, "order", IDS_PER_SECOND, ADAPT_SECONDS + seconds))
        while not load.done():
            await asyncio.sleep(0.05)
            [status], elapsed = segments.status(), time.monotonic() - began
            if status["waits"] > waits:
                print(f"  a call waited at {elapsed:.1f} s, with the step at {status['step']:,}")
                late_waits += status["waits"] - waits if elapsed > ADAPT_SECONDS else 0
                waits = status["waits"]
        print(
            f"  {load.result():,} IDs at {load.result() / elapsed:,.0f} a second; {late_waits} calls waited "
            f"after the first {ADAPT_SECONDS} s; the step ended at {status['step']:,}"
        )
        return late_waits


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
