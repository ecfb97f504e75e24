"""A network on loopback that can be split in two.

Each server announces the port of a relay, and connects from an address of its own, so a relay knows both
ends. A client counts as `STRANDED` if it logs in as that user. What would cross the split waits, as in TCP.
"""

import asyncio
import threading
from contextlib import suppress
from functools import partial

from tests.harness.processes import free_port

STRANDED = "stranded"
CHUNK_BYTES = 65_536


class Network:
    """It has a thread of its own, since those who use it block. `apart` holds the smaller side's names."""

    def __init__(self):
        self.apart = set()
        self._names = (f"127.0.0.{number}" for number in range(2, 255))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._listeners, self._relays = [], set()

    def new_name(self):
        """The address from which a server is to connect."""
        return next(self._names)

    def expose(self, name, port):
        """The port at which others reach that server's `port`."""
        public_port = free_port()
        accept = partial(self._accept, name, port)
        self._listeners.append(self._run(asyncio.start_server(accept, "127.0.0.1", public_port)))
        return public_port

    def _accept(self, name, port, reader, writer):
        relay = self._loop.create_task(self._relay(name, port, reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.close())

    async def _relay(self, name, port, from_client, to_client):
        with suppress(OSError):
            first = await from_client.read(CHUNK_BYTES)
            is_stranded = f"\n{STRANDED}\r".encode() in first
            ends = {name, STRANDED if is_stranded else to_client.get_extra_info("peername")[0]}
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            try:
                await asyncio.gather(
                    self._pump(ends, from_client, to_server, first), self._pump(ends, from_server, to_client)
                )
            finally:
                to_server.close()

    async def _pump(self, ends, reader, writer, chunk=b""):
        with suppress(OSError):
            while chunk := chunk or await reader.read(CHUNK_BYTES):
                while 0 < len(ends & self.apart) < len(ends):
                    await asyncio.sleep(0.1)
                writer.write(chunk)
                chunk = b""
                await writer.drain()
        writer.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _close(self):
        for listener in self._listeners:
            listener.close()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.sleep(0)  # a transport closes its socket on the next turn

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
