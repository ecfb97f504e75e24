"""One run: faults for a while, then calm, in which every node that can have a worker ID must serve."""

import asyncio
import logging
import os
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from unittest import mock

from tests.harness.simulator import doubles, faults, mishaps
from tests.harness.simulator.hosts import Host
from tests.harness.simulator.plan import branch, make_plan, vary
from tests.harness.simulator.referee import CHECKS, FENCE_MARGIN_MS, Referee
from tests.harness.simulator.store import Server
from tests.harness.simulator.trace import Trace
from tests.harness.virtual import Stuck, Timeline, VirtualLoop, seeded_tokens

TRACE_TAIL = 60
MISHAP_SHARE = 0.5  # of the runs
DOUBLES_SHARE = 0.4
RETRIES_S = 5  # room for a node's pauses between attempts, and for the wait before it is opened again


@dataclass(frozen=True)
class Result:
    seed: int
    failure: tuple[str, str] | None  # the check, and how it was broken
    settings: list[str]
    trace: list[str]
    faults: Counter
    totals: Counter

    def story(self, whole=False):
        """The settings and the trace: unless `whole`, only the faults and the last lines."""
        cut = 0 if whole else max(0, len(self.trace) - TRACE_TAIL)
        lines = [f"seed {self.seed}", *self.settings]
        if cut:
            lines += [*(line for line in self.trace[:cut] if " FAULT " in line), "      ...  and in full:"]
        lines += self.trace[cut:]
        if self.failure:
            lines.append(
                f"seed {self.seed} broke '{self.failure[0]}'. Replay: scripts/simulate --seed {self.seed}"
            )
        return "\n".join(lines)


class World:
    def __init__(self, seed, checks, hostname):
        self.rng = Random(seed)
        self.plan = plan = make_plan(self.rng)
        self.mishaps_rng = Random(f"mishaps {seed}")
        self._doubles_rng = Random(f"doubles {seed}")
        vary(plan, self.mishaps_rng)
        self.hostname = hostname
        self.timeline = Timeline()
        self.loop = VirtualLoop(self.timeline, "world")
        self.loops = [self.loop]
        self.trace = Trace(self.timeline)
        self.referee = Referee(plan.layout, self.timeline, self.trace, checks)
        self.server = Server(plan, self.timeline)
        self.hosts = [Host(self, "ABCDE"[index], settings) for index, settings in enumerate(plan.hosts)]
        self.clocks = [self.server.clock, *(host.clock for host in self.hosts)]
        self.is_calm = self.stalls_next_write = False
        self.probe_s = plan.lease_s / 3
        self.fences_held_back = 0
        self._faults = []
        self._stragglers = {}

    def spawn(self, loop, coroutine):
        task = loop.create_task(coroutine)
        task.add_done_callback(self._check_end)
        return task

    def _check_end(self, task):
        if not task.cancelled() and task.exception():
            self.referee.unexpected(task.exception())

    def spawn_fault(self, fault, rng, host):
        self._faults.append(self.spawn(self.loop, fault(self, branch(rng), host)))

    def straggle(self, delay_s, arrive):
        """Have a request arrive late, or at a loss of writes if that comes first."""
        key = object()
        self._stragglers[key] = arrive
        self.loop.call_later(delay_s, lambda: self._stragglers.pop(key, lambda: None)())

    def deliver_stragglers(self):
        while self._stragglers:
            self._stragglers.popitem()[1]()

    async def direct(self):
        for host in self.hosts:
            host.clock.step(
                self.rng.uniform(-1, 1) * self.rng.choice((0, 0.1, 0.9)) * host.settings["max_skew"]
            )
            host.boot()
        await self._inject_faults()
        self.trace.note("all", "the faults stop, and every clock is put right")
        self.is_calm, self.stalls_next_write = True, False
        self.deliver_stragglers()
        for clock in self.clocks:
            clock.correct()
        self._finish_rollout()
        await self._expect_service()

    def _finish_rollout(self):
        """Only a node with the longest lease may mend a wipe, so one that may found must have it."""
        founders = [host for host in self.hosts if host.settings["create"]]
        longest_s = self.server.longest_lease_ms / 1000
        if self.server.has_lost_writes and all(host.settings["lease"] < longest_s for host in founders):
            self.trace.note(founders[0].name, f"is given the lease of {longest_s:g} s")
            founders[0].settings["lease"] = longest_s
            if founders[0].process:
                founders[0].process.close(then_exit=True)

    async def _inject_faults(self):
        # With every kind in every run, the harsh ones would hide what the mild ones do.
        kinds = self.rng.sample(list(faults.WEIGHTS), self.rng.randint(3, len(faults.WEIGHTS)))
        weights = [faults.WEIGHTS[kind] for kind in kinds]
        mean_gap_s = self.plan.faulty_s / self.rng.choice((8, 20, 40))
        if self.mishaps_rng.random() < MISHAP_SHARE:
            self._faults.append(self.spawn(self.loop, self._inject_few(self.mishaps_rng, mishaps.WEIGHTS)))
        if self._doubles_rng.random() < DOUBLES_SHARE:
            self._faults.append(self.spawn(self.loop, self._inject_few(self._doubles_rng, doubles.WEIGHTS)))
        while self.timeline.now < self.plan.faulty_s:
            await asyncio.sleep(self.rng.uniform(0, 2 * mean_gap_s))
            self.spawn_fault(self.rng.choices(kinds, weights)[0], self.rng, self.rng.choice(self.hosts))
            self.referee.look_for_hangs()
        while self._faults:
            await self._faults.pop()

    async def _inject_few(self, rng, weights):
        for _ in range(count := rng.randint(1, 5)):
            await asyncio.sleep(rng.uniform(0, self.plan.faulty_s / count))
            (kind,) = rng.choices(list(weights), list(weights.values()))
            self.spawn_fault(kind, rng, rng.choice(self.hosts))

    async def _expect_service(self):
        """Service must last more than a lease, or an old window could hide a node that no longer renews."""
        lease_s = max(host.settings["lease"] for host in self.hosts)
        timeout_s = max(host.settings["timeout"] for host in self.hosts)
        reserved_s = self.server.clock.highest_s - self.server.clock.read()
        # One lease for what is reserved, one for a fence, and one for a worker ID to change hands.
        rule_s = 3 * lease_s + FENCE_MARGIN_MS / 1000 + 2 * self.hosts[0].settings["max_skew"]
        allowed_s = reserved_s + rule_s + 2 * timeout_s + RETRIES_S
        calm_since = good_since = self.timeline.now
        while self.timeline.now - good_since <= lease_s + timeout_s + self.probe_s:
            await asyncio.sleep(self.probe_s / 2)
            self.referee.look_for_hangs()
            served = {host.process.serving for host in self.hosts}
            if idle := [
                host.name for host in self.hosts if not host.process.serving and host.records - served
            ]:
                good_since = self.timeline.now
                if good_since - calm_since > allowed_s:
                    self.referee.fail(
                        "serves",
                        f"{idle[0]} could have a worker ID, but is idle after {allowed_s:.0f} s of calm",
                    )
                    return

    def run(self):
        director = self.loop.create_task(self.direct())
        try:
            self.timeline.run_until(lambda: self.referee.failure or director.done())
        except Stuck as error:
            self.referee.fail("honest", f"{error}")
        if director.done():
            director.result()
        for loop in self.loops:
            for error in loop.errors:
                self.referee.unexpected(error)

    def end(self):
        """Let every task unwind, so that none is destroyed while it waits."""
        for host in self.hosts:
            if host.process:
                host.process.crash()
        for loop in self.loops:
            loop.cancel_tasks()
            while loop.is_paused:
                loop.resume()
        self.timeline.run_until(lambda: not any(loop.tasks for loop in self.loops))


