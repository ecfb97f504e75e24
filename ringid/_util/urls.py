"""Addresses, and URLs with their secrets kept out of every message."""

import ipaddress
import re

from ringid._util.values import MAX_TEXT_CHARS, printable
from ringid.errors import ConfigError

Address = tuple[str, int]

REDIS_SCHEMES = (
    *("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"),
    *("valkey", "valkeys", "valkey+sentinel", "valkeys+sentinel", "valkey+cluster", "valkeys+cluster"),
)
SQL_DIALECTS = {
    **dict.fromkeys(("postgresql", "postgres", "postgis"), "postgresql"),
    **dict.fromkeys(("mysql", "mysql2", "mariadb"), "mysql"),
}
STORE_SCHEMES = (*REDIS_SCHEMES, *SQL_DIALECTS, "sqlite", "memory")
CLIENT_SCHEMES = ("tcp", "tls")

# Any other name may be that of a secret, in somebody else's syntax.
_OPEN_OPTIONS = "db|host|port|create|sslmode|ssl-mode|ssl"
_OTHER_OPTION = re.compile(rf"(?i)(?:^|[?&;,\s])(?!(?:{_OPEN_OPTIONS})=)[^?&;,\s=/@:]*+\s?=")


def redact(url: str) -> str:
    """`url` without whatever may be a credential. It works on the text, since any text must be safe."""
    scheme, rest = re.findall(r"(?s)^([\w+]+://)?(.*)", url)[0]
    if len(url) > MAX_TEXT_CHARS or not (scheme or re.fullmatch(r"[\w.-]+:[0-9]{1,5}", url)):
        return "***"
    if option := _OTHER_OPTION.search(rest):
        rest = "***" if "@" in rest[option.end() :] else rest[: option.end()] + "***"
    _, at, rest = rest.rpartition("@")
    if not rest.startswith("/"):  # a password may follow a space, or a colon that no port follows
        rest = re.sub(r"(?s)(:(?![0-9]{1,6}(?:[/,?]|$)|[0-9a-f:.]{0,45}\])|(?<!,)\s).*", r"\1***", rest)
    return printable(scheme + (at and "***@") + rest)


def scheme_of(url: str) -> str:
    """In lower case, and without the driver in a database's, such as that of `postgresql+psycopg://`."""
    scheme = url.partition("://")[0].lower() if "://" in url else ""
    database = scheme.partition("+")[0]
    return database if database in (*SQL_DIALECTS, "sqlite") else scheme


def bad_url(url: str, allowed: str) -> ConfigError:
    return ConfigError(f"url is '{redact(url)}': expected {allowed}")


def read_address(text: str, default_port: int, default_host: str = "") -> Address:
    """`host:port`, `host`, `[::1]:port` or, given a default host, `:port` and `port`."""
    text = text.strip()
    if default_host and text.isdigit():
        text = f":{text}"
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*))(?::([0-9]{1,5}))?", text)
    host = match and (match[1] or match[2] or default_host)
    if not match or not host or int(match[3] or 0) > 65535 or not _is_host_name(host):
        raise ValueError("HOST:PORT with a port up to 65535")
    return host, int(match[3] or default_port)


def _is_host_name(host: str) -> bool:
    return all(0 < len(label) < 64 for label in host.removesuffix(".").split("."))


def read_addresses(text: str, default_port: int) -> list[Address]:
    return [read_address(part, default_port) for part in text.strip(", ").split(",")]


def format_address(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
