"""One process's share of a run: when requests go out, and what is noted about each reply."""

import asyncio
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from time import perf_counter_ns, process_time

import numpy as np

from ringid.admin.load.plan import Plan
from ringid.admin.load.spill import Spill
from ringid.admin.load.wires import Reply
from ringid.client.exchange import BadReply, OtherProtocol
from ringid.errors import ConfigError, InvalidRequest, Unauthorized, UnknownTag

SECOND_NS = 10**9
SPIN_NS = 2_000_000  # timers move in 1 ms steps, which would count as latency, so the last stretch is polled
DRAIN_POLL_S = 0.005

# Latencies are counted by their first 11 bits, which keeps three digits.
_SIGNIFICANT = [-1 << max(0, length - 11) for length in range(65)]
_LASTING_ERRORS = (ConfigError, InvalidRequest, Unauthorized, UnknownTag, OtherProtocol)


@dataclass(slots=True)
class Tally:
    requests: int = 0  # that have ended, well or not
    ids: int = 0
    unsent: int = 0
    served: int = 0  # connections that got an ID
    disorders: int = 0
    first_disorder: tuple[int, int] | None = None
    errors: Counter[str] = field(default_factory=Counter)
    messages: dict[str, str] = field(default_factory=dict)  # the first of each class
    latencies_ns: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    seconds: float = 0
    cpu_seconds: float = 0


class Caller:
    """A connection or a task. It has at most one request in flight, so its IDs must increase."""

    due_ns = 0  # when the request in flight was meant to go out; 0 with none
    last_id = -1
    was_served = False

    def send(self, due_ns: int, now_ns: int) -> None:
        raise NotImplementedError


class Driver:
    def __init__(self, plan: Plan, process: int, spill: Spill) -> None:
        self.tally = Tally()
        self.callers: list[Caller] = []
        self.idle: deque[Caller] = deque()
        self.fatal: Exception | None = None
        self._plan, self._process, self._spill = plan, process, spill
        self._interval_ns = SECOND_NS * plan.processes / plan.rate if plan.rate else 0
        self._first_ns = self._end_ns = self._next_ns = self._sent = 0

    def claim(self, now_ns: int) -> int:
        """When the next request was due, or 0 if none is. The caller must then send it."""
        if now_ns >= self._end_ns:
            return 0
        if not self._interval_ns:
            return now_ns
        if (due_ns := self._next_ns) > now_ns:
            return 0
        self._sent += 1
        self._next_ns = self._first_ns + int(self._sent * self._interval_ns)
        return due_ns

    def offer(self, caller: Caller, now_ns: int) -> None:
        """`caller` is free."""
        if due_ns := self.claim(now_ns):
            caller.send(due_ns, now_ns)
        else:
            self.idle.append(caller)

    def finish(self, caller: Caller, now_ns: int) -> None:
        took_ns, caller.due_ns = now_ns - caller.due_ns, 0
        self.tally.latencies_ns[took_ns & _SIGNIFICANT[took_ns.bit_length()]] += 1
        self.tally.requests += 1

    def note_ids(self, caller: Caller, reply: Reply) -> None:
        try:
            if isinstance(reply, int):
                if reply <= caller.last_id:
                    self._note_disorder(caller.last_id, reply)
                caller.last_id = reply
                self._spill.add(reply)
            elif isinstance(reply[0], range):
                self._note_runs(caller, reply)
            else:
                ids = np.array([caller.last_id, *reply], np.int64)
                for at in np.flatnonzero(ids[1:] <= ids[:-1]):
                    self._note_disorder(int(ids[at]), int(ids[at + 1]))
                caller.last_id = int(ids[-1])
                self._spill.add_many(ids[1:])
        except OSError as error:  # the disk is full, so the check would be incomplete
            self.stop(error)
        self.tally.ids += self._plan.batch
        caller.was_served = True

    def _note_runs(self, caller: Caller, runs: list[range]) -> None:
        for run in runs:
            if run[0] <= caller.last_id:
                self._note_disorder(caller.last_id, run[0])
            if run[-1] < run[0]:
                self._note_disorder(run[0], run[1])
            caller.last_id = run[-1]
            self._spill.add_run(run)

    def _note_disorder(self, earlier: int, later: int) -> None:
        self.tally.disorders += 1
        self.tally.first_disorder = self.tally.first_disorder or (earlier, later)

    def note_error(self, error: Exception, where: str = "") -> None:
        """A wrong reply ends the run. So does an error that no retry mends, unless IDs have come."""
        name = "ConnectionError" if isinstance(error, ConnectionError) else type(error).__name__
        self.tally.errors[name] += 1
        self.tally.messages.setdefault(name, f"{where}{error}")
        if isinstance(error, BadReply) or (isinstance(error, _LASTING_ERRORS) and not self.tally.ids):
            self.stop(type(error)(f"{where}{error}"))

    def stop(self, error: Exception) -> None:
        self.fatal, self._end_ns = self.fatal or error, 0

    async def run(self) -> None:
        """Send for the plan's duration, then wait for the requests in flight."""
        began_ns, began_cpu = perf_counter_ns(), process_time()
        self._first_ns = began_ns + int(self._interval_ns * self._process / self._plan.processes)
        self._next_ns, self._end_ns = self._first_ns, began_ns + int(self._plan.duration_s * SECOND_NS)
        if self._interval_ns:
            self._pace()
        else:
            for _ in range(len(self.idle)):  # every one, even if that outlasts a short run
                self.idle.popleft().send(now_ns := perf_counter_ns(), now_ns)
        while not self.fatal and (left_ns := self._end_ns - perf_counter_ns()) > 0:
            await asyncio.sleep(min(0.1, left_ns / SECOND_NS))
        while not self.fatal and any(caller.due_ns for caller in self.callers):
            await asyncio.sleep(DRAIN_POLL_S)
        if self.fatal:
            raise self.fatal
        tally = self.tally
        tally.seconds = (perf_counter_ns() - began_ns) / SECOND_NS
        tally.cpu_seconds = process_time() - began_cpu
        tally.served = sum(caller.was_served for caller in self.callers)
        if self._interval_ns:
            tally.unsent = max(0, -int((self._next_ns - self._end_ns) // self._interval_ns))

    def _pace(self) -> None:
        while self.idle and (due_ns := self.claim(now_ns := perf_counter_ns())):
            self.idle.popleft().send(due_ns, now_ns)
        now_ns = perf_counter_ns()
        if now_ns < self._end_ns:
            wait_ns = self._next_ns - now_ns - SPIN_NS
            asyncio.get_running_loop().call_later(max(0, wait_ns / SECOND_NS), self._pace)
