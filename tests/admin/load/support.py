"""Servers whose replies a test dictates, and short runs against them."""

import socketserver
import threading
from contextlib import contextmanager, suppress

import msgpack

from ringid.admin.load.plan import Plan
from ringid.admin.load.processes import run_load
from ringid.cli.common import run

HANG_UP, SILENCE = object(), object()


@contextmanager
def scripted_server(script):
    """`script()` is called for each connection, and yields a result, an error or bytes for each request."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            answers = None
            with suppress(ConnectionError):
                while request := self.request.recv(4096):
                    answers = answers or script()
                    if (answer := next(answers)) is HANG_UP:
                        return
                    if answer is not SILENCE:
                        self.request.sendall(_pack(msgpack.unpackb(request)[1], answer))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def _pack(msgid, answer):
    if isinstance(answer, Exception):
        return msgpack.packb([1, msgid, [answer.code, str(answer)], None])
    return answer if isinstance(answer, bytes) else msgpack.packb([1, msgid, None, answer])


def load(url, given=None, **shape):
    return run_load(
        Plan.for_url(url, {"timeout": 60} | (given or {}), **{"connections": 1, "duration_s": 0.3} | shape),
        run,
    )
