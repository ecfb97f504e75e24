"""Notes a node's claims in the store's history, without ever holding up its lease."""

from ringid._util.background import SafeLog
from ringid._util.deadline_clock import running_timeout
from ringid.core import history
from ringid.core.lease import NEVER_USED, Applicant, Grant, View, is_own
from ringid.settings import Settings
from ringid.stores.base import Store

log = SafeLog()

MAX_TRIES = 10  # one after each renewal
DEADLINE_S = 1.0


class HistoryWriter:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        self._deadline_s = min(DEADLINE_S, settings.lease / 4)
        self._age_ms = round(settings.max_age * 1000 + settings.max_skew * 1000) + settings.layout.tick_ms
        self._pending: tuple[str, history.Claim] | None = None
        self._tries_left = 0

    def proposed(self, view: View, me: Applicant, grant: Grant) -> None:
        """Before the write, since after a lost reply the record that it replaced is gone."""
        if not is_own(view, me, grant.window.worker):
            old = view.records.get((me.datacenter, grant.window.worker), NEVER_USED)
            after_ms = max(grant.window.start_ms, view.now_ms - self._age_ms)
            previous = old.holder, old.start_ms, old.checkpoint_ms
            claim = history.Claim(me.holder, grant.record.start_ms, after_ms, view.fence_ms, *previous)
            self._pending, self._tries_left = (grant.write.field, claim), 0

    def acknowledged(self, grant: Grant) -> None:
        if self._pending and self._pending[0] == grant.write.field:
            self._tries_left = self._tries_left or MAX_TRIES

    async def catch_up(self) -> None:
        """Write the claim that is still to be noted, if any."""
        if not self._pending or not self._tries_left:
            return
        field, claim = self._pending
        try:
            async with running_timeout(self._deadline_s):
                text = history.with_claim(await self._store.read_history(field), claim)
                await self._store.write_history(field, text)
        except Exception as error:
            self._tries_left -= 1
            if self._tries_left:
                return
            log.info("the lease is not noted in the history, which `inspect --id` reads: %r", error)
        self._pending = None
