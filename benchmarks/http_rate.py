"""Measures the HTTP routes with wrk, beside a constant reply from the same server.

One process, with a node on a real Redis, serves all three URLs. Rounds alternate between them, so that a
noisy machine slows each alike. Exits 1 if a target is missed.
Usage: python benchmarks/http_rate.py [--rounds 7] [--seconds 3]
"""

import argparse
import asyncio
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parents[1]))

from ringid.cli import common
from ringid.node import Node
from ringid.server.http import HttpServer
from ringid.server.http.replies import JSON, reply
from ringid.server.service import Service
from tests.harness.processes import Process, accepts, clean_env, free_port, program
from tests.harness.servers import RedisServer, init

CONNECTIONS = 50
BATCH = 1000
LEAST_SHARE = 0.85
LEAST_BATCH_RATE = 1_000_000
# A figure's name, its path, and what one reply counts for.
CASES = (("constant", "/constant", 1), ("id", "/v1/id", 1), ("ids", f"/v1/ids?count={BATCH}", BATCH))


async def constant(request, peer):
    """The headers and the size of a reply from /v1/id, through none of ringid's handling."""
    return reply(b'{"id":"924405428984446992"}', JSON)


async def serve(url, port):
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    async with Node(url) as node:
        server = HttpServer(Service(node.settings, node))
        server.app.routes["/constant"] = SimpleNamespace(answer=constant)
        await server.start(("127.0.0.1", port))
        await stopping.wait()
        await server.stop()


class Server(Process):
    def __init__(self, folder, url):
        self.port = free_port()
        command = [sys.executable, __file__, "--serve", url, self.port]
        super().__init__(command, Path(folder) / "server.log", env=clean_env())

    def is_ready(self):
        return accepts(self.port)


def wrk(url, seconds):
    """Replies a second. A run with any failed request has no figure."""
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "10s", url]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=seconds + 30).stdout
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"requests failed:\n{output}")
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])


def measure(rounds, seconds):
    """For each round: replies a second for "constant" and "id", and IDs a second for "ids"."""
    seconds = max(1, round(seconds))  # wrk takes whole seconds
    rates = {name: [] for name, _, _ in CASES}
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        init(redis.url)
        with Server(folder, redis.url) as server:
            for number in range(rounds):
                for name, path, worth in CASES[:: -1 if number % 2 else 1]:
                    rates[name].append(worth * wrk(f"http://127.0.0.1:{server.port}{path}", seconds))
    return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=3, help="for each URL in each round")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return common.run(serve(options.serve[0], int(options.serve[1])))
    rates = measure(options.rounds, options.seconds)
    for name, path, worth in CASES:
        low, middle, high = (pick(rates[name]) for pick in (min, statistics.median, max))
        unit = "replies" if worth == 1 else "IDs"
        print(f"{path:20} {middle:12,.0f} {unit} a second (median; {low:,.0f} to {high:,.0f})")
    share = statistics.median(ours / base for ours, base in zip(rates["id"], rates["constant"], strict=True))
    targets = {
        f"/v1/id has {share:.0%} of the constant reply's rate; the target is {LEAST_SHARE:.0%}": (
            share >= LEAST_SHARE
        ),
        f"batches give at least {LEAST_BATCH_RATE:,} IDs a second": (
            statistics.median(rates["ids"]) >= LEAST_BATCH_RATE
        ),
    }
    for target, is_met in targets.items():
        print("met:   " if is_met else "MISSED:", target)
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
