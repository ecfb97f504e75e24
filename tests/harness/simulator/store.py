"""A store that can lose writes, and each node's unreliable link to it."""

import copy
import json
from dataclasses import dataclass

from ringid.core import records
from ringid.core.records import HEADER_FIELD, Header, Reading
from ringid.errors import Unavailable
from ringid.stores.base import Outcome, Store, judge
from tests.harness.simulator.clocks import WallClock
from tests.harness.simulator.trace import at

ASSUMED_FALL_MS = 1000
MAX_EXTRA_DELAY_S = 6  # beyond the lease: enough to outlast a fence and its margin


class Server:
    """The state of one Redis."""

    def __init__(self, plan, timeline):
        self.clock = WallClock(timeline)
        self.fields = {}
        self.outages = self.roll_backs = 0
        self.longest_lease_ms = 0  # ever recorded
        self.has_lost_writes = False  # and no fence has been written since
        self.awaits_witness = False  # an old copy was put back, and no running node has yet acted on it
        self._history = [{}]
        self._restarts = 0
        self._durable = plan.durable
        if plan.is_prepared:
            header = Header(str(plan.layout), round(plan.lease_s * 1000), 0, self.incarnation, None)
            self.set(HEADER_FIELD, records.encode(header))

    @property
    def incarnation(self):
        return "" if self._durable else f"run {self._restarts}"

    @property
    def now_ms(self):
        return int(self.clock.read() * 1000)

    def set(self, field, value):
        self.fields = self.fields | {field: value}
        self._history.append(self.fields)
        if field == HEADER_FIELD:
            self.longest_lease_ms = max(self.longest_lease_ms, json.loads(value)["lease_ms"])
            self.has_lost_writes = False
        self.awaits_witness = False

    def flush(self):
        self.fields, self.has_lost_writes = {}, True

    def roll_back(self, writes_lost):
        self.fields = self._history[max(0, len(self._history) - 1 - writes_lost)]
        self.has_lost_writes = True
        self.roll_backs += 1

    def restart(self, writes_lost=0):
        self._restarts += 1
        if writes_lost:
            self.roll_back(writes_lost)

    def fail_over(self, writes_lost):
        """Become the successor, and return the old primary, which goes on taking writes."""
        deposed = copy.copy(self)
        deposed._history = []
        self.restart(writes_lost)
        return deposed


@dataclass
class Weather:
    """What one host's network does to messages."""

    requests_cut: int = 0  # partitions may overlap, so these count them
    replies_cut: int = 0
    trouble: float = 0.0  # the chance of each of loss, delay and repetition
    deposed: Server | None = None  # the old primary, while the host is cut off with it


