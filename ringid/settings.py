"""The one frozen, validated set of settings. Each is a keyword argument, a flag and a variable."""

import difflib
import logging
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, TypedDict

from ringid._util import urls, values
from ringid._util.values import show
from ringid.errors import ConfigError
from ringid.layout import Layout

MAX_POOL = 65_536
DEFAULT_POOL = 1024

Duration = float | str | timedelta


class SettingsArguments(TypedDict, total=False):
    """The keyword arguments that stand for `Settings`, for type checkers and editors. None means not set."""

    namespace: str | None
    layout: Layout | str | None
    lease: Duration | None
    max_borrow: Duration | None
    max_age: Duration | None
    max_skew: Duration | None
    timeout: Duration | None
    ring_size: int | str | None
    refill_below: float | str | None
    worker_pool: Iterable[int | str] | int | None
    worker: int | str | None
    datacenter: int | str | None
    segments_url: str | None
    fallback_tag: str | None
    on_clock_step: str | None
    durable: bool | str | None
    replicas: int | str | None
    prefetch: Duration | None
    tls_ca: str | os.PathLike[str] | None
    token: str | None
    token_file: str | os.PathLike[str] | None
    create: bool | str | None


def _between(
    read: Callable[[object], float], low: float, high: float, unit: str = ""
) -> Callable[..., float]:
    def read_between(value: object) -> float:
        if not low <= (number := read(value)) <= high:
            raise ValueError(f"{low:,g} to {high:,}{unit}")
        return number

    return read_between


def _seconds(low: float, high: float) -> Callable[..., float]:
    return _between(values.read_seconds, low, high, " seconds")


