"""Takes IDs over TCP and records each one: a client for each node, and one that fails over among them."""

import asyncio
import signal
import sys
import time
from pathlib import Path

from ringid import Client, Unavailable
from tests.harness.chaos import terms

BATCH = 2000
TIMEOUT_S = 2
ROAMING_PAUSE_S = 0.05


async def _stay(client, index, life_file, pipe, stopping):
    """Order is promised within one life of a node, which the file names."""
    while not stopping.is_set():
        life = life_file.read_text()
        if ids := await _take(client, BATCH):
            terms.record(pipe, life if life == life_file.read_text() else "-", ids)
        await asyncio.sleep(terms.pause_s(time.monotonic(), index, BATCH))


async def _roam(client, pipe, stopping):
    while not stopping.is_set():
        if ids := await _take(client, 1):
            terms.record(pipe, "-", ids)
        await asyncio.sleep(ROAMING_PAUSE_S)


async def _take(client, count):
    """Any error but `Unavailable` ends the process, and so fails the run."""
    try:
        return await client.next_ids(count)
    except Unavailable:
        return []


async def main(pipe, addresses, life_files):
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    roamer, *clients = (
        Client(f"tcp://{hosts}", timeout=TIMEOUT_S) for hosts in (",".join(addresses), *addresses)
    )
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_roam(roamer, pipe, stopping))
        for index, client in enumerate(clients):
            tasks.create_task(_stay(client, index, Path(life_files[index]), pipe, stopping))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2::2], sys.argv[3::2]))
