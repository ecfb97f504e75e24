"""Raises the alarm when the store has lost writes in a way that would not stop a new node."""

from dataclasses import replace

from ringid._util.background import SafeLog
from ringid._util.values import iso, printable
from ringid.core import lease
from ringid.core.filler import Filler

log = SafeLog()


class LossAlarm:
    def __init__(self, filler: Filler, store_is_local: bool) -> None:
        self._filler = filler
        self._store_is_local = store_is_local
        self._alarms: set[str] = set()

    def check(self, view: lease.View, me: lease.Applicant) -> None:
        """Drop the node's windows if another may have them too, and log each loss once."""
        if rival := lease.usurper(view, me):
            self._filler.forget_windows()
            self._alarm(
                f"the store shows worker ID {me.worker} as that of {printable(rival.holder)}, so it has lost "
                "writes or a copy of this process has taken over: this node has dropped its lease, "
                "but IDs may have been repeated",
                "usurped",
            )
        if self.is_silently_forgotten(view, me):
            self._alarm(
                f"the store has lost writes without a sign, as when a backup is copied over it: it has "
                f"forgotten the lease on worker ID {me.worker} until {iso(me.acknowledged_ms)}. "
                "This node writes a fence, but one that started since the loss may have repeated IDs",
                "forgotten",
            )

    def is_silently_forgotten(self, view: lease.View, me: lease.Applicant) -> bool:
        """Whether a node that starts now, with the recorded lease, would see no need for a fence."""
        newcomer = replace(me, acknowledged_ms=0, lease_ms=0, empty_means_new=self._store_is_local)
        return lease.is_forgotten(view, me) and not lease.fence_due(view, newcomer)

    def granted(self) -> None:
        """Any further loss is a new one."""
        self._alarms.clear()

    def _alarm(self, message: str, kind: str) -> None:
        if kind not in self._alarms:
            self._alarms.add(kind)
            log.error("%s", message)
