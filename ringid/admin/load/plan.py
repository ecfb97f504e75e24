"""What a load run is to do, checked before any process starts."""

import re
import ssl
from dataclasses import dataclass, field
from typing import Any

from ringid._util import urls
from ringid._util.urls import Address
from ringid._util.values import show, unquote
from ringid.admin.load.wires import HttpWire, RpcWire, Wire
from ringid.client.addresses import servers_in, token_of, trusting
from ringid.errors import ConfigError
from ringid.protocol import DEFAULT_PORT
from ringid.settings import Settings

MAX_CONNECTIONS = 100_000
MAX_PROCESSES = 64
MAX_DURATION_S = 86_400
MAX_RATE = 100_000_000

_SERVERS: dict[str, tuple[type[Wire], int, bool]] = {  # wire, default port, TLS
    "tcp": (RpcWire, DEFAULT_PORT, False),
    "tls": (RpcWire, DEFAULT_PORT, True),
    "http": (HttpWire, 80, False),
    "https": (HttpWire, 443, True),
}


def token_to_send(settings: Settings) -> str | None:
    if not re.fullmatch(r"[!-~]*", (token := token_of(settings)) or ""):
        raise ConfigError("the token is malformed: expected ASCII characters without spaces")
    return token


@dataclass(frozen=True)
class Plan:
    """Without a `wire` the run is in process, and each connection is a task."""

    connections: int = 50
    processes: int = 1
    batch: int = 1
    duration_s: float = 10
    rate: float | None = None  # requests a second, over all processes
    tag: str | None = None
    wire: type[Wire] | None = None
    addresses: tuple[Address, ...] = ()
    uses_tls: bool = False
    given: dict[str, Any] = field(default_factory=dict, repr=False)  # for `Settings`

    def __post_init__(self) -> None:
        for name, value, least, most in (
            ("processes", self.processes, 1, MAX_PROCESSES),
            ("connections", self.connections, max(self.processes, len(self.addresses)), MAX_CONNECTIONS),
            ("batch", self.batch, 1, (self.wire or RpcWire).max_batch),
            ("duration", self.duration_s, 0.01, MAX_DURATION_S),
            ("rate", self.rate, 1, MAX_RATE),
        ):
            if value is not None and not least <= value <= most:
                why = ", since each process and address needs one" * (name == "connections" and value < least)
                raise ConfigError(f"--{name} is {show(value)}: expected {least:,} to {most:,}{why}")

    @classmethod
    def for_url(cls, url: str, given: dict[str, Any], **shape: Any) -> "Plan":
        url = unquote(url)
        if (scheme := urls.scheme_of(url)) in _SERVERS:
            return cls._for_servers(url, given, shape)
        if scheme not in urls.STORE_SCHEMES:
            raise urls.bad_url(url, "tcp://, tls://, http:// or https:// for servers, or a store's URL")
        plan = cls(given=given | {"url": url}, **shape)
        if plan.settings().segments_url is None and plan.tag is not None:
            raise ConfigError("in process, --tag needs --segments-url")
        if scheme == "memory" and plan.processes > 1:
            raise ConfigError("memory:// is private to a process: use --processes 1 or another store")
        return plan

    @classmethod
    def _for_servers(cls, url: str, given: dict[str, Any], shape: dict[str, Any]) -> "Plan":
        wire, port, uses_tls = _SERVERS[urls.scheme_of(url)]
        addresses = tuple(servers_in(url, port))
        # `Settings` knows no HTTP URL, and would find this one again in RINGID_URL.
        given = given | {"url": f"tcp://{urls.format_address(addresses[0])}"}
        plan = cls(wire=wire, addresses=addresses, uses_tls=uses_tls, given=given, **shape)
        token_to_send(plan.settings())
        plan.tls()
        return plan

    def settings(self) -> Settings:
        return Settings.load(**self.given)

    def tls(self) -> ssl.SSLContext | None:
        return trusting(self.settings().tls_ca) if self.uses_tls else None

    def connections_of(self, process: int) -> range:
        return range(process, self.connections, self.processes)
