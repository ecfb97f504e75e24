"""Nodes that want one worker ID, a store, and all that can happen to them next.

Time moves in whole seconds, and a tick is a second. A node's clock is chosen afresh at each read. Reading
and writing are separate steps, and any write may fail or lose its reply. What the guarantees assume is
written into `Model._lands`, and nowhere else.
"""

from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import NamedTuple

from ringid.core import lease, records
from ringid.core.records import HEADER_FIELD, Header, Reading, Write
from ringid.errors import RingIdError
from ringid.stores import base

SECOND = 1000
START = 10  # the store's clock, at first
MAX_SKEW = 2
ASSUMED_FALL = 1


class Broken(Exception):
    """A promise does not hold."""


class Shared:
    """Equal values are one object, so that a state is small and quick to compare."""

    @classmethod
    @cache
    def of(cls, *values):
        return cls(*values)

    def but(self, **changes):
        return self.of(*(vars(self) | changes).values())


@dataclass(frozen=True, eq=False)
class Server(Shared):
    run: int  # its incarnation
    fields: frozenset
    follows: str | None = None


@dataclass(frozen=True, eq=False)
class Request(Shared):
    write: Write
    run: int  # of the server that it was sent to
    skew: int  # its sender's
    lease_ms: int  # the longest that its sender has been given or shown
    ticks: frozenset = frozenset()  # the window that a reply would give
    then: lease.Applicant | None = None  # and what the node would then remember


@dataclass(frozen=True, eq=False)
class Node(Shared):
    name: str
    me: lease.Applicant
    lease_ms: int  # as in `Request`, and kept here because the rule may be at fault
    tries: int  # how many more claims and renewals it may send
    request: Request | None = None
    ticks: frozenset = frozenset()  # all that it has issued or may issue
    floor: int = START - 1  # it issues only above this
    is_closed: bool = False
    has_twin: bool = False


class State(NamedTuple):
    nodes: tuple[Node, ...]
    primary: Server
    faults: int  # how many more may happen
    longest_ms: int  # of the leases that a header has held
    clock: int = START
    highest: int = START  # that the clock has shown
    replica: Server | None = None  # one that has stopped following
    deposed: Server | None = None
    late: Request | None = None  # its sender has given up
    witness: str | None = None  # the node that can tell that an old copy has come back


