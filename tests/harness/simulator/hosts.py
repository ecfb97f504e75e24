"""A host, and the process on it that opens a real `Node` and takes IDs."""

import asyncio

from ringid import ConfigError, Node, Unavailable
from tests.harness.simulator.clocks import WallClock
from tests.harness.simulator.mishaps import STRAY_LAYOUT
from tests.harness.simulator.plan import MAX_LEASE_FACTOR, branch
from tests.harness.simulator.referee import FENCE_MARGIN_MS, Tenure
from tests.harness.simulator.store import Link, Weather
from tests.harness.simulator.trace import without_pid
from tests.harness.virtual import VirtualLoop

MAX_BATCH_TICKS = 120
LAST_LOOK_S = 0.0011  # a deadline is never looked at sooner than a millisecond after the last look
MAX_STORE_CALLS_TO_CLOSE = 32


class Host:
    def __init__(self, world, name, settings):
        self.name, self.settings = name, dict(settings)
        self.clock = WallClock(world.timeline)
        self.weather = Weather()
        self.process = None
        self.opens = 0
        self.rng = branch(world.rng)
        self.starts_short = world.mishaps_rng.random() < 0.3
        self._world = world

    def boot(self, snapshot=None):
        if self.process is None:
            self.process = Process(self._world, self, snapshot)

    @property
    def records(self):
        """Those that its node may hold."""
        settings = self.process.node.settings
        pool = [settings.worker] if isinstance(settings.worker, int) else settings.pool
        return {f"worker:{settings.datacenter or 0}:{worker}" for worker in pool}


