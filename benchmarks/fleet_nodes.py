"""Runs COUNT nodes on URL, each taking 10 IDs a second. It prints a line once all run."""

import asyncio
import sys

import ringid


async def main(url, count):
    nodes = [ringid.Node(url, timeout=60) for _ in range(count)]
    for first in range(0, count, 10):
        await asyncio.gather(*(node.start() for node in nodes[first : first + 10]))
    print(flush=True)
    ended = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
    while not ended.done():
        for node in nodes:
            await node.next_id()
        await asyncio.sleep(0.1)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
