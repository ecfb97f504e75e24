"""One run: the faults, then proof that every node serves again, then the checkers' verdicts."""

import asyncio
import time
from collections import Counter

from ringid import Client, Unavailable
from tests.harness.chaos import decks, terms
from tests.harness.chaos.stage import open_stage

RECOVERY_LIMIT_S = 60
# What the nodes log shows that the faults reached them.
SIGNS = {
    "claims": "leased worker ID",
    "leases lost": "lost the lease",
    "fences": "wrote a fence",
    "large clock steps seen": "the wall clock stepped by",
    "silent losses noticed": "lost writes without a sign",
    "tracebacks": "Traceback",
}


async def run(folder, seed, seconds, store="redis", deck=None, old_nodes=0):
    async with open_stage(folder, store, old_nodes) as stage:
        done = await _inject(stage, decks.plan(deck or decks.DECKS[store], seed, seconds), seconds)
        stuck = await _stop_those_that_serve(stage)
        caller_code = await asyncio.to_thread(stage.caller.stop)
        for host in stage.hosts:
            host.kill()
        report = {name: checker.verdict() for name, checker in stage.checkers.items()}
        logs = "".join(host.node.output() for host in stage.hosts)
    seen = {name: logs.count(sign) for name, sign in SIGNS.items()}
    failures = {
        "an ID was issued twice": report["ringid"]["duplicates"],
        "a node's IDs went down": report["ringid"]["out_of_order"],
        f"nodes {stuck} did not serve again": stuck,
        "the caller got an error other than Unavailable": caller_code,
        "a node logged a traceback": seen["tracebacks"],
    }
    return report | {"faults": done, "seen": seen, "failures": [text for text in failures if failures[text]]}


async def _inject(stage, plan, seconds):
    began, done = time.monotonic(), Counter()
    with (stage.folder / "faults.log").open("w", buffering=1) as log:
        async with asyncio.TaskGroup() as tasks:
            for at_s, fault, index, rng in plan:
                await asyncio.sleep(began + at_s - time.monotonic())
                host = stage.hosts[index]
                print(time.strftime("%X"), fault.__name__, host.node.log.name, file=log)
                tasks.create_task(fault(stage, host, rng))
                done[fault.__name__.replace("_", " ")] += 1
            await asyncio.sleep(began + seconds - time.monotonic())
    return done


async def _stop_those_that_serve(stage):
    """There are too few worker IDs for all, so those that serve make room. Returns the nodes left over."""
    left, give_up = list(stage.hosts), time.monotonic() + RECOVERY_LIMIT_S
    while left and time.monotonic() < give_up:
        answers = await asyncio.gather(*(_serves(stage, host) for host in left))
        serving = [host for host, serves in zip(left, answers, strict=True) if serves]
        if len(serving) >= min(terms.WORKERS, len(left)):
            await asyncio.gather(*(asyncio.to_thread(host.stop) for host in serving))
            left = [host for host in left if host not in serving]
    return [host.index for host in left]


async def _serves(stage, host):
    try:
        async with Client(host.node.url, timeout=2) as client:
            terms.record(stage.checkers["ringid"].pipe, "-", [await client.next_id()])
    except Unavailable:
        return False
    return True