class Model:
    """`rule` and `judge` may be faulty copies. Without `needs_majority`, a deposed primary grants leases."""

    def __init__(self, bound, rule=lease, judge=base.judge, needs_majority=True):
        self.bound, self._rule, self._judge, self._needs_majority = bound, rule, judge, needs_majority
        self._read, self._written = cache(self._read), cache(self._written)
        self._acknowledged, self._without_request = cache(self._acknowledged), cache(self._without_request)

    def first_state(self):
        nodes = tuple(map(self._new_node, "ABC", self.bound.nodes))
        header = records.encode(Header("layout", nodes[0].lease_ms, 0, "0", None))
        server = Server.of(0, frozenset({(HEADER_FIELD, header)}), None)
        return State(nodes, server, self.bound.most_faults, nodes[0].lease_ms)

    def _new_node(self, name, plan):
        lease_ms, short_ms = plan.lease * SECOND, plan.short and plan.short * SECOND
        settings = {"lease_ms": lease_ms, "short_ms": short_ms, "max_skew_ms": MAX_SKEW * SECOND}
        place = {"layout": "layout", "datacenter": 0, "pool": (0,), "in_order": False, "fallback_tag": None}
        me = self._rule.Applicant(name, "host", durable=False, empty_means_new=False, **settings, **place)
        return Node(name, me, lease_ms, plan.tries).but()

    def steps(self, state):
        """Each thing that can happen next, as who did what and the state that follows."""
        if state.clock < START + self.bound.seconds and not state.witness:
            clock = state.clock + 1
            yield ("a second", "passes"), state._replace(clock=clock, highest=max(clock, state.highest))
        if state.late:
            yield ("the late write", "arrives"), (self._lands(state, state.late) or state)._replace(late=None)
        for node in state.nodes:
            for what, after in (self._writing if node.request else self._reading)(state, node):
                yield (node.name, what), after
        if state.faults and not state.witness:
            for fault in self.bound.faults:
                yield from fault(state._replace(faults=state.faults - 1))

    # What a node does. This follows the keeper.

    def _reading(self, state, node):
        for skew in self.bound.skews if node.tries or node.is_closed else ():
            yield (
                f"reads, with its clock at {skew:+}",
                with_node(state, self._read(node, state.primary, state.clock, skew, True)),
            )
            if state.deposed:
                after = self._read(node, state.deposed, state.clock, skew, not self._needs_majority)
                yield f"reads the deposed primary, with its clock at {skew:+}", with_node(state, after)
        if self.bound.closes and node.me.proposed and not node.is_closed and state.witness != node.name:
            for used in used_until(node):
                yield f"closes after tick {used.floor}", with_node(state, used.but(is_closed=True))

    def _read(self, node, server, clock, skew, wins_vote):
        """The vote is taken at once. A later one could only send the write where it conflicts."""
        rule, fields = self._rule, dict(server.fields)
        reading = Reading(clock * SECOND, str(server.run), fields, follows=server.follows)
        view = rule.View(reading, *records.decode(fields), (clock + skew) * SECOND, 0)
        me = rule.learn(node.me, view)
        if rule.has_twin(view, me) and not node.has_twin:
            raise Broken(f"{node.name} sees a twin, and has none")
        if rule.must_start_over(view, me):
            me = rule.start_over(view, me, f"{node.name}{node.tries}")
        node = node.but(me=me, lease_ms=max(node.lease_ms, view.header.lease_ms if view.header else 0))
        if not wins_vote:
            return node
        sender = server.run, skew, node.lease_ms
        if node.is_closed:
            write = rule.release(view, me, node.floor * SECOND)
            return node.but(
                me=replace(me, acknowledged_ms=0), request=write and Request(write, *sender).but()
            )
        try:
            step = rule.decide(view, me, Random(0))
        except RingIdError:
            return node
        if not isinstance(step, rule.Grant):
            return (
                node if isinstance(step, rule.Taken) else node.but(request=Request(step.write, *sender).but())
            )
        me, window = rule.proposing(me, view, step), step.window
        ticks = frozenset(range(max(window.start_ms // SECOND, node.floor) + 1, window.end_ms // SECOND + 1))
        then = replace(rule.granted(me, view, window), is_suspended=False)
        return node.but(me=me, tries=node.tries - 1, request=Request.of(step.write, *sender, ticks, then))

    def _writing(self, state, node):
        request, unanswered = node.request, self._without_request(node)
        yield "fails to write", with_node(state, unanswered)
        if after := self._lands(state, request, node.name):
            what = "the header" if request.write.field == HEADER_FIELD else "its record"
            yield f"writes {what}, and hears nothing", with_node(after, unanswered)
            yield f"writes {what}", with_node(after, self._acknowledged(node))

    def _without_request(self, node):
        return node.but(request=None)

    def _acknowledged(self, node):
        return node.but(request=None, me=node.request.then or node.me, ticks=node.ticks | node.request.ticks)

    # What the store does.

    def _lands(self, state, request, sender=None):
        """The state after a write, or None if it conflicts or the guarantees assume that it does not come."""
        if state.witness not in (None, sender):
            return None
        place = "deposed" if state.deposed and state.deposed.run == request.run else "primary"
        if not (server := self._written(getattr(state, place), request, state.clock)):
            return None
        if request.write.field == HEADER_FIELD:
            has_fallen = state.clock + max(0, request.skew) < state.highest - ASSUMED_FALL
            if has_fallen or request.lease_ms < state.longest_ms:
                return None
            state = state._replace(longest_ms=request.lease_ms)
        return state._replace(witness=None, **{place: server})

    def _written(self, server, request, clock):
        write, fields = request.write, dict(server.fields)
        if self._judge(write, fields, str(server.run), clock * SECOND).name != "WRITTEN":
            return None
        return server.but(fields=frozenset((fields | {write.field: write.value}).items()))


def with_node(state, new):
    return State(tuple([new if node.name == new.name else node for node in state.nodes]), *state[1:])


@cache
def used_until(node):
    """The node as it is after each choice of the last tick that it has used."""
    lasts = sorted({node.floor, *(tick for tick in node.ticks if tick > node.floor)})
    return [
        node.but(floor=last, ticks=frozenset(tick for tick in node.ticks if tick <= last)) for last in lasts
    ]


def check(state):
    """No tick is in two nodes' windows, not even one that is long past."""
    taken = frozenset()
    for node in state.nodes:
        if not taken.isdisjoint(node.ticks):
            raise Broken(f"{node.name} and another node both have tick {min(taken & node.ticks)}")
        taken |= node.ticks