def _text(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("text")
    return values.unquote(values.bounded(os.fspath(value), values.MAX_TEXT_CHARS))


def _path(value: object) -> str:
    return os.path.abspath(_text(value))  # it is read again later, perhaps after a change of folder


def _url(value: object) -> str:
    url = _text(value)
    schemes = urls.STORE_SCHEMES + urls.CLIENT_SCHEMES
    if (scheme := urls.scheme_of(url)) not in schemes:
        raise ValueError("a URL that starts with " + ", ".join(f"{name}://" for name in schemes))
    return scheme + url[len(scheme) :]


def _namespace(value: object) -> str:
    if not re.fullmatch(r"[\w.:-]{1,64}", name := _text(value)):
        raise ValueError("1 to 64 letters, digits and . : _ -")
    return name


def _ring_size(value: object) -> int:
    size = values.read_int(value)
    if not 2 <= size <= 65_536 or size.bit_count() != 1:
        raise ValueError("a power of two from 2 to 65,536")
    return size


def _share(value: object) -> float:
    text = values.bounded(value)
    if re.fullmatch(r"[0-9]*\.?[0-9]+ ?%?", text):
        share = float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
        if 0 < share < 1:
            return share
    raise ValueError("a share above 0 and below 1, such as 0.5")


def _pool(value: object) -> tuple[int, ...]:
    allowed = ValueError(f"up to {MAX_POOL:,} worker IDs, as numbers and ranges such as 512-1023 or 0-9,20")
    workers: list[int] = []
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = values.bounded(value, values.MAX_TEXT_CHARS).split(",")
    for part in filter(str.strip, map(values.bounded, value)):
        match = re.fullmatch(r"\s*([0-9]{1,18})(?:\s*[-\u2013]\s*([0-9]{1,18}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MAX_POOL - len(workers):
            raise allowed
        workers += span
    if not workers:
        raise allowed
    return tuple(sorted(set(workers)))


def _worker(value: object) -> int | str:
    if (name := values.bounded(value).lower()) in ("auto", "ordinal", "hash"):
        return name
    try:
        return values.read_int(value)
    except ValueError:
        raise ValueError("auto, ordinal, hash or a number") from None


def _on_clock_step(value: object) -> str:
    if (name := values.bounded(value).lower()) not in ("monotonic", "refuse"):
        raise ValueError("monotonic or refuse")
    return name


def _setting(default: Any, read: Callable[[Any], Any], meaning: str, *, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"read": read, "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    """Durations are seconds. `Settings.load` also reads the environment."""

    url: str | None = _setting(None, _url, "The store, or tcp://HOST:PORT for servers.", secret=True)
    namespace: str = _setting("default", _namespace, "An independent ID space.")
    layout: Layout = _setting(Layout.parse("default"), Layout.parse, "A preset or a spec.")
    lease: float = _setting(60, _seconds(1, 3600), "How far ahead time is reserved.")
    max_borrow: float = _setting(5, _seconds(0, 3600), "How far IDs may run ahead of the clock.")
    max_age: float = _setting(0.01, _seconds(0, 3600), "How stale an ID may be when handed out.")
    max_skew: float = _setting(5, _seconds(0.001, 3600), "How far the clock may be from the store's.")
    timeout: float = _setting(5, _seconds(0.001, 86_400), "The longest that a call waits.")
    ring_size: int = _setting(4096, _ring_size, "Slots in the ring, a power of two.")
    refill_below: float = _setting(0.5, _share, "The share left at which the ring is refilled.")
    worker_pool: tuple[int, ...] | None = _setting(None, _pool, "The worker IDs to lease, such as 512-1023.")
    worker: int | str = _setting("auto", _worker, "auto, ordinal, hash or a number.")
    datacenter: int | None = _setting(None, values.read_int, "For layouts with that field.")
    segments_url: str | None = _setting(None, _text, "The database of counters.", secret=True)
    fallback_tag: str | None = _setting(None, _text, "The counter to use when the node cannot issue.")
    on_clock_step: str = _setting("monotonic", _on_clock_step, "monotonic or refuse, after a large step.")
    durable: bool = _setting(False, values.read_bool, "Trust the store to lose no write when it restarts.")
    replicas: int = _setting(0, _between(values.read_int, 0, 64), "Replicas that must confirm a grant.")
    prefetch: float = _setting(0, _seconds(0, 3600), "How long a client may hold IDs; 0 is off.")
    tls_ca: str | None = _setting(None, _text, "The CA file that a client trusts for tls://.")
    token: str | None = _setting(None, _text, "The token that a client presents.", secret=True)
    create: bool | None = _setting(
        None, values.read_bool, "Whether a node may create its namespace. Unset: if the server has no other."
    )
    token_file: str | None = _setting(None, _path, "A file that holds the token, read for each connection.")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is None and setting.default is None:
                continue
            try:
                object.__setattr__(self, setting.name, setting.metadata["read"](value))
            except ValueError as error:
                shown = show(value) if setting.repr else f"'{urls.redact(str(value))}'"
                shown = "not text" if setting.name == "token" else shown
                raise ConfigError(f"{setting.name} is {shown}: expected {error}") from None
        self._check_against_layout()
        if self.token and self.token_file:
            raise ConfigError("token and token_file are both set: keep one")
        if self.fallback_tag and not self.segments_url:
            raise ConfigError(f"fallback_tag is {show(self.fallback_tag)}, which needs segments_url too")
        is_private = [urls.scheme_of(url or "") == "memory" for url in (self.segments_url, self.url)]
        if self.fallback_tag and is_private == [True, False]:
            raise ConfigError(
                "a fallback counter on memory:// gives each process the same IDs: use a database"
            )

    def _check_against_layout(self) -> None:
        if self.datacenter is not None and not self.layout.bits["datacenter"]:
            raise ConfigError(f"datacenter is {show(self.datacenter)}, but the layout has no such field")
        for name, field_name, number in (
            ("datacenter", "datacenter", self.datacenter),
            ("worker", "worker", self.worker),
            ("the end of worker_pool", "worker", self.worker_pool and self.worker_pool[-1]),
        ):
            count = 2 ** self.layout.bits[field_name]
            if isinstance(number, int) and not 0 <= number < count:
                raise ConfigError(f"{name} is {show(number)}: this layout allows 0 to {count - 1}")
        if isinstance(self.worker, int) and self.worker_pool and self.worker not in self.worker_pool:
            raise ConfigError(f"worker is {self.worker}: expected one that is in worker_pool")

    @classmethod
    def load(cls, url: str | None = None, **given: Any) -> "Settings":
        """Take each setting from its argument, else from its `RINGID_*` variable. Empty means not set."""
        return cls.load_only([setting.name for setting in fields(cls)], url=url, **given)

    @classmethod
    def load_only(cls, variables: Iterable[str], /, **given: Any) -> "Settings":
        """As `load`, but only the named settings are looked for in the environment."""
        names = [setting.name for setting in fields(cls)]
        for name in given.keys() - names:
            near = difflib.get_close_matches(name, names, 1) or names
            raise ConfigError(f"there is no setting {show(name)}: try {', '.join(near)}")
        _warn_of_typos([name.upper() for name in names + _READ_ELSEWHERE.split()])
        from_environment = [(name, os.environ.get(f"RINGID_{name.upper()}")) for name in variables]
        chosen: dict[str, Any] = {}
        for name, value in (*given.items(), *from_environment):
            value = values.unquote(value) if isinstance(value, str) else value
            if value is not None and value != "":
                chosen.setdefault(name, value)
        return cls(**chosen)

    @property
    def pool(self) -> tuple[int, ...]:
        """The worker IDs to lease from."""
        return self.worker_pool or tuple(range(min(2 ** self.layout.bits["worker"], DEFAULT_POOL)))

    @property
    def names_servers(self) -> bool:
        """Whether `url` points at ringid servers rather than at a store."""
        return urls.scheme_of(self.url or "") in urls.CLIENT_SCHEMES


_READ_ELSEWHERE = (
    "no_extensions public_keys "
    "tcp http resp tokens tokens_file no_auth tls_cert tls_key max_connections idle_timeout"
)
_warned_of: set[str] = set()


def _warn_of_typos(known: list[str]) -> None:
    """Only of near misses, and no error: Kubernetes makes variables such as `RINGID_PORT` for a service."""
    for name in os.environ.keys() - {f"RINGID_{each}" for each in known} - _warned_of:
        prefix, _, rest = name.upper().partition("_")
        if prefix != "RINGID":
            continue
        _warned_of.add(name)
        for near in difflib.get_close_matches(rest, known, n=1, cutoff=0.65):
            logging.getLogger("ringid").warning(
                "the variable %s is ignored: did you mean RINGID_%s?", show(name), near
            )
