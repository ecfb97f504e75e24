"""The checks. They work from the IDs that callers got and the writes that the store saw.

Nothing here asks the lease rule what is right, and the design's figures are written out again, so that
a change to the product cannot move a check.
"""

import json
import traceback
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

from ringid.core.records import Write
from tests.harness.simulator.trace import at

CHECKS = ("unique", "ordered", "fresh", "invariant", "covered", "disjoint", "honest", "serves")
FENCE_MARGIN_MS = 2000
STRANGER = "stranger"  # the token of a claim that came between a restore and its fence
ROUNDING_MS = 0.01  # what a float loses at the size of Unix time


@dataclass(eq=False)
class Tenure:
    """One node, from an open to its close or crash."""

    name: str
    lease_ms: int  # the longest that it was given or has been shown
    above: int = -1  # the highest ID that the same `Node` issued before it was opened again
    highest: int = -1
    fenced_until_ms: int = 0  # until then, IDs may run a lease and the margin ahead
    last_issued_ms: dict = field(default_factory=dict)  # by record
    granted: Write | None = None  # the latest that it knows to have succeeded
    tokens: set = field(default_factory=set)  # all that it has written under
    proposed: set = field(default_factory=set)  # every record that it has tried to write
    is_replaced: bool = False  # it has been shown another's record in place of its latest grant
    drops: int = 0  # how often it has been shown that its windows were granted again, or been restored
    floor_ms: int = 0  # up to here, its windows are those of the process that it was copied from


@dataclass(eq=False)
class _Window:
    tenure: Tenure
    start_ms: int
    end_ms: int
    drops: int  # its tenure's, when it was granted

    def __str__(self):
        return f"({at(self.start_ms)}, {at(self.end_ms)}] of {self.tenure.name}"


