"""Real threads, and waits that hold up only their caller, also once gevent has patched `threading`.

asyncio notes its running loop for each real thread. A loop on a greenlet would so appear to run in every
other greenlet, where Django refuses to use its database and `asyncio.run` fails.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ringid.lifecycle import forks
from ringid.lifecycle.cpython import Empty, RealQueue
from ringid.lifecycle.locks import unpatched

JOIN_CHECK_S = 0.001


def _gevent() -> Any:
    """The package, if it has patched this process. That may happen at any time, as in gunicorn's workers."""
    is_patched = getattr(sys.modules.get("gevent.monkey"), "is_module_patched", None)
    return sys.modules["gevent"] if is_patched and any(map(is_patched, ("threading", "socket"))) else None


class Wakeup:
    """Whoever made it waits for it, and any thread sends it. Neither holds a lock."""

    def __init__(self) -> None:
        self.send: Callable[[], object]
        self._wait: Callable[..., object]
        gevent = None if forks.is_under_way() else _gevent()  # a child's hub is still its parent's
        if gevent and gevent.getcurrent() is not (hub := gevent.get_hub()):
            event = gevent.event.Event()
            self.send, self._wait = partial(hub.loop.run_callback_threadsafe, event.set), event.wait
        else:
            queue = RealQueue()
            self.send, self._wait = partial(queue.put, None), queue.get

    def wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._wait(timeout=seconds)


def start(work: Callable[[], object], name: str) -> Callable[[], None]:
    """Run `work` on a daemon thread, and return a function that waits for its end."""
    gevent = _gevent()
    if not gevent and not forks.is_any_under_way():  # in a child, `threading` may yet forget its threads
        thread = threading.Thread(target=work, name=name, daemon=True)
        thread.start()
        return thread.join
    ended = []

    def run() -> None:
        try:
            work()
        finally:
            ended.append(True)
            if gevent:
                gevent.get_hub().destroy(destroy_loop=True)  # this thread's, which holds descriptors

    def join() -> None:
        while not ended:
            Wakeup().wait(JOIN_CHECK_S)

    unpatched("_thread", "start_new_thread")(run, ())
    return join