class Link(Store):
    name = "the simulated store"

    def __init__(self, world, process, rng):
        self._world, self._process = world, process
        self._weather, self._rng = process.host.weather, rng
        self._read_ms = self._steps_at_read = self._drops_at_read = 0
        self._witnessed = None  # the roll-back whose loss the latest read showed to this node
        self.may_create = process.host.settings["create"]

    def has_majority(self):
        """The vote that comes between a read and its write."""
        return not self._weather.deposed

    async def read(self, fields=None):
        tenure = self._process.tenure
        drops = tenure.drops

        def execute(server):
            found = {name: server.fields[name] for name in fields or server.fields if name in server.fields}
            return Reading(server.now_ms, server.incarnation, found), server.clock.steps, server.roll_backs

        reading, self._steps_at_read, roll_backs = await self._call(execute, "read")
        self._read_ms = reading.now_ms
        restores = tenure.drops - drops
        self._witnessed = roll_backs if self._world.referee.shown(tenure, reading) else None
        self._drops_at_read = tenure.drops - restores
        if header := reading.fields.get(HEADER_FIELD):
            self.may_create = True
            tenure.lease_ms = max(tenure.lease_ms, json.loads(header)["lease_ms"])
        return reading

    async def write(self, write):
        world, tenure = self._world, self._process.tenure
        read_ms, drops, breach = self._read_ms, self._drops_at_read, self._breach_of_assumptions()
        token = json.loads(write.value).get("token")
        # A node that takes a new token may be a copy, and takes another's record for that of a copy too.
        is_witness = token and (token in tenure.tokens or not tenure.is_replaced)
        witnessed = self._witnessed if is_witness else None
        tenure.tokens |= {token} - {None}
        tenure.proposed.add(write.value)
        if not self.has_majority():
            raise Unavailable("no majority names this primary")
        if write.old_header is None and not self.may_create:
            world.referee.fail("honest", f"{tenure.name} founds the namespace, though create is false")

        def execute(server):
            if server.awaits_witness and write.field != HEADER_FIELD and witnessed != server.roll_backs:
                world.trace.note("store", f"drops a write from {tenure.name}, which cannot see the restore")
                return None
            outcome = judge(write, server.fields, server.incarnation, server.now_ms)
            if outcome is Outcome.WRITTEN and write.field == HEADER_FIELD and (reason := breach()):
                world.fences_held_back += 1
                world.trace.note("store", f"drops a fence from {tenure.name}, since {reason}")
                return None
            world.trace.note("store", f"{outcome.name.lower()} for {tenure.name}: {_describe(write)}")
            if outcome is Outcome.WRITTEN:
                server.set(write.field, write.value)
                if write.field != HEADER_FIELD:
                    world.referee.written(tenure, write, max(read_ms, server.now_ms))
            return outcome

        outcome = await self._call(execute, "write")
        if outcome is Outcome.WRITTEN and write.field != HEADER_FIELD:
            world.referee.acknowledged(tenure, write, drops)
        return outcome

    def _breach_of_assumptions(self):
        """A test, for when a fence arrives, of whether writing it would leave what the design assumes.

        Such a request is lost. That leaves the faults themselves free, so runs reach the very edge.
        """
        server, clock = self._world.server, self._process.tracked_clock
        at_read, lease_ms = (self._steps_at_read, clock.offset_ms), self._process.tenure.lease_ms

        def breach():
            if (server.clock.steps, clock.offset_ms) != at_read:
                return "a clock has stepped since the read"
            if max(server.now_ms, clock.now_ms()) < server.clock.highest_s * 1000 - ASSUMED_FALL_MS:
                return "both clocks are far below what the store's has shown"
            if server.has_lost_writes and lease_ms < server.longest_lease_ms:
                return "the node has not seen the longest lease"
            return None

        return breach

    async def _call(self, execute, what):
        if self._process.is_dead:
            raise Unavailable("the process is dead")
        world, loop, weather = self._world, self._process.loop, self._weather
        reply = loop.create_future()

        def deliver(result):
            if not reply.done():
                (reply.set_exception if isinstance(result, Exception) else reply.set_result)(result)

        def arrive():
            is_cut = weather.requests_cut or world.server.outages
            result = None if is_cut else execute(weather.deposed or world.server)
            if result is None or weather.replies_cut or self._strikes("lost reply", what):
                lose()
            else:
                delay_s = self._delay_s() if self._strikes("delayed reply", what) else self._latency_s()
                loop.call_later(delay_s, deliver, result)

        def lose():
            if self._rng.random() < 0.5:  # otherwise the node hears nothing at all
                loop.call_later(self._latency_s(), deliver, Unavailable("the connection was reset"))

        if what == "write" and world.stalls_next_write:
            world.stalls_next_write = False
            world.trace.fault("delayed request", loop.name, what)
            world.straggle(world.plan.lease_s + MAX_EXTRA_DELAY_S, arrive)
        elif self._strikes("lost request", what):
            lose()
        elif self._strikes("delayed request", what):
            world.straggle(self._delay_s(), arrive)
        else:
            world.loop.call_later(self._latency_s(), arrive)
        if self._strikes("repeated request", what):
            world.straggle(self._delay_s(), arrive)  # and so a second reply, of which the first one counts
        return await reply

    def _strikes(self, kind, what):
        if strikes := self._rng.random() < self._weather.trouble:
            self._world.trace.fault(kind, self._process.loop.name, what)
        return strikes

    def _latency_s(self):
        return self._rng.uniform(0.0001, 0.01)

    def _delay_s(self):
        return self._rng.uniform(
            0, self._rng.choice((0.1, 1, 2 * self._world.plan.lease_s + MAX_EXTRA_DELAY_S))
        )


def _describe(write):
    item = json.loads(write.value)
    if write.field == HEADER_FIELD:
        return f"fence {at(item['fence_ms'])}, lease {item['lease_ms'] / 1000:g} s"
    action = "hold" if item["token"] else "release"
    return f"{action} {write.field} ({at(item['start_ms'])}, {at(item['checkpoint_ms'])}]"
