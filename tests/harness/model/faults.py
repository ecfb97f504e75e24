"""The faults. Each is given a state with one fault paid for, and yields steps as `Model.steps` does."""

from dataclasses import replace

from ringid.core.records import HEADER_FIELD
from tests.harness.model.model import SECOND, used_until, with_node


def wipe(state):
    yield ("the store", "is wiped"), state._replace(primary=state.primary.but(fields=frozenset()))


def clean_restart(state):
    restarted = state.primary.but(run=state.primary.run + 1, follows=str(state.primary.run))
    yield ("the store", "restarts cleanly"), state._replace(primary=restarted)


def _replica_stops(state):
    """It costs nothing until the replica is used."""
    if not state.replica:
        yield ("a replica", "stops following"), state._replace(replica=state.primary, faults=state.faults + 1)


def failover(state):
    """The old primary stays up for whoever reaches it. A restart from an old dump is the same without it."""
    yield from _replica_stops(state)
    if state.replica:
        successor = state.replica.but(run=state.primary.run + 1, follows=None)
        yield (
            ("the replica", "is promoted"),
            state._replace(primary=successor, replica=None, deposed=state.primary),
        )


def old_copy(state):
    """Only a running node can tell, so the holder of the latest window is assumed to write next."""
    yield from _replica_stops(state)
    holder = max(state.nodes, key=lambda node: max(node.ticks, default=0))
    is_running = not holder.is_closed and holder.me.acknowledged_ms >= state.clock * SECOND
    if state.replica and is_running and not holder.me.is_suspended:
        after = state._replace(
            primary=state.primary.but(fields=state.replica.fields), replica=None, witness=holder.name
        )
        yield ("the replica's data", "is copied over the store"), after


def late_write(state):
    for node in state.nodes:
        if node.request and not state.late:
            yield (
                (node.name, "gives up waiting"),
                with_node(state._replace(late=node.request), node.but(request=None)),
            )


def clock_falls(state):
    """No clock is assumed to step between the read for a fence and its write."""
    requests = [state.late, *(node.request for node in state.nodes)]
    if not any(request and request.write.field == HEADER_FIELD for request in requests):
        for seconds in (1, 2):
            yield ("the store's clock", f"falls by {seconds}"), state._replace(clock=state.clock - seconds)


def restore(state):
    """Two copies, which both get a sign. A write on its way is sent by both, and gives neither a window."""
    for node in _originals(state):
        for used in used_until(node):
            request = node.request and node.request.but(ticks=frozenset(), then=_suspended(node.request.then))
            first = used.but(me=_suspended(node.me), request=request)
            yield (node.name, f"is copied after tick {used.floor}"), _with_copy(state, first, first)


def unnoticed_restore(state):
    """Two copies with no sign. What they hold together is not checked, and their later records differ."""
    for node in _originals(state):
        if not node.request:
            floor = max(record.checkpoint_ms for _, record in node.me.proposed) // SECOND
            first = node.but(floor=floor, ticks=frozenset(), has_twin=True)
            second = first.but(me=replace(node.me, holder="twin"))
            yield (node.name, "is copied, with no sign"), _with_copy(state, first, second)


def _originals(state):
    return [node for node in state.nodes if node.me.proposed and not node.is_closed]


def _suspended(me):
    return me and replace(me, is_suspended=True)


def _with_copy(state, first, second):
    second = second.but(name=f"{first.name}'s copy {len(state.nodes)}", ticks=frozenset())
    return state._replace(nodes=(*with_node(state, first).nodes, second))
