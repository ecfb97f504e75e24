"""How the bits of an ID are split, and what the time field counts."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex

from ringid._util import values
from ringid._util.values import MAX_ID, MILLISECOND, UNIX_EPOCH, iso, show
from ringid.errors import ConfigError, InvalidId, InvalidRequest

if TYPE_CHECKING:
    from numpy.typing import NDArray

PRESETS = {
    "default": "time=41,worker=10,sequence=12,epoch=2020-01-01,tick=1ms",
    "js53": "time=41,worker=5,sequence=7,epoch=2020-01-01,tick=1ms",
    "twitter": "time=41,datacenter=5,worker=5,sequence=12,epoch=1288834974657,tick=1ms",
    "leaf": "time=41,worker=10,sequence=12,epoch=1288834974657,tick=1ms",
    "discord": "time=42,datacenter=5,worker=5,sequence=12,epoch=2015-01-01,tick=1ms",
    "sonyflake": "time=39,sequence=8,worker=16,epoch=2014-09-01,tick=10ms",
    "uidgenerator": "time=28,worker=22,sequence=13,epoch=1463673600000,tick=1s",
    "instagram": "time=41,worker=13,sequence=10,epoch=1314220021721,tick=1ms",
    "yitter": "time=51,worker=6,sequence=6,epoch=1582136402000,tick=1ms",
    "mastodon": "time=48,sequence=16,epoch=1970-01-01,tick=1ms",
    "seata": "worker=10,time=41,sequence=12,epoch=1588435200000,tick=1ms",
}
FIELDS = ("time", "datacenter", "worker", "sequence", "gene")
MAX_SPEC_CHARS = 1024
RESERVED_MS = 3_600_000  # the first hour after the epoch belongs to the segment fallback


@dataclass(frozen=True)
class Decoded:
    """The fields of one ID. With `fallback` set it is a counter's value, and the others mean nothing."""

    id: int
    time: datetime
    worker: int | None
    sequence: int
    datacenter: int | None
    gene: int | None
    fallback: bool

    def as_json(self) -> dict[str, Any]:
        unix_ms = (self.time - UNIX_EPOCH) // MILLISECOND
        return vars(self) | {"id": str(self.id), "time": iso(unix_ms), "unix_ms": unix_ms}


