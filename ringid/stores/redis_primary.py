"""A connection to the primary that holds a key: direct, by Sentinel, or in a Cluster.

Each call has a client to itself. Any failure ends the reuse of them all, since the primary may have moved,
but cuts off no other call: a status page's failed read must not cost the node a renewal.

A deposed primary that is cut off goes on taking writes, and its own side goes on naming it. So a write goes
only to the server that a majority of the Sentinels, or of the Cluster's primaries, has just named. A
checkpoint is reckoned from a read before that vote. A successor's fence is written after a later vote, since
any two majorities share a voter, and so lies above that checkpoint.

Sentinel can elect a deposed primary again before that has heard of its successor. Nothing on the server
shows the writes that it missed, so the Sentinels' *epoch*, which each failover raises, is part of the vote.
"""

import asyncio
import inspect
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.crc import key_slot

from ringid._util.hosts import NoAnswer, first_answer
from ringid._util.urls import Address
from ringid.errors import ConfigError
from ringid.stores import redis_url

Command = tuple[object, ...]

EPOCH = object()  # in a command, it stands for the epoch of the vote that chose the server
SENTINEL_ACL = "+sentinel|get-master-addr-by-name +sentinel|sentinels +sentinel|master"
SILENT_AFTER_S = 2.0  # a voter has that, and four times as long as the first took
CLOSE_TIMEOUT_S = 0.1  # TLS waits for a goodbye, which a frozen server never says

# twemproxy hangs up on CLIENT SETINFO. The way to leave that out depends on the version of redis-py.
_NO_SETINFO: dict[str, Any] = dict.fromkeys(
    ["driver_info"] if "driver_info" in inspect.signature(Redis).parameters else ["lib_name", "lib_version"]
)
_FORGET = "; if some are gone for good, take them out of the URL and run SENTINEL RESET on the rest"


class _Ballot(NamedTuple):
    voter: object  # the same under any of its addresses; None if it has no vote
    primary: Address
    voters: int  # how many it knows of, with itself
    hosts: list[Address]  # who else can be asked
    epoch: int = 0  # a Cluster needs none, since it makes a deposed primary a replica in any case