class Process:
    """It has the node's loop, and a second one that plays a thread calling `next_id_nowait`."""

    def __init__(self, world, host, snapshot=None):
        self._world, self.host, self._rng = world, host, branch(host.rng)
        self._snapshot = snapshot
        origin, rate = self._rng.uniform(0, 1e6), 1 + self._rng.choice((0, 1e-5, -1e-4, 1e-3, -1e-3))
        self.loop, self.thread = (VirtualLoop(world.timeline, host.name, origin, rate) for _ in range(2))
        world.loops += [self.loop, self.thread]
        self.tenure = self.node = None
        self.serving = None  # the record from which its latest calm call was served
        self.is_dead = self._is_last_tenure = self.is_open = False
        self._close_asked = asyncio.Event()
        self._offsets_ms = []
        self.settings = dict(snapshot.settings if snapshot else host.settings)
        self.node = Node(
            store=Link(world, self, branch(self._rng)),
            wall_clock=self._read_wall,
            monotonic_clock=self.loop.time,
            rng=branch(self._rng),
            **self.settings,
        )
        self.node.carryover.starts_short = host.starts_short
        world.spawn(self.loop, self._live())

    @property
    def tracked_clock(self):
        """Fresh is promised by the node's tracked time, and `status()` would refill the ring."""
        return self.node.session.filler.clock

    def _read_wall(self):
        if self.node:
            self._note_offset()  # tracked time moves only after a reading, so none of its offsets is missed
        return self.host.clock.read()

    def _note_offset(self):
        if self._offsets_ms[-1:] != [self.tracked_clock.offset_ms]:
            self._offsets_ms.append(self.tracked_clock.offset_ms)

    def crash(self):
        """The link goes dead first, so nothing that the tasks do as they unwind reaches the store."""
        self.is_dead = True
        self.host.process = None
        self.loop.cancel_tasks()
        self.thread.cancel_tasks()

    def close(self, then_exit):
        self._is_last_tenure |= then_exit
        self._close_asked.set()

    async def _live(self):
        while not self._is_last_tenure:
            self._close_asked.clear()
            await self._open_and_close()
            await asyncio.sleep(self._rng.uniform(0, self._rng.choice((0.01, 1))))
        self.host.process = None
        self.host.boot()

    async def _open_and_close(self):
        world, node, settings = self._world, self.node, self.node.settings
        self.host.opens += 1
        lease_ms = self.tenure.lease_ms if self.tenure else round(settings.lease * 1000)
        above = self.tenure.highest if self.tenure else -1
        self.tenure = tenure = Tenure(f"{self.host.name}.{self.host.opens}", lease_ms, above, above)
        close_s = MAX_STORE_CALLS_TO_CLOSE * max(1, settings.timeout)
        rule_s = MAX_LEASE_FACTOR * world.plan.lease_s + FENCE_MARGIN_MS / 1000 + 2 * settings.max_skew + 1
        world.trace.note(tenure.name, "opens")
        world.hostname.return_value = self.host.name
        try:
            # The rule may impose two waits: for a pinned worker ID, and then for its window.
            with world.referee.deadline(self.loop, "start", 3 * settings.timeout + 2 * rule_s + close_s):
                await node.start(wait=self._rng.random() < 0.5 and not self._snapshot)
        except (Unavailable, ConfigError) as error:
            self._check_expected(error)
            world.trace.note(tenure.name, f"fails to start: {without_pid(str(error))}")
            return
        if self._snapshot:
            self._snapshot.restore_into(self)
            self._is_last_tenure = True
        self.is_open = True
        callers = [
            world.spawn(self.loop, self._call_forever("task 1", branch(self._rng), is_probe=True)),
            world.spawn(self.loop, self._call_forever("task 2", branch(self._rng))),
            world.spawn(self.thread, self._call_forever("thread", branch(self._rng))),
        ]
        try:
            await self._close_asked.wait()
            if kind := self._rng.choice(("nowait", "runs_nowait", None)):
                await self.call("closer", self._rng, kind)
            world.trace.note(tenure.name, "closes")
        finally:
            self.is_open = False
            with world.referee.deadline(self.loop, "close", close_s):
                await node.close()  # under the callers' feet
            self.serving = None
            for caller in callers:
                caller.cancel()
        if await self.call("closer", self._rng, "nowait"):
            world.referee.fail("covered", f"{tenure.name} issued an ID after it had closed")

    def _check_expected(self, error):
        if isinstance(error, ConfigError) and STRAY_LAYOUT not in str(error):
            raise error

    async def _call_forever(self, caller, rng, is_probe=False):
        world = self._world
        kinds = ("nowait", "nowait", "runs_nowait") if caller == "thread" else ("one", "one", "batch")
        gap_s = world.plan.lease_s * rng.choice((0.1, 0.3, 1))
        while not world.is_calm:
            await self.call(caller, rng, rng.choice(kinds))
            is_burst = rng.random() < 0.5
            await asyncio.sleep(rng.uniform(0, world.plan.layout.tick_ms / 500 if is_burst else 2 * gap_s))
        while is_probe:
            self.serving = await self.call(caller, rng, "one")
            await asyncio.sleep(world.probe_s)

    async def call(self, caller, rng, kind):
        """Make one call and have it judged. Returns the record that served it, if any did."""
        referee, tenure, settings = self._world.referee, self.tenure, self.node.settings
        self._note_offset()
        first_offset, called_mono = len(self._offsets_ms) - 1, self.loop.time()
        drops = tenure.drops
        try:
            with referee.deadline(self.loop, f"a call by {caller}", settings.timeout + LAST_LOOK_S):
                ids = await self._take(rng, kind)
        except (Unavailable, ConfigError) as error:
            self._check_expected(error)
            if isinstance(error, ConfigError) and not tenure.granted:  # only then is it for good
                self.close(then_exit=False)
            elif isinstance(error, ConfigError) and self.node.health().state == "closed":
                referee.fail("serves", f"{tenure.name} has closed for good: {error}")
            referee.refusals += 1
            self._world.trace.note(tenure.name, f"{caller} is refused: {without_pid(str(error))}")
            return None
        if not ids:
            return None
        self._note_offset()
        offsets_ms = self._offsets_ms[first_offset:]
        called_ms = called_mono * 1000 + min(offsets_ms)
        returned_ms = self.loop.time() * 1000 + max(offsets_ms)
        return referee.took(tenure, caller, ids, settings, called_ms, returned_ms, drops)

    async def _take(self, rng, kind):
        node = self.node
        gene = rng.choice((None, 5)) if node.layout.bits["gene"] else None
        if kind == "one":
            return [await node.next_id(gene)]
        if kind == "nowait":
            return [node.next_id_nowait(gene)]
        count = rng.randint(1, rng.choice((1, 4, 16, MAX_BATCH_TICKS)) << node.layout.bits["sequence"])
        if kind == "runs_nowait":
            return [id for run in node.next_runs_nowait(count, gene) for id in run]
        ids = await node.next_ids(count, gene)
        if len(ids) != count:
            self._world.referee.fail("honest", f"{self.tenure.name} gave {len(ids)} IDs for {count}")
        return ids