@dataclass(frozen=True)
class Layout:
    """Fields from the high bits down, an epoch and a tick. Make one with `Layout.parse`."""

    fields: tuple[tuple[str, int], ...]
    epoch_ms: int
    tick_ms: int

    def __post_init__(self) -> None:
        names = [name for name, _ in self.fields]
        if "time" not in names or "sequence" not in names:
            raise ConfigError("it needs time and sequence fields")
        if "gene" in names[:-1]:
            raise ConfigError("gene must be the last field")
        if any(bits < 1 for _, bits in self.fields):
            raise ConfigError("every field needs at least 1 bit")
        if (total := sum(bits for _, bits in self.fields)) > 64:
            raise ConfigError(f"its fields add up to {total} bits, and at most 64 fit")
        if not 0 <= self.epoch_ms <= values.LAST_MS:
            raise ConfigError("the epoch must lie between 1970 and 9999")
        if self.tick_ms < 1:
            raise ConfigError("the tick must be at least 1ms")

    @classmethod
    def parse(cls, spec: "str | Layout") -> "Layout":
        """Read a preset's name, or a spec such as `time=41,worker=10,sequence=12,epoch=2020-01-01`."""
        if isinstance(spec, Layout):
            return spec
        try:
            if not isinstance(spec, str) or len(spec) > MAX_SPEC_CHARS:
                raise ConfigError(f"expected text of at most {MAX_SPEC_CHARS:,} characters")
            text = values.unquote(spec).lower()
            return cls._from_spec(PRESETS.get(text, text))
        except ConfigError as error:
            raise ConfigError(f"layout is {show(spec)}: {error}") from None

    @classmethod
    def _from_spec(cls, spec: str) -> "Layout":
        if "=" not in spec:
            raise ConfigError(f"expected one of {', '.join(PRESETS)}, or a spec like {PRESETS['default']}")
        parts: dict[str, int] = {}
        for part in filter(str.strip, spec.split(",")):
            name, _, text = (word.strip() for word in part.partition("="))
            if name not in (*FIELDS, "epoch", "tick"):
                raise ConfigError(f"{show(name)} is not one of {', '.join(FIELDS)}, epoch, tick")
            if name in parts:
                raise ConfigError(f"{name} is given twice")
            try:
                parts[name] = {"epoch": _read_epoch, "tick": _read_tick}.get(name, values.read_int)(text)
            except ValueError as error:
                raise ConfigError(f"{name} is {show(text)}, expected {error}") from None
        epoch_ms, tick_ms = parts.pop("epoch", _read_epoch("2020-01-01")), parts.pop("tick", 1)
        return cls(tuple(parts.items()), epoch_ms, tick_ms)

    def __str__(self) -> str:
        """The canonical spec, as stores record it."""
        fields = ",".join(f"{name}={bits}" for name, bits in self.fields)
        return f"{fields},epoch={iso(self.epoch_ms).removesuffix('T00:00:00.000Z')},tick={self.tick_ms}ms"

    @cached_property
    def bits(self) -> dict[str, int]:
        """The width of each field; 0 for one that this layout lacks."""
        return dict.fromkeys(FIELDS, 0) | dict(self.fields)

    @cached_property
    def shifts(self) -> dict[str, int]:
        shifts, shift = dict.fromkeys(FIELDS, 0), 0
        for name, bits in reversed(self.fields):
            shifts[name] = shift
            shift += bits
        return shifts

    @property
    def sorts_by_time(self) -> bool:
        return self.fields[0][0] == "time"

    @property
    def key_bits(self) -> int:
        """How many low bits of a key `id_at` keeps."""
        return self.shifts["time"] - self.bits["gene"]

    @cached_property
    def why_decode_only(self) -> str | None:
        """Why no node can use these fields, whatever the time."""
        if not self.bits["worker"]:
            return "it has no worker field to keep two nodes' IDs apart"
        if not self.sorts_by_time:
            return f"its {self.fields[0][0]} field lies above the time, so its IDs do not sort by time"
        return None

    @cached_property
    def first_tick(self) -> int:
        """The first tick that a node may issue."""
        return -(-RESERVED_MS // self.tick_ms)

    @cached_property
    def last_tick(self) -> int:
        """The last tick that fits the time field, a signed 64-bit integer and a `datetime`."""
        return min(2 ** self.bits["time"] - 1, MAX_ID >> self.shifts["time"], self.tick_at(values.LAST_MS))

    @cached_property
    def max_id(self) -> int:
        if not self.sorts_by_time:
            return min(2 ** sum(self.bits.values()) - 1, MAX_ID)
        return ((self.last_tick + 1) << self.shifts["time"]) - 1

    @property
    def fallback_limit(self) -> int:
        """Fallback IDs lie below this, and snowflake IDs at or above it."""
        return 0 if self.why_decode_only else self.first_tick << self.shifts["time"]

    @property
    def end_ms(self) -> int:
        """When the layout runs out."""
        return self.start_of(self.last_tick + 1)

    def tick_at(self, unix_ms: float) -> int:
        return int(unix_ms - self.epoch_ms) // self.tick_ms

    def start_of(self, tick: int) -> int:
        return self.epoch_ms + tick * self.tick_ms

    def ids_of(self, tick: int, datacenter: int, worker: int) -> range:
        """Every ID of one worker in one tick, with the gene field zero."""
        shifts = self.shifts
        first = tick << shifts["time"] | datacenter << shifts["datacenter"] | worker << shifts["worker"]
        step = 1 << shifts["sequence"]
        return range(first, first + (step << self.bits["sequence"]), step)

    def gene_of(self, key: SupportsIndex) -> int:
        """The gene field of an ID that shares a shard with `key`."""
        if not self.bits["gene"]:
            raise InvalidRequest(f"gene is {show(key)}, but the layout has no gene field: {self}")
        return values.check_key(key) % (1 << self.bits["gene"])

    def check_issuable(self, now_ms: float) -> None:
        """Raise `ConfigError` unless the layout has IDs for this moment."""
        if self.why_decode_only:
            raise ConfigError(f"the layout can only decode, since {self.why_decode_only}: {self}")
        if now_ms >= self.end_ms:
            raise ConfigError(f"the layout ran out at {iso(self.end_ms)} and can only decode: {self}")
        if now_ms < (first_ms := self.start_of(self.first_tick)):
            raise ConfigError(f"the layout issues nothing before {iso(first_ms)}, an hour past its epoch")

    def decode(self, id: int | str) -> Decoded:
        number = values.read_id(id)
        if number > self.max_id:
            raise InvalidId(f"{number} is above this layout's largest ID, {self.max_id}")
        found = {name: number >> self.shifts[name] & ((1 << bits) - 1) for name, bits in self.fields}
        if found["time"] > self.last_tick:
            raise InvalidId(f"{number} holds a time after the year 9999 in this layout")
        return Decoded(
            id=number,
            time=values.to_datetime(self.start_of(found["time"])),
            worker=found.get("worker"),
            sequence=found["sequence"],
            datacenter=found.get("datacenter"),
            gene=found.get("gene"),
            fallback=number < self.fallback_limit,
        )

    def decode_array(self, ids: Any) -> "dict[str, NDArray[Any]]":
        """Decode a column of integers or digit strings to arrays: `id`, each field, and `fallback`."""
        from ringid.columns import read_column, read_one

        def read(item: Any) -> int:
            return self.decode(item).id

        ids = read_column(ids, read)
        found = {"id": ids}
        for name, bits in self.fields:
            found[name] = ids >> self.shifts[name]
            found[name] &= (1 << bits) - 1
        ticks = found["time"]
        if len(ids) and (ids.min() < 0 or ids.max() > self.max_id or ticks.max() > self.last_tick):
            position = int(((ids < 0) | (ids > self.max_id) | (ticks > self.last_tick)).argmax())
            read_one(position, int(ids[position]), read)
        ticks *= self.tick_ms
        ticks += self.epoch_ms
        return found | {"time": ticks.view("datetime64[ms]"), "fallback": ids < self.fallback_limit}

    def id_at(self, time: date | str, key: SupportsIndex | str, gene: SupportsIndex | None = None) -> int:
        """The ID for a row that was made at `time` and has the integer `key`. It takes no lease.

        Two are equal if their tick, their gene and the low `key_bits` of their keys are. One can equal an
        issued ID only if a node issued in its tick.
        """
        self._check_sorts_by_time()
        moment = _read_bound("time", time)
        try:
            low_bits = values.read_int(key) % (1 << self.key_bits)
        except ValueError as error:
            raise InvalidRequest(f"key is {show(key)}: expected {error}") from None
        tick = (moment - values.to_datetime(self.epoch_ms)) // (self.tick_ms * MILLISECOND)
        if moment > datetime.now(UTC):
            raise InvalidRequest(
                f"time, {moment.isoformat()}, is in the future, where a node may yet issue the same ID "
                "(text without a zone is read as UTC)"
            )
        if tick < self.first_tick:
            raise InvalidRequest(
                f"time, {moment.isoformat()}, is before the layout's first ID, at "
                f"{iso(self.start_of(self.first_tick))}: choose an epoch at least a day before the oldest "
                "row, and do so before any ID is issued, since it cannot change later"
            )
        if tick > self.last_tick:
            raise InvalidRequest(f"time is {moment.isoformat()}: the layout ran out at {iso(self.end_ms)}")
        gene_field = 0 if gene is None else self.gene_of(gene)
        return tick << self.shifts["time"] | low_bits << self.bits["gene"] | gene_field

    def id_range(self, start: date | str, end: date | str) -> tuple[int, int]:
        """`low <= id < high` holds for the IDs whose time is in `[start, end)`. Both fit a BIGINT."""
        self._check_sorts_by_time()
        first, last = _read_bound("start", start), _read_bound("end", end)
        if last < first:
            raise InvalidRequest(f"end, {last.isoformat()}, is before start, {first.isoformat()}")
        return self._first_id_from(first), self._first_id_from(last)

    def _check_sorts_by_time(self) -> None:
        if not self.sorts_by_time:
            raise InvalidRequest(
                f"the layout's IDs do not sort by time, since {self.fields[0][0]} lies above it: {self}"
            )

    def _first_id_from(self, moment: datetime) -> int:
        tick = -((values.to_datetime(self.epoch_ms) - moment) // (self.tick_ms * MILLISECOND))
        return min(max(tick, 0) << self.shifts["time"], self.max_id + 1, MAX_ID)


def _read_bound(name: str, value: object) -> datetime:
    try:
        return values.read_time(value)
    except ValueError as error:
        raise InvalidRequest(f"{name} is {show(value)}: expected {error}") from None


def _read_epoch(text: str) -> int:
    if re.fullmatch(r"0|[0-9]{12,15}", text):
        return int(text)
    try:
        return (values.read_time(text) - UNIX_EPOCH) // MILLISECOND
    except ValueError as error:
        raise ValueError(f"Unix milliseconds, or {error}") from None


def _read_tick(text: str) -> int:
    if re.fullmatch(r"[0-9.]{1,20}", text):
        raise ValueError(f"a unit: {f'tick={text}ms or ' * text.isdigit()}tick={text}s")
    tick_ms = round(values.read_seconds(text) * 1000, 6)
    if not 1 <= tick_ms <= RESERVED_MS or tick_ms % 1:
        raise ValueError("whole milliseconds from 1ms to 1h")
    return int(tick_ms)
