"""asyncio on virtual time: a sleep costs nothing, and the same program always runs in the same order.

`run_virtual(coroutine)` stands in for `asyncio.run`. Inside it, `loop.time` is the monotonic clock and
`loop.wall` the wall clock to inject. Several loops can share one `Timeline`, each playing a process with
a clock of its own. There are no sockets and no threads.
"""

import asyncio
import contextvars
import heapq
import itertools
from functools import partial
from random import Random
from unittest import mock

START_UNIX_S = 1_767_225_600  # 2026-01-01, where every timeline begins
MAX_TURNS_PER_INSTANT = 1_000_000


class Stuck(RuntimeError):
    """The program waits for something that cannot happen, or spins while no time passes."""


class _Handle:
    __slots__ = ("call", "loop")

    def __init__(self, loop, call):
        self.loop, self.call = loop, call

    def cancel(self):
        self.call = None


class Timeline:
    """True time, in seconds, and every callback that is due on it."""

    def __init__(self):
        self.now = 0.0
        self.running = None  # the loop whose callback runs
        self._due = []
        self._order = itertools.count()

    def schedule(self, when, handle):
        heapq.heappush(self._due, (max(when, self.now), next(self._order), handle))
        return handle

    def run_until(self, is_done):
        outer, turns = asyncio._get_running_loop(), 0
        try:
            while not is_done():
                if not self._due:
                    raise Stuck("every task waits, and no timer is set")
                when, _, handle = heapq.heappop(self._due)
                if handle.call is None:
                    continue
                turns = 0 if when > self.now else turns + 1
                self.now = max(self.now, when)
                if handle.loop is not self.running:
                    self.running = handle.loop
                    asyncio._set_running_loop(handle.loop)
                handle.loop.dispatch(handle)
                if turns > MAX_TURNS_PER_INSTANT:
                    raise Stuck(f"{turns:,} callbacks ran while no time passed")
        finally:
            self.running = None
            asyncio._set_running_loop(outer)


class VirtualLoop(asyncio.AbstractEventLoop):
    """Its clock starts at `origin` and runs `rate` times as fast as true time."""

    def __init__(self, timeline, name="main", origin=0.0, rate=1.0):
        self.timeline = timeline
        self.name = name
        self.errors = []  # what asyncio would have logged, such as a task's exception that nobody read
        self.tasks = {}  # unfinished, in order of creation; asyncio's own set has no fixed order
        self._origin, self._rate = origin, rate
        self._pauses = 0
        self._held = []
        self._paused_at = self._paused_s = 0.0

    def time(self):
        return self._origin + self.timeline.now * self._rate

    def wall(self):
        """True time as Unix seconds."""
        return START_UNIX_S + self.timeline.now

    def block(self, seconds):
        """Let time pass without a turn of any loop, as a blocking call does."""
        self.timeline.now += seconds / self._rate

    def pause(self):
        """Run nothing until `resume`, while the clock and other loops go on. Pauses nest."""
        if not self._pauses:
            self._paused_at = self.time()
        self._pauses += 1

    def resume(self):
        self._pauses -= 1
        if not self._pauses:
            self._paused_s += self.time() - self._paused_at
            held, self._held = self._held, []
            for handle in held:
                self.timeline.schedule(self.timeline.now, handle)

    @property
    def is_paused(self):
        return self._pauses > 0

    def time_awake(self):
        """The clock, less all pauses."""
        return (self._paused_at if self._pauses else self.time()) - self._paused_s

    def dispatch(self, handle):
        if self._pauses:
            self._held.append(handle)
        else:
            handle.call()

    def cancel_tasks(self):
        for task in list(self.tasks):
            task.cancel()

    # What asyncio asks of a loop.

    def call_soon(self, callback, *args, context=None):
        return self.timeline.schedule(0.0, self._handle(callback, args, context))

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        when = self.timeline.now + delay / self._rate
        return self.timeline.schedule(when, self._handle(callback, args, context))

    def call_at(self, when, callback, *args, context=None):
        return self.call_later(when - self.time(), callback, *args, context=context)

    def _handle(self, callback, args, context):
        context = contextvars.copy_context() if context is None else context
        return _Handle(self, partial(context.run, callback, *args))

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        task = asyncio.Task(coro, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def call_exception_handler(self, context):
        self.errors.append(context.get("exception") or RuntimeError(context["message"]))

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False


def seeded_tokens(seed):
    """A node seeds its choices from its token, so a run repeats only if the tokens do."""
    rng = Random(f"tokens {seed}")
    return mock.patch("secrets.token_hex", lambda size: rng.randbytes(size).hex())


def run_virtual(coroutine):
    """Run `coroutine` to its end, cancel the tasks that it leaves, and return its result."""
    loop = VirtualLoop(Timeline())
    main = loop.create_task(coroutine)
    try:
        loop.timeline.run_until(main.done)
    finally:
        loop.cancel_tasks()
        loop.timeline.run_until(lambda: not loop.tasks)
    result = main.result()
    if loop.errors:
        raise loop.errors[0]
    return result
