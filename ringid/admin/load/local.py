"""Callers that are tasks, on a node or on segment counters in this process."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from time import perf_counter_ns

from ringid.admin.load.driver import Caller, Driver
from ringid.admin.load.plan import Plan
from ringid.admin.load.wires import Reply
from ringid.errors import RingIdError
from ringid.node import Node

TURN_NS = 1_000_000  # a call that finds an ID does not yield, so a task gives way after this long

Take = Callable[[], Awaitable[Reply]]


@asynccontextmanager
async def open_tasks(plan: Plan, process: int, driver: Driver) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        take: Take
        if plan.tag is None:
            node = await stack.enter_async_context(Node(**plan.given))
            take = node.next_id if plan.batch == 1 else partial(node.next_runs, plan.batch)
        else:
            from ringid.counters import Segments

            settings = plan.settings()
            counters = Segments(settings.segments_url, timeout=settings.timeout)
            await stack.enter_async_context(counters)
            await counters.warm(plan.tag)
            one, many = partial(counters.next_id, plan.tag), partial(counters.next_runs, plan.tag, plan.batch)
            take = one if plan.batch == 1 else many
        for _ in plan.connections_of(process):
            driver.callers.append(caller := _Task())
            stack.callback(asyncio.create_task(caller.run(driver, take)).cancel)
        await asyncio.sleep(0)
        yield


class _Task(Caller):
    def __init__(self) -> None:
        self._woken = asyncio.Event()

    def send(self, due_ns: int, now_ns: int) -> None:
        self.due_ns = due_ns
        self._woken.set()

    async def run(self, driver: Driver, take: Take) -> None:
        try:
            while True:
                self._woken.clear()
                driver.idle.append(self)
                await self._woken.wait()
                await self._take_while_due(driver, take)
        except Exception as error:
            driver.stop(error)

    async def _take_while_due(self, driver: Driver, take: Take) -> None:
        turn_ends_ns = 0
        while self.due_ns:
            try:
                reply = await take()
            except RingIdError as error:
                now_ns = perf_counter_ns()
                driver.note_error(error)
            else:
                now_ns = perf_counter_ns()
                driver.note_ids(self, reply)
            driver.finish(self, now_ns)
            if now_ns > turn_ends_ns:
                await asyncio.sleep(0)
                turn_ends_ns = perf_counter_ns() + TURN_NS
            self.due_ns = driver.claim(perf_counter_ns())