class Referee:
    def __init__(self, layout, timeline, trace, checks):
        self.failure = None  # the first broken check, and how
        self.ids = self.refusals = 0
        self._layout, self._timeline, self._trace, self._checks = layout, timeline, trace, checks
        self._issued = {}
        self._last_by_caller = {}
        self._windows = defaultdict(list)  # by record
        self._deadlines = {}
        self.has_twins = False
        trace.on_exception, trace.on_error = self.unexpected, self._check_alarm

    def fail(self, check, text):
        if check in self._checks and not self.failure:
            self.failure = (check, text)
            self._trace.note("referee", f"BROKEN {check}: {text}")

    # Honest: only the documented errors, and no hang.

    def unexpected(self, error):
        self.fail("honest", "".join(traceback.format_exception(error)).rstrip())

    def _check_alarm(self, text):
        if "a copy of this process has renewed" in text and not self.has_twins:
            self.fail("honest", f"a false alarm: {text}")

    @contextmanager
    def deadline(self, loop, what, seconds):
        key = object()
        self._deadlines[key] = (loop, what, seconds, loop.time_awake() + seconds + ROUNDING_MS / 1000)
        try:
            yield
        finally:
            self._check_deadline(*self._deadlines.pop(key))

    def look_for_hangs(self):
        for deadline in self._deadlines.values():
            self._check_deadline(*deadline)

    def _check_deadline(self, loop, what, seconds, due):
        if loop.time_awake() > due:
            self.fail("honest", f"{what} on {loop.name} took more than {seconds:g} s")

    # What callers get.

    def took(self, tenure, caller, ids, settings, called_ms, returned_ms, drops):
        """The two times are the node's tracked time, and `drops` is the tenure's as the call began.

        Returns the record that the last ID belongs to.
        """
        layout, origin = self._layout, (tenure.name, self._timeline.now)
        last, tick = self._last_by_caller.get((tenure, caller), tenure.above), None
        for id in ids:
            # Two IDs that differ only in their genes were equal but for luck.
            before = self._issued.setdefault(id >> layout.bits["gene"], origin)
            if before is not origin:
                self.fail("unique", f"{tenure.name} issued {id}, as {before[0]} did at {before[1]:.3f}")
            if id <= last:
                self.fail("ordered", f"{caller} of {tenure.name} got {id} after {last}")
            if id >> layout.shifts["time"] != tick:
                tick = id >> layout.shifts["time"]
                id_ms, record = layout.epoch_ms + tick * layout.tick_ms, self._record_of(id)
                self._check_fresh(tenure, id_ms, settings, called_ms, returned_ms)
                self._check_covered(tenure, record, id_ms, drops)
            last = id
        self._last_by_caller[tenure, caller] = last
        tenure.highest = max(tenure.highest, last)
        self.ids += len(ids)
        first_ms = layout.start_of(ids[0] >> layout.shifts["time"])
        self._trace.note(
            tenure.name, f"{caller} takes {len(ids)} of {record}, timed {at(first_ms)} to {at(id_ms)}"
        )
        return record

    def _record_of(self, id):
        bits, shifts = self._layout.bits, self._layout.shifts
        datacenter, worker = ((id >> shifts[name]) % 2 ** bits[name] for name in ("datacenter", "worker"))
        return f"worker:{datacenter}:{worker}"

    def _check_fresh(self, tenure, id_ms, settings, called_ms, returned_ms):
        behind_ms, ahead_ms = settings.max_age * 1000 + self._layout.tick_ms, settings.max_borrow * 1000
        if called_ms < tenure.fenced_until_ms:
            ahead_ms = max(ahead_ms, tenure.lease_ms + FENCE_MARGIN_MS)
        earliest_ms, latest_ms = called_ms - behind_ms, returned_ms + ahead_ms
        if not earliest_ms - ROUNDING_MS <= id_ms <= latest_ms + ROUNDING_MS:
            self.fail(
                "fresh",
                f"{tenure.name} issued an ID timed {at(id_ms)}, outside {at(earliest_ms)} to {at(latest_ms)}",
            )

    def _check_covered(self, tenure, record, id_ms, drops):
        tenure.last_issued_ms[record] = max(id_ms, tenure.last_issued_ms.get(record, 0))
        for window in reversed(self._windows[record]):
            if window.tenure is tenure and window.drops >= drops and window.start_ms < id_ms <= window.end_ms:
                return
        self.fail("covered", f"{tenure.name} issued {at(id_ms)} of {record}, in no window that it holds")

    # What the store sees.

    def written(self, tenure, write, store_ms):
        """A record has changed. `store_ms` is the store's clock at the read or now, whichever is larger."""
        new, old = json.loads(write.value), json.loads(write.old_value or '{"checkpoint_ms": 0}')
        lease_ms = json.loads(write.old_header)["lease_ms"] if write.old_header else tenure.lease_ms
        checkpoint_ms = new["checkpoint_ms"]
        if checkpoint_ms > max(old["checkpoint_ms"], store_ms + lease_ms):
            self.fail(
                "invariant",
                f"{tenure.name} set the checkpoint {at(checkpoint_ms)}, "
                f"with the store's clock at {at(store_ms)} and a lease of {lease_ms / 1000:g} s",
            )
        if new["token"] is None:
            kept_ms = max(checkpoint_ms, tenure.last_issued_ms.get(write.field, 0))
            for window in self._windows[write.field]:
                if window.tenure is tenure:
                    window.end_ms = min(window.end_ms, kept_ms)

    def shown(self, tenure, reading):
        """A node has read the store. Returns whether that shows its latest grant to be forgotten."""
        if not tenure.granted:
            return False
        own = json.loads(tenure.granted.value)
        fence_ms = json.loads(reading.fields.get("header", '{"fence_ms": 0}'))["fence_ms"]
        found = json.loads(reading.fields.get(tenure.granted.field, '{"token": null, "start_ms": 0}'))
        covered_ms = found["checkpoint_ms" if found["token"] in tenure.tokens else "start_ms"]
        tenure.is_replaced |= reading.fields.get(tenure.granted.field) not in (None, *tenure.proposed)
        is_same_run = reading.incarnation == tenure.granted.incarnation
        if found["token"] == STRANGER and is_same_run and covered_ms < own["checkpoint_ms"]:
            tenure.drops += 1
        return own["checkpoint_ms"] > max(fence_ms, covered_ms)

    def restored(self, tenure, used_ms):
        """A node has had a sign that it is a copy, so it holds only what it has used."""
        tenure.drops += 1
        tenure.floor_ms = max(tenure.floor_ms, used_ms)
        for window in chain(*self._windows.values()):
            if window.tenure is tenure:
                window.end_ms = min(window.end_ms, used_ms)

    def acknowledged(self, tenure, write, drops):
        """A node has learnt that its write to a record succeeded. `drops` is the tenure's at the read."""
        new = json.loads(write.value)
        if new["token"] is None:
            return
        fence_ms = json.loads(write.old_header)["fence_ms"] if write.old_header else 0
        tenure.fenced_until_ms = max(tenure.fenced_until_ms, fence_ms + tenure.lease_ms)
        tenure.granted, tenure.is_replaced = write, False
        if drops < tenure.drops:
            return
        window = _Window(tenure, max(new["start_ms"], fence_ms, tenure.floor_ms), new["checkpoint_ms"], drops)
        windows = self._windows[write.field]
        for other in list(windows):
            if other.tenure is not tenure:
                if max(window.start_ms, other.start_ms) < min(window.end_ms, other.end_ms):
                    self.fail("disjoint", f"on {write.field}, {window} overlaps {other}")
            elif (other.start_ms, other.drops) == (window.start_ms, drops) and other.end_ms <= window.end_ms:
                windows.remove(other)
        windows.append(window)
