"""Starts the driver processes together, follows them, and checks what they got.

A driver sends None when it is connected, waits for a word, sends its counts so far now and then, and ends
with its tally or an error. It stops when the pipe closes, so it never outlives the command for long.
"""

import asyncio
import gc
import multiprocessing
import signal
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from ringid.admin.load.driver import Driver, Tally
from ringid.admin.load.duplicates import find_duplicates
from ringid.admin.load.local import open_tasks
from ringid.admin.load.plan import Plan
from ringid.admin.load.remote import open_connections
from ringid.admin.load.report import Report, summarize
from ringid.admin.load.spill import Spill
from ringid.client.exchange import OtherProtocol
from ringid.errors import RingIdError

PROGRESS_S = 1.0
EXIT_WAIT_S = 10

Run = Callable[[Coroutine[Any, Any, Tally]], Tally]
Progress = Callable[[float, int, int], None]  # seconds, IDs and errors so far


def run_load(plan: Plan, run: Run, progress: Progress = lambda *_: None) -> Report:
    """`run` runs a coroutine on a new loop in each driver, so it must be a module's function."""
    try:
        with tempfile.TemporaryDirectory(prefix="ringid-load-") as folder:
            paths = [Path(folder, str(number)) for number in range(plan.processes)]
            with _drivers(plan, paths, run) as pipes:
                tallies = _follow(pipes, progress)
            return summarize(plan, tallies, find_duplicates(paths))
    except OtherProtocol as error:
        raise RingIdError(str(error)) from None
    except OSError as error:
        raise RingIdError(f"the run failed: {error}; its IDs were going to {tempfile.gettempdir()}") from None


@contextmanager
def _drivers(plan: Plan, paths: list[Path], run: Run) -> Iterator[list[Connection]]:
    context, pipes = multiprocessing.get_context("spawn"), []
    with ExitStack() as ending, ExitStack() as hanging_up:
        for number, path in enumerate(paths):
            ours, theirs = context.Pipe()
            pipes.append(hanging_up.enter_context(ours))
            process = context.Process(target=_main, args=(plan, number, path, run, theirs))
            with theirs:
                process.start()
            ending.callback(process.kill)
            ending.callback(process.join, EXIT_WAIT_S)
        yield pipes


def _follow(pipes: list[Connection], progress: Progress) -> list[Tally]:
    for pipe in pipes:
        _receive(pipe)
    for pipe in pipes:
        pipe.send(None)
    began, running, tallies = time.monotonic(), list(pipes), []
    counts: dict[Connection, tuple[int, int]] = {}
    while running:
        ready = wait(running)
        for pipe in [pipe for pipe in running if pipe in ready]:
            if isinstance(message := _receive(pipe), Tally):
                tallies.append(message)
                running.remove(pipe)
            else:
                counts[pipe] = message
        if len(counts) == len(pipes):
            ids, errors = map(sum, zip(*counts.values(), strict=True))
            progress(time.monotonic() - began, ids, errors)
            counts.clear()
    return tallies


def _receive(pipe: Connection) -> Any:
    try:
        message = pipe.recv()
    except (EOFError, ConnectionError):
        raise RingIdError("a driver process died, so its IDs cannot be checked") from None
    if isinstance(message, Exception):
        raise message
    return message


def _main(plan: Plan, number: int, path: Path, run: Run, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    outcome: Tally | Exception
    try:
        with closing(Spill(path)) as spill:
            outcome = run(_drive(plan, number, spill, pipe))
    except Exception as error:
        outcome = error
    with suppress(ConnectionError):
        pipe.send(outcome)


async def _drive(plan: Plan, number: int, spill: Spill, pipe: Connection) -> Tally:
    driver = Driver(plan, number, spill)
    async with (open_connections if plan.wire else open_tasks)(plan, number, driver):
        gc.freeze()  # a full collection over thousands of connections would count as latency
        pipe.send(None)
        await asyncio.to_thread(pipe.recv)
        running = asyncio.create_task(driver.run())
        while not (await asyncio.wait([running], timeout=PROGRESS_S))[0]:
            pipe.send((driver.tally.ids, driver.tally.errors.total()))
        await running
    return driver.tally
