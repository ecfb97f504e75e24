"""Gives leases back when a process ends normally, so that recycled workers do not use up the pool."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack

_closers: dict[Callable[[], None], int] = {}  # each with the process that it belongs to
_hooked_pid: int | None = None


class _AfterHandlers:
    """atexit drops its arguments once every handler has run.

    A handler of our own would be the newest and so run first. An application's handler that saves a row
    would then take a new lease, which nothing gives back.
    """

    def __del__(self) -> None:
        _run()


def at_exit(closer: Callable[[], None]) -> None:
    global _hooked_pid
    _closers[closer] = os.getpid()
    if _hooked_pid == os.getpid():
        return
    _hooked_pid = os.getpid()
    atexit.register(id, _AfterHandlers())
    # Their children end without atexit. A process that has not imported them is no such child.
    if util := sys.modules.get("multiprocessing.util"):
        _hook_multiprocessing()
        # A fork server's child imports the main module first, and only then learns that it is a child.
        util.register_after_fork(_run, _hook_multiprocessing)
    if signals := sys.modules.get("celery.signals"):
        signals.worker_process_shutdown.connect(_run, weak=False)


def forget(closer: Callable[[], None]) -> None:
    _closers.pop(closer, None)


def _hook_multiprocessing(_: object = None) -> None:
    from multiprocessing import parent_process, util

    if parent_process():
        util.Finalize(None, _run, exitpriority=-100)


def _run(**_: object) -> None:
    with ExitStack() as closing:  # one that fails does not stop the rest
        for closer, pid in _closers.copy().items():
            if pid == os.getpid():
                closing.callback(closer)
