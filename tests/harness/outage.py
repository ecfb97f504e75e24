"""Kills Redis under nodes with default settings, and brings it back with its data or empty."""

import argparse
import asyncio
import logging
import sys
import tempfile
import time
from dataclasses import dataclass

from ringid import Node, RingIdError, admin
from ringid.node.keeper import MAX_RENEWAL_S
from tests.harness.servers import RedisServer

PAUSE_S = 0.002
AFTER_S = 10  # beyond the end of the window that a node held when Redis died
BATCHES = {"light": 1, "flat out": 100_000}  # the second asks for more than the layout gives, and so borrows


@dataclass
class Caller:
    calls: int = 0
    refused: int = 0
    ids: int = 0
    out_of_order: int = 0
    slowest_s: float = 0

    async def call(self, node, batch, until):
        last = -1
        while (began := time.monotonic()) < until:
            self.calls += 1
            try:
                for run in await node.next_runs(batch):
                    self.ids += len(run)
                    self.out_of_order += run[0] <= last
                    last = run[-1]
            except RingIdError:
                self.refused += 1
            self.slowest_s = max(self.slowest_s, time.monotonic() - began)
            await asyncio.sleep(PAUSE_S)


async def run(folder, outage_s, keeps_data):
    """For each kind of caller: what it saw, and its node's final status."""
    with RedisServer(folder, "--appendonly", "yes" if keeps_data else "no") as redis:
        await admin.init(redis.url, assume_new=True)
        async with Node(redis.url) as light, Node(redis.url) as busy, asyncio.TaskGroup() as tasks:
            nodes = dict(zip(BATCHES, (light, busy), strict=True))
            callers = {name: Caller() for name in nodes}
            lead_s = MAX_RENEWAL_S - 0.2  # just before a renewal, when the least of the lease is left
            until = time.monotonic() + lead_s + max(light.settings.lease, outage_s) + AFTER_S
            calls = [
                tasks.create_task(callers[name].call(nodes[name], BATCHES[name], until)) for name in nodes
            ]
            await asyncio.sleep(lead_s)
            redis.kill()
            await asyncio.sleep(outage_s)
            await asyncio.to_thread(redis.start)
            await asyncio.wait(calls)
            return {name: (callers[name], nodes[name].status()) for name in nodes}


async def _both(outage_s):
    with tempfile.TemporaryDirectory() as folder:
        return await asyncio.gather(run(folder, outage_s, True), run(folder, outage_s, False))


def main():
    parser = argparse.ArgumentParser(prog="scripts/outage", description=__doc__)
    parser.add_argument("--seconds", type=float, default=45, help="how long Redis is down; default: 45")
    outage_s = parser.parse_args().seconds
    if not 4 <= outage_s <= 600:
        parser.error("expected 4 to 600 seconds")
    logging.getLogger("ringid").setLevel(logging.ERROR)
    passed = True
    for how, results in zip(("with its data", "empty"), asyncio.run(_both(outage_s)), strict=True):
        print(f"Redis down for {outage_s:g} s, and back {how}")
        for name, (caller, status) in results.items():
            print(
                f"  {name:8} {caller.calls:7,} calls, {caller.refused} refused, slowest "
                f"{caller.slowest_s * 1000:.0f} ms; {caller.ids:,} IDs, {caller.out_of_order} out of order; "
                f"{status['renewal_failures']} failed renewals, {status['fences']} fence"
            )
            passed &= not caller.refused and not caller.out_of_order
            passed &= bool(status["ready"] and status["renewal_failures"] and status["fences"])
    print("passed" if passed else "FAILED")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