class Primary:
    def __init__(self, url: str, key: str) -> None:
        self._url = redis_url.parse(url)
        self.mode = self._url.mode
        self.database: int = self._url.options["db"]
        self._slot = key_slot(key.encode())
        self._address: Address | None = None
        self._seeds = list(dict.fromkeys(self._url.seeds))
        self._hosts = self._seeds  # in the order in which they are asked
        self._idle: dict[Address, Redis] = {}

    async def send(self, commands: Sequence[Command], writes: bool) -> list[Any]:
        """A Cluster turns a reader away from the wrong server, but Sentinel must be asked each time."""
        try:
            address, epoch = self._address, 0
            if address is None or writes or self.mode == "sentinel":
                address, epoch = await self._elect() if self.mode else (self._seeds[0], 0)
            self._address = address
            commands = [tuple(epoch if part is EPOCH else part for part in command) for command in commands]
            try:
                return await self._exchange(address, self._url.options, commands)
            except exceptions.AskError as ask:
                if self.mode != "cluster" or isinstance(ask, exceptions.MovedError):
                    raise
                importer = ask.host or address[0], ask.port  # the key has moved ahead of its slot
                return (await self._exchange(importer, self._url.options, [("ASKING",), *commands]))[1:]
        except BaseException:  # a cancellation too
            await self.close()
            raise

    async def _exchange(
        self, host: Address, options: dict[str, Any], commands: Sequence[Command]
    ) -> list[Any]:
        """A pipeline is one connection, which WAIT and ASKING need, and never reconnects."""
        idle = self._idle
        client = idle.pop(host, None) or _connect(host, options)
        try:
            async with client.pipeline(transaction=False) as pipeline:
                for command in commands:
                    pipeline.execute_command(*command)
                replies: list[Any] = await pipeline.execute(raise_on_error=False)
            if idle is self._idle:
                idle.setdefault(host, client)
        finally:
            if idle.get(host) is not client:
                await _drop(client)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    async def _elect(self) -> tuple[Address, int]:
        """Asks no more hosts than a majority needs, and next time asks those first."""
        ask, who, remedy = self._ask_cluster, "primaries", ""
        if self.mode == "sentinel":
            ask, who, remedy = self._ask_sentinel, "Sentinels", _FORGET
        ballots: dict[Address, _Ballot] = {}
        passed_over: list[Address] = []  # down or slow
        hosts, shortfall, patience_s = list(dict.fromkeys(self._hosts)), "", None
        began_mono = time.monotonic()
        while True:
            try:
                async with asyncio.timeout(patience_s):
                    host, ballots[host] = await first_answer(hosts, ask)
            except TimeoutError:
                raise exceptions.ConnectionError(shortfall) from None
            except NoAnswer as none:
                # A host that answered says more than one that is down.
                errors = [error for _, error in none.failures]
                errors.sort(key=lambda error: type(error) is exceptions.ConnectionError)
                if not ballots:
                    raise errors[0] from None
                raise exceptions.ConnectionError(shortfall + (f" ({errors[0]})" if errors else "")) from None
            patience_s = patience_s or SILENT_AFTER_S + 4 * (time.monotonic() - began_mono)
            known = [*self._seeds, *(other for ballot in ballots.values() for other in ballot.hosts)]
            votes = {its.voter: (by, (its.primary, its.epoch)) for by, its in ballots.items() if its.voter}
            voters = max(ballot.voters for ballot in ballots.values())
            tally = Counter(choice for _, choice in votes.values())
            for choice, count in tally.items():
                if 2 * count > voters:
                    self._hosts = [by for by, its in votes.values() if its == choice] + known
                    return choice
            shortfall = (
                f"only {max(tally.values(), default=0)} of the {voters} {who} name the same primary, and a "
                f"lease needs a majority: let this host reach the others{remedy}"
            )
            passed_over += hosts[: hosts.index(host)]
            unasked = [other for other in dict.fromkeys(hosts + known) if other not in ballots]
            hosts = sorted(unasked, key=passed_over.count)

    async def _ask_sentinel(self, host: Address) -> _Ballot:
        """Each lists all but itself, so that list tells it from the others."""
        questions = [
            ("SENTINEL", what, self._url.service)
            for what in ("GET-MASTER-ADDR-BY-NAME", "SENTINELS", "MASTER")
        ]
        try:
            found, listed, service = await self._exchange(host, self._url.seed_options, questions)
        except exceptions.AuthenticationError:
            raise ConfigError(
                "Sentinel refused the login: check the URL's options sentinel_password and sentinel_username"
            ) from None
        except exceptions.NoPermissionError:
            raise ConfigError(f"the user at the Sentinels needs {SENTINEL_ACL} in its ACL") from None
        peers = list(map(as_dict, listed))
        voter = ("all but", frozenset(peer["runid"] for peer in peers))
        voters = max(1 + len(peers), len(self._seeds))  # one that has lost its memory thinks itself alone
        hosts = [(peer["ip"], int(peer["port"])) for peer in peers]
        return _Ballot(voter, (found[0], int(found[1])), voters, hosts, int(as_dict(service)["config-epoch"]))

    async def _ask_cluster(self, host: Address) -> _Ballot:
        """A server votes only at the address under which it lists itself as a primary."""
        primaries, shard = {}, []
        (ranges,) = await self._exchange(host, self._url.seed_options, [("CLUSTER", "SLOTS")])
        for first, last, *nodes in ranges:
            addresses = [(node[0] or host[0], node[1]) for node in nodes]
            primaries[addresses[0]] = nodes[0][2]
            if first <= self._slot <= last:
                shard = addresses
        if not shard:
            raise exceptions.ConnectionError(f"no node of the cluster serves slot {self._slot}")
        return _Ballot(primaries.get(host), shard[0], len(primaries), [*primaries, *shard])

    async def close(self) -> None:
        """A client that is lent is dropped when its call ends."""
        idle, self._idle, self._address = self._idle, {}, None
        await asyncio.gather(*map(_drop, idle.values()))


def as_dict(pairs: list[str]) -> dict[str, str]:
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def _connect(address: Address, options: dict[str, Any]) -> Redis:
    # A retry could run a script twice, and a socket timeout swallows cancellation: the caller owns both.
    return Redis(
        host=address[0],
        port=address[1],
        retry=Retry(NoBackoff(), 0),
        socket_timeout=None,
        socket_connect_timeout=None,
        protocol=2,
        decode_responses=True,
        encoding_errors="surrogateescape",
        **_NO_SETINFO,
        **options,
    )


async def _drop(client: Redis) -> None:
    with suppress(exceptions.RedisError, OSError):  # TimeoutError is an OSError
        async with asyncio.timeout(CLOSE_TIMEOUT_S):
            await client.aclose()
