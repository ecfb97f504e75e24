"""Faults that leave two of what should be one: copies of a process, and a second primary."""

import asyncio
from dataclasses import replace

from tests.harness.simulator.faults import close, crash_and_boot, spell_of

SIGNS = ("a hook", "a jump", "no sign")


class Snapshot:
    """What a copy inherits. Tasks cannot be copied, so a new node is given the old one's memory.

    With no sign of the restore, what the original holds is open to both until their next renewal. That gap
    is assumed away: the copy issues only above it.
    """

    def __init__(self, process, has_sign):
        filler, keeper, tenure = process.node.session.filler, process.node.session.keeper, process.tenure
        self.settings, self._has_sign = process.settings, has_sign
        self._me, self._window = keeper.me, keeper.window
        self._tenure = replace(tenure, tokens=set(tenure.tokens), proposed=set(tenure.proposed))
        self.used_ms = max(filler.floor_ms, (filler.last_issued_ms or 0) + process.node.layout.tick_ms - 1)
        if not has_sign:
            self.used_ms = max([self.used_ms, *(record.checkpoint_ms for _, record in keeper.me.proposed)])
            self._me = replace(keeper.me, holder="twin")

    def restore_into(self, process):
        filler, keeper = process.node.session.filler, process.node.session.keeper
        close_filler = filler.close
        keeper.me, keeper.window, keeper._holds = self._me, self._window, True
        filler.floor_ms, filler.close = self.used_ms, lambda reason: max(close_filler(reason), self.used_ms)
        process.node.store.may_create = True
        process.tenure.floor_ms = self.used_ms
        for name in ("lease_ms", "granted", "tokens", "proposed", "is_replaced"):
            setattr(process.tenure, name, getattr(self._tenure, name))
        if self._has_sign:
            filler.suspend()


async def snapshot_restored(world, rng, host):
    """The process goes on as one copy, and another takes the place of a second host's for a while."""
    process, other = host.process, rng.choice([each for each in world.hosts if each is not host])
    if not (process and process.is_open and process.tenure.granted):
        return
    world.trace.fault(f"restored with {(sign := rng.choice(SIGNS))}", host.name, f"also on {other.name}")
    snapshot, step_s = Snapshot(process, sign != "no sign"), rng.uniform(1.01, rng.choice((2, 20)))
    if sign == "no sign":
        world.referee.has_twins = True
    else:
        world.referee.restored(process.tenure, snapshot.used_ms)
    if sign == "a hook":
        process.node.session.filler.suspend()
    elif sign == "a jump":
        process.node.session.filler.observe_clock()  # or an unseen step back would hide the jump
        host.clock.step(step_s)
        await process.call("thread", rng, "nowait")
    if other.process:
        other.process.crash()
    other.boot(snapshot)
    copy = other.process
    await asyncio.sleep(spell_of(world, rng))
    if sign == "a jump":
        host.clock.step(-step_s)
    copy.close(then_exit=True)


async def deposed_primary(world, rng, _):
    """A failover, after which some hosts still reach only the old primary."""
    if world.plan.durable:
        return
    cut_off = [host for host in world.hosts if rng.random() < 0.5 and not host.weather.deposed]
    world.trace.fault("deposed primary", "store", f"with {' '.join(host.name for host in cut_off)}")
    deposed = world.server.fail_over(writes_lost=rng.choice((0, 1, 10)))
    for host in world.hosts:
        if host in cut_off:
            host.weather.deposed = deposed
        elif companion := rng.choice((crash_and_boot, close, None)):
            world.spawn_fault(companion, rng, host)
    await asyncio.sleep(3 + spell_of(world, rng))
    for host in cut_off:
        host.weather.deposed = None


WEIGHTS = {snapshot_restored: 3, deposed_primary: 1}
