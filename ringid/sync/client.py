"""`SyncClient`: a `Client` for blocking code."""

from typing import Any, Unpack

from ringid._util import arrays
from ringid._util.runs import flatten
from ringid.client import Client
from ringid.client.messages import check_options, options
from ringid.core.ring import TakesFromRing
from ringid.lifecycle import loop
from ringid.lifecycle.states import State
from ringid.settings import SettingsArguments
from ringid.sync.blocking import Blocking


class SyncClient(Blocking[Client], TakesFromRing, through="next_id"):
    """A `Client` for blocking code. It takes the same arguments."""

    def __init__(self, url: str | None = None, **settings: Unpack[SettingsArguments]) -> None:
        super().__init__(lambda: Client(url, **settings))
        self.settings = self.inner.settings

    def next_id(self, gene: int | None = None, tag: str | None = None) -> int:
        """One ID. With `gene`, its low bits equal that key's; with `tag`, it comes from that counter."""
        if self.settings.prefetch:
            self._taker.attach(self.inner.ring)
            return self.runs(1, gene=gene, tag=tag)[0][0]
        params = [] if gene is None and tag is None else options(check_options(gene, tag), tag)
        if (lifecycle := self.inner.lifecycle).state is not State.OPEN:
            self._run(self.inner.next_runs, 0)
        id: int = lifecycle.session.servers.call_blocking("next_id", params, tag is not None, loop.run)
        return id

    def next_ids(self, count: int, gene: int | None = None, tag: str | None = None) -> list[int]:
        return flatten(self.runs(count, gene=gene, tag=tag))

    def next_runs(self, count: int, gene: int | None = None, tag: str | None = None) -> list[range]:
        return self.runs(count, gene=gene, tag=tag)

    def next_array(self, count: int, gene: int | None = None) -> "arrays.IdArray":
        return arrays.fill(count, lambda part: self.runs(part, gene=gene))

    def decode(self, id: int | str) -> dict[str, Any]:
        return self._run(self.inner.decode, id)

    def status(self) -> dict[str, Any]:
        return self._run(self.inner.status)
