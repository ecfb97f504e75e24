"""How far each search goes. Times are in seconds."""

from typing import NamedTuple

from tests.harness.model.faults import (
    clean_restart,
    clock_falls,
    failover,
    late_write,
    old_copy,
    restore,
    unnoticed_restore,
    wipe,
)


class Plan(NamedTuple):
    tries: int  # claims and renewals; headers and releases are not limited
    lease: int = 2
    short: int | None = None


class Bound(NamedTuple):
    nodes: tuple[Plan, ...]
    seconds: int
    faults: tuple = ()
    most_faults: int = 1
    skews: tuple[int, ...] = (0,)  # how far a node's clock may be from the store's, at each read
    closes: bool = False


SMALL = {
    "handover": Bound((Plan(1), Plan(1), Plan(1)), 0, closes=True),
    "expiry": Bound((Plan(2), Plan(1)), 3),
    "late write": Bound((Plan(4),), 2, (late_write,)),
    "wipe": Bound((Plan(1), Plan(1)), 3, (wipe,)),
    "two wipes": Bound((Plan(1), Plan(1)), 3, (wipe,), 2),
    "failover": Bound((Plan(2), Plan(1)), 3, (failover,)),
    "old copy": Bound((Plan(2), Plan(1)), 3, (old_copy,)),
    "clock back": Bound((Plan(1), Plan(1)), 1, (wipe, clock_falls), 2, (0, -2)),
    "slow clock": Bound((Plan(2), Plan(1)), 2, skews=(0, -1)),
    "fast clock": Bound((Plan(2, short=1), Plan(1)), 3, (wipe,), skews=(0, 4)),
    "leases": Bound((Plan(1, 4), Plan(1, 1, 1)), 3, (wipe,)),
    "copies": Bound((Plan(3),), 0, (restore,), closes=True),
    "twins": Bound((Plan(2),), 1, (unnoticed_restore,), closes=True),
}
STORE_FAULTS = (wipe, failover, clean_restart, late_write, clock_falls)
LARGE = {
    "two-faults": Bound((Plan(2), Plan(1)), 3, STORE_FAULTS, 2),
    "three-faults": Bound((Plan(1), Plan(1)), 3, (wipe, failover, clock_falls), 3),
    "clocks": Bound((Plan(1), Plan(1)), 3, (wipe, clock_falls), 2, (-2, 0, 2)),
    "leases": Bound((Plan(2, 1, 1), Plan(1, 4)), 4, (wipe, failover, old_copy)),
    "releases": Bound((Plan(2), Plan(1)), 1, (*STORE_FAULTS, old_copy), closes=True),
    "three-nodes": Bound((Plan(1), Plan(1), Plan(1)), 3, STORE_FAULTS),
    "copies": Bound((Plan(2),), 3, (restore, wipe, failover, late_write, clock_falls), 2),
    "twins": Bound((Plan(2),), 3, (unnoticed_restore, *STORE_FAULTS), 2),
    "copies-beside-a-node": Bound((Plan(2), Plan(1)), 1, (restore, unnoticed_restore), closes=True),
}
