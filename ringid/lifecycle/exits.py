"""Calls a function when a process ends normally, so that recycled workers give their leases back."""

import atexit
import sys
from collections.abc import Callable


class _AfterHandlers:
    """atexit drops its arguments once every handler has run.

    A handler of our own would be the newest and so run first. An application's handler that saves a row
    would then take a new lease, which nothing gives back.
    """

    def __init__(self, closer: Callable[[], None]) -> None:
        self._closer = closer

    def __del__(self) -> None:
        self._closer()


def at_exit(closer: Callable[[], None]) -> None:
    """A forked child may inherit the call, and it may be made twice."""

    def hook_multiprocessing(_: object = None) -> None:
        from multiprocessing import parent_process, util

        if parent_process():
            util.Finalize(None, closer, exitpriority=-100)

    atexit.register(id, _AfterHandlers(closer))
    # Their children end without atexit. A process that has not imported them is no such child.
    if util := sys.modules.get("multiprocessing.util"):
        hook_multiprocessing()
        # A fork server's child imports the main module first, and only then learns that it is a child.
        util.register_after_fork(closer, hook_multiprocessing)
    if signals := sys.modules.get("celery.signals"):
        signals.worker_process_shutdown.connect(lambda **_: closer(), weak=False)
