"""Keeps eight processes taking IDs of the tag "order", each into FOLDER/PID.ids, for at most two minutes.

They are forked so that the imports are paid for once. Usage: takers.py URL FOLDER
"""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from ringid.counters import Segments, buffer
from ringid.errors import Unavailable


async def take(url, folder, until_mono):
    async with Segments(url) as segments:
        with (Path(folder) / f"{os.getpid()}.ids").open("w", buffering=1) as record:
            while time.monotonic() < until_mono:
                with suppress(Unavailable):
                    print(await segments.next_id("order"), file=record)
                    print(*await segments.next_ids("order", 3), sep="\n", file=record)
                await asyncio.sleep(0.01)


def main(url, folder):
    buffer.MAX_STEP = 20  # so that they contend for the row all the time
    Segments(url)  # loads the driver
    until_mono, living = time.monotonic() + 120, 0
    while time.monotonic() < until_mono:
        if living == 8:
            os.wait()
            living -= 1
        elif os.fork():
            living += 1
        else:
            return asyncio.run(take(url, folder, until_mono))


if __name__ == "__main__":
    main(*sys.argv[1:])
