"""Reads a Redis URL into the hosts to try and redis-py's arguments for them."""

import re
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote

from redis.credentials import CredentialProvider

from ringid._util import files, urls, values
from ringid._util.urls import Address
from ringid.errors import ConfigError

_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
_LOGIN_OPTIONS = ("username", "password", "password_file")
_OPTIONS = ("db", *_LOGIN_OPTIONS, *(f"sentinel_{name}" for name in _LOGIN_OPTIONS), *_TLS_OPTIONS)
# An application's own REDIS_URL may tune redis-py with these. ringid decides them for itself.
_IGNORED = (
    *("socket_timeout", "socket_connect_timeout", "socket_keepalive", "retry_on_timeout", "protocol"),
    *("decode_responses", "encoding", "health_check_interval", "max_connections", "client_name", "family"),
)
# A password may hold @ / # or ? unescaped, so a ? begins the options only if one follows, or no @ does.
_QUERY = re.compile(rf"(?i)\?(?=(?:\w+=[^&?]*&)*(?:{'|'.join(_OPTIONS + _IGNORED)})=|[^@]*$)")


@dataclass(frozen=True)
class RedisUrl:
    mode: str  # "sentinel", "cluster", or empty for one server
    seeds: list[Address]
    service: str
    options: dict[str, Any] = field(repr=False)  # for the primary
    seed_options: dict[str, Any] = field(repr=False)  # for the hosts that say where it is


@dataclass
class _PasswordFile(CredentialProvider):
    """redis-py asks it at each new connection."""

    user: str | None
    path: str
    option: str

    async def get_credentials_async(self) -> tuple[str] | tuple[str, str]:
        try:
            password = files.read_secret(self.path)
        except ValueError as error:
            raise ConfigError(f"the URL's {self.option} {error}") from None
        return (self.user, password) if self.user else (password,)


def parse(url: str) -> RedisUrl:
    """A `ValueError` says what is expected."""
    scheme, _, rest = url.partition("://")
    protocol, _, mode = scheme.replace("valkey", "redis").partition("+")
    rest, *query = _QUERY.split(rest, maxsplit=1)
    credentials, _, rest = rest.rpartition("@")
    # As for redis-cli, a lone word before the @ is the password.
    username, password = credentials.split(":", 1) if ":" in credentials else ("", credentials)
    given = {"username": unquote(username), "password": unquote(password)} | _read_query("".join(query))
    shared = _tls_options({name: given[name] for name in _TLS_OPTIONS if name in given}, protocol)
    hosts, *path = rest.rstrip("/").split("/")
    if protocol == "unix":
        if hosts or not path or "\0" in unquote(rest):
            raise ValueError("unix:///path/to/redis.sock")
        shared["unix_socket_path"], hosts, path = unquote(rest), "localhost", []
    seeds = urls.read_addresses(hosts, 26379 if mode == "sentinel" else 6379)
    if not mode and len(seeds) > 1:
        raise ValueError("one host, or redis+sentinel:// or redis+cluster:// for several")
    if mode == "sentinel" and not path:
        raise ValueError("the service's name after the hosts: redis+sentinel://h:p,h:p/service")
    service = unquote(path.pop(0)) if mode == "sentinel" else ""
    db = "/".join(path) or given.get("db", "0")
    if not re.fullmatch("0" if mode == "cluster" else "[0-9]{1,9}", db):
        raise ValueError("a database number after the host (a cluster has only 0)")

    def login(prefix: str) -> dict[str, Any]:
        user, secret, file = (given.get(prefix + name) or None for name in _LOGIN_OPTIONS)
        if secret and file:
            raise ValueError(f"a {prefix}password or a {prefix}password_file, not both")
        if file:
            return shared | {"credential_provider": _PasswordFile(user, file, f"{prefix}password_file")}
        return shared | {"username": user, "password": secret}

    seed_options = login("sentinel_" if mode == "sentinel" else "")
    return RedisUrl(mode, seeds, service, login("") | {"db": int(db)}, seed_options)


def _read_query(query: str) -> dict[str, str]:
    given = {name.lower(): value for name, value in parse_qsl(query.replace("+", "%2B"))}
    if given.keys() - {*_OPTIONS, *_IGNORED}:  # not named, since it may be the tail of a password
        raise ValueError(f"only the options {', '.join(_OPTIONS)}")
    return given


def _tls_options(given: dict[str, Any], protocol: str) -> dict[str, Any]:
    if protocol != "rediss":
        if given:
            raise ValueError("a scheme that begins with rediss, since it has TLS options")
        return {}
    verify = given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if verify not in ("required", "optional", "none"):
        raise ValueError("ssl_cert_reqs to be required, optional or none")
    try:
        check_hostname = values.read_bool(given.get("ssl_check_hostname", True)) and verify != "none"
    except ValueError as error:
        raise ValueError(f"ssl_check_hostname to be {error}") from None
    _try_files(given)
    return given | {"ssl": True, "ssl_cert_reqs": verify, "ssl_check_hostname": check_hostname}


def _try_files(given: dict[str, Any]) -> None:
    """redis-py loads them as it connects, where a bad file would pass for an outage."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if "ssl_ca_certs" in given:
            context.load_verify_locations(given["ssl_ca_certs"])
    except OSError:
        raise ValueError("ssl_ca_certs to name a readable PEM file of certificates") from None
    try:
        if "ssl_certfile" in given or "ssl_keyfile" in given:
            context.load_cert_chain(given.get("ssl_certfile", ""), given.get("ssl_keyfile"), password="")
    except OSError:
        raise ValueError("ssl_certfile and ssl_keyfile to name a PEM certificate and its plain key") from None
