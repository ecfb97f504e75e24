"""A TCP proxy on loopback that can cut, delay and mute its connections."""

import asyncio
from contextlib import suppress

from tests.harness.processes import free_port

CHUNK_BYTES = 65_536


class Proxy:
    """Set `delay_s` to hold each chunk back, and `is_mute` to pass requests on but lose the replies."""

    def __init__(self, target_port):
        self.port = free_port()
        self.delay_s = 0
        self.is_mute = False
        self._is_cut = False
        self._target_port = target_port
        self._relays = set()

    def cut(self):
        """Break every connection, and each new one until `mend`."""
        self._is_cut = True
        for relay in self._relays:
            relay.cancel()

    def mend(self):
        self._is_cut, self.is_mute, self.delay_s = False, False, 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader, writer):
        relay = asyncio.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.close())

    async def _relay(self, from_client, to_client):
        if self._is_cut:
            return
        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
            try:
                # Each direction ends by itself, so a request still arrives after its sender has given up.
                await asyncio.gather(
                    self._pump(from_client, to_server, False), self._pump(from_server, to_client, True)
                )
            finally:
                to_server.close()

    async def _pump(self, reader, writer, carries_replies):
        is_lost = False  # once bytes are missing, nothing after them may arrive
        with suppress(OSError):
            while chunk := await reader.read(CHUNK_BYTES):
                is_lost |= carries_replies and self.is_mute
                if self.delay_s:
                    await asyncio.sleep(self.delay_s)
                if not is_lost:
                    writer.write(chunk)
                    await writer.drain()
        writer.close()