@contextmanager
def _logging_to(trace):
    log = logging.getLogger("ringid")
    level = log.level
    log.setLevel(logging.INFO)
    try:
        with mock.patch.multiple(log, handlers=[trace], propagate=False):
            yield
    finally:
        log.setLevel(level)


def simulate(seed, checks=CHECKS):
    """Run one seed. Only the named checks can fail it."""
    outside = {name: value for name, value in os.environ.items() if not name.startswith("RINGID_")}
    with mock.patch.dict(os.environ, outside, clear=True), mock.patch("socket.gethostname") as hostname:
        hostname.return_value = "host"
        world = World(seed, checks, hostname)
        with _logging_to(world.trace), seeded_tokens(seed):
            world.run()
            result = _result(seed, world)
            world.end()
    return result


def _result(seed, world):
    hosts = world.plan.hosts
    shared = {name: value for name, value in hosts[0].items() if all(each[name] == value for each in hosts)}
    settings = [
        f"{who}: " + " ".join(f"{name}={value}" for name, value in chosen.items() if value is not None)
        for who, chosen in [("all", shared)]
        + [
            (host.name, {name: value for name, value in own.items() if name not in shared})
            for host, own in zip(world.hosts, hosts, strict=True)
        ]
    ]
    totals = {
        "seeds": 1,
        "IDs": world.referee.ids,
        "calls refused": world.referee.refusals,
        "nodes opened": sum(host.opens for host in world.hosts),
        "fences held back": world.fences_held_back,
        "virtual seconds": round(world.timeline.now),
    }
    trace = world.trace
    return Result(
        seed, world.referee.failure, settings, list(trace.lines), trace.faults.copy(), Counter(totals)
    )
