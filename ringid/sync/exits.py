"""Gives leases back when a process ends normally, so that recycled workers do not use up the pool."""

import atexit
import os
import sys
from collections.abc import Callable

_closers: dict[Callable[[], None], int] = {}  # each with the process that it belongs to
_hooked_pid: int | None = None


def at_exit(closer: Callable[[], None]) -> None:
    global _hooked_pid
    _closers[closer] = os.getpid()
    if _hooked_pid != os.getpid():
        _hooked_pid = os.getpid()
        atexit.register(_run)
        # Their children end without atexit. A process that has not imported them is no such child.
        if multiprocessing := sys.modules.get("multiprocessing.util"):
            multiprocessing.Finalize(None, _run, exitpriority=-100)
        if celery := sys.modules.get("celery.signals"):
            celery.worker_process_shutdown.connect(_run, weak=False)


def forget(closer: Callable[[], None]) -> None:
    _closers.pop(closer, None)


def _run(**_: object) -> None:
    for closer, pid in list(_closers.items()):
        if pid == os.getpid():
            closer()
