"""Splits a database URL, as people have it, into its parts. A bad one is a `ValueError` that says what is
expected, and never quotes the password."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote

from ringid._util.files import read_secret

Host = tuple[str | None, int | None]  # a name, an address or a socket's folder; None is the driver's default
Place = tuple[str, int, str]  # equal for two connections that plainly lead to one database

# `urlsplit` would refuse a list of hosts, and a password with /, ? or #, which SQLAlchemy's URLs may have.
_PARTS = re.compile(r"(?s)[\w+]+://(?:([^:/]*)(?::([^@]*))?@)?([^/?]*)(?:/([^?]*))?(?:\?(.*))?")


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    user: str
    given_password: str
    password_file: str | None
    hosts: list[Host]
    database: str
    query: dict[str, list[str]]

    @property
    def options(self) -> dict[str, str]:
        return {name: values[-1] for name, values in self.query.items()}

    def password(self) -> str:
        """For one new connection, since the file's may be rotated."""
        try:
            return read_secret(self.password_file) if self.password_file else self.given_password
        except ValueError as error:
            raise ValueError(f"password_file {error}") from None


def parse(text: str) -> DatabaseUrl:
    if not (match := _PARTS.fullmatch(text)):
        raise ValueError("a URL such as sqlite:///ids.db or postgresql://USER:PASSWORD@HOST:PORT/NAME")
    user, password, hosts, database, options = match.groups("")
    query = parse_qs(options)
    if hosts and "@" in f"{hosts}{database}{list(query)}":
        raise ValueError("%40 in place of each @ in the password")
    password_file = query.pop("password_file", [""])[-1] or None
    if password and password_file:
        raise ValueError("a password or password_file, not both")
    listed = [read_host(unquote(host)) for host in hosts.split(",")]
    return DatabaseUrl(unquote(user), unquote(password), password_file, listed, unquote(database), query)


def place_of(default_port: int, host: str | None, port: int | str | None, database: str) -> Place:
    return host or "localhost", int(port or default_port), database


def read_host(text: str) -> Host:
    text = text.strip()
    if match := re.fullmatch(r"\[(.+)\](?::(.*))?", text) or re.fullmatch(r"([^:]*):([^:/]*)", text):
        return match[1] or None, read_port(match[2] or "")
    return text or None, None


def read_port(text: str) -> int | None:
    if not re.fullmatch(r"[0-9]{0,5}", text) or int(text or 0) > 65535:
        raise ValueError("a port up to 65535")
    return int(text) if text else None
