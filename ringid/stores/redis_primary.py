"""From a Redis URL to a connection to the primary that holds a key: direct, by Sentinel, or in a Cluster."""

import asyncio
import os
import re
from typing import Any
from urllib.parse import parse_qsl, unquote

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.crc import key_slot

from ringid import urls, values
from ringid.errors import ConfigError
from ringid.urls import Address

LOOKUP_TIMEOUT_S = 0.5
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname")
_OPTIONS = ("db", "username", "password", "sentinel_username", "sentinel_password", *_TLS_OPTIONS)

# A retry could run a script twice, and a socket timeout swallows cancellation: the caller owns both.
_OWN_DEADLINE: dict[str, Any] = {"socket_timeout": None, "socket_connect_timeout": None}


class Primary:
    def __init__(self, url: str, key: str) -> None:
        self._key = key
        self._client: Redis | None = None
        self._address: Address | None = None
        self._guides: dict[Address, Redis] = {}
        try:
            self._parse(url)
        except ValueError as error:
            raise urls.bad_url(url, str(error)) from None

    def _parse(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        protocol, _, self.mode = scheme.partition("+")
        # The last @ before the options ends the credentials, so a password may hold @ / # or ? unescaped.
        rest, *query = re.split(r"\?(?=\w+=)", rest, maxsplit=1)
        credentials, _, rest = rest.rpartition("@")
        username, _, password = map(unquote, credentials.partition(":"))
        options: dict[str, Any] = {"username": username or None, "password": password or None}
        for name, value in parse_qsl("".join(query).replace("+", "%2B")):
            if name.lower() not in _OPTIONS:
                raise ValueError(f"only the options {', '.join(_OPTIONS)}")
            options[name.lower()] = value
        self._guide_options = {
            name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
        }
        self._tls = _tls_options(
            {name: options.pop(name) for name in _TLS_OPTIONS if name in options}, protocol
        )
        hosts, *path = rest.rstrip("/").split("/")
        if protocol == "unix":
            if hosts or not path:
                raise ValueError("unix:///path/to/redis.sock")
            options["unix_socket_path"], hosts, path = unquote(rest), "localhost", []
        self._seeds = urls.read_addresses(hosts, 26379 if self.mode == "sentinel" else 6379)
        if self.mode == "sentinel":
            if not path:
                raise ValueError("the service's name after the hosts: redis+sentinel://h:p,h:p/service")
            self._service = unquote(path.pop(0))
        elif self.mode == "cluster":
            self._guide_options = {name: options[name] for name in ("username", "password")}
        elif len(self._seeds) > 1:
            raise ValueError("one host, or redis+sentinel:// or redis+cluster:// for several")
        db = "/".join(path) or options.get("db", "0")
        if not re.fullmatch("0" if self.mode == "cluster" else "[0-9]{1,9}", db):
            raise ValueError("a database number after the host (a cluster has only 0)")
        self._options = options | {"db": int(db)}

    async def client(self) -> Redis:
        """Sentinel is asked each time, since a demoted primary goes on taking writes for a while."""
        if self._client and self.mode != "sentinel":
            return self._client
        address = await self._look_up() if self.mode else self._seeds[0]
        if self._client is None or address != self._address:
            old, self._client, self._address = self._client, self._connect(address, self._options), address
            if old:
                await old.aclose()
        return self._client

    def _connect(self, address: Address, options: dict[str, Any]) -> Redis:
        options = options | self._tls | _OWN_DEADLINE
        return Redis(
            host=address[0],
            port=address[1],
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            decode_responses=True,
            encoding_errors="surrogateescape",
            **options,
        )

    async def _look_up(self) -> Address:
        failure: Exception = exceptions.ConnectionError("no host answered")
        for seed in list(self._seeds):
            # The seed goes to the back until it answers, so that a frozen one is not asked first again.
            self._seeds = [*(other for other in self._seeds if other != seed), seed]
            if seed not in self._guides:
                self._guides[seed] = self._connect(seed, self._guide_options)
            try:
                async with asyncio.timeout(LOOKUP_TIMEOUT_S if len(self._seeds) > 1 else None):
                    ask = self._ask_sentinel if self.mode == "sentinel" else self._ask_cluster
                    address = await ask(seed)
            except TimeoutError:
                continue
            except (exceptions.RedisError, OSError, ConfigError) as error:
                failure = error
                continue
            self._seeds = [seed, *(other for other in self._seeds if other != seed)]
            return address
        raise failure

    async def _ask_sentinel(self, seed: Address) -> Address:
        guide: Any = self._guides[seed]
        try:
            found = await guide.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        except exceptions.AuthenticationError:
            raise ConfigError(
                "Sentinel refused the login: check the URL's sentinel_password option"
            ) from None
        if not found:
            raise ConfigError(f"Sentinel knows no service named {values.show(self._service)}")
        return found[0], int(found[1])

    async def _ask_cluster(self, seed: Address) -> Address:
        guide: Any = self._guides[seed]
        slot = key_slot(self._key.encode())
        for first, last, *nodes in await guide.execute_command("CLUSTER", "SLOTS"):
            if first <= slot <= last:
                addresses = [(node[0] or seed[0], node[1]) for node in nodes]
                self._seeds += [address for address in addresses if address not in self._seeds]
                return addresses[0]
        raise exceptions.ConnectionError(f"no node of the cluster serves slot {slot}")

    async def close(self) -> None:
        """Drop every connection. The next call looks for the primary again."""
        clients = [self._client, *self._guides.values()]
        self._client, self._guides = None, {}
        for client in filter(None, clients):
            await client.aclose()


def _tls_options(options: dict[str, Any], protocol: str) -> dict[str, Any]:
    if protocol != "rediss":
        if options:
            raise ValueError("a scheme that begins with rediss, since it has TLS options")
        return {}
    for name in _TLS_FILES:
        if name in options and not os.path.isfile(options[name]):
            raise ValueError(f"{name} to name a file")
    verify = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if verify not in ("required", "optional", "none"):
        raise ValueError("ssl_cert_reqs to be required, optional or none")
    check_hostname = values.read_bool(options.get("ssl_check_hostname", verify != "none"))
    return options | {"ssl": True, "ssl_cert_reqs": verify, "ssl_check_hostname": check_hostname}
