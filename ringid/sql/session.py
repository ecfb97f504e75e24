"""One connection, and what each database's file says about it: its SQL, its errors and its faults.

Statements are plain text with their values quoted in, so that any driver can run them, in one message.
"""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, NamedTuple, TypeVar

from ringid._util.values import printable
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.sql.url import Host

MAX_CAUSE_LENGTH = 300
# A client that stalls or is cut off inside a transaction holds its counter's row lock no longer than this.
MAX_IDLE_SECONDS = 10

Row = dict[str, Any]
T = TypeVar("T")
Work = Callable[["Session"], Coroutine[Any, Any, T]]


class MissingTable(ConfigError):
    """The statement's table, or the whole SQLite file, does not exist."""


class Busy(Unavailable):
    """The server has no free connection, or the SQLite file is locked. Nothing was written, so try again."""


class Fault(NamedTuple):
    """A condition under which a write could be lost or made twice. Both texts may name the `{table}`."""

    condition: str
    error: type[RingIdError]
    reason: str


class Dialect(ABC):
    """A database's SQL, and what its errors mean."""

    NAME: ClassVar[str]
    BEGIN: ClassVar[str]
    FAULTS: ClassVar[Sequence[Fault]] = ()
    FOR_UPDATE = "FOR UPDATE"
    SKIP_LOCKED = "SKIP LOCKED"
    OR_SET = "ON CONFLICT ({key}) DO UPDATE SET"  # ends an INSERT
    TABLE_OPTIONS = ""
    DEFAULT_PORT = 0
    LOCATE = ""  # a query for a `{table}`'s full name, where its short one may lead to several

    @staticmethod
    @abstractmethod
    def quote(text: str) -> str:
        """It reads the same whatever the session's settings."""

    @staticmethod
    @abstractmethod
    def classify(error: BaseException) -> type[RingIdError]:
        """What an error of any of the database's drivers means."""

    @classmethod
    def explain(cls, error: BaseException, name: str) -> RingIdError:
        if isinstance(error.__cause__, OSError):  # a driver's own words would hide the reason
            error = error.__cause__
        is_refusal = isinstance(error, ValueError | ssl.SSLCertVerificationError)
        kind = ConfigError if is_refusal else cls.classify(error)
        text = printable(" ".join(str(error).split()))[:MAX_CAUSE_LENGTH] or type(error).__name__
        state = "cannot be used" if issubclass(kind, ConfigError) else "is unavailable"
        return kind(f"{name} {state}: {text}")

    @classmethod
    def fault(cls, table: str) -> str:
        """An expression that is NULL if the server and the table are fit, and else the fault's number."""
        cases = (f"WHEN {fault.condition} THEN {number}" for number, fault in enumerate(cls.FAULTS))
        return f"(CASE {' '.join(cases)} END)".format(table=cls.quote(table))


class Session(ABC):
    """Outside `begin` and `commit` each call commits by itself. Every failure is a `RingIdError`."""

    def __init__(self, sql: type[Dialect], name: str, connection: Any) -> None:
        self.sql, self.name, self.quote = sql, name, sql.quote
        self.tables: dict[str, str] = {}  # their full names, which all the sessions of one owner share
        self.fit: set[str] = set()  # the tables that `require_fit` has passed
        self.in_transaction = False
        self.may_repeat = True  # whether the work could be done again, should this connection fail now
        self.may_linger = True  # whether more work is likely to follow
        self._connection = connection

    async def fetch(self, query: str) -> list[Row]:
        with self._explained():
            return await self._fetch(query)

    async def value(self, expression: str) -> Any:
        return (await self.fetch(f"SELECT {expression} AS value"))[0]["value"]

    async def execute(self, *statements: str) -> int:
        """Returns the number of rows that the last statement matched."""
        with self._explained():
            return await self._execute(statements)

    async def begin(self) -> None:
        await self.execute(self.sql.BEGIN)
        self.in_transaction = True

    async def commit(self) -> None:
        self.may_repeat = self.in_transaction = False
        await self.execute("COMMIT")

    async def table(self, name: str) -> str:
        """Its name for statements. Once found it stays, whatever a pooler's other clients set."""
        if name in self.tables or not self.sql.LOCATE:
            return self.tables.get(name, name)
        (row,) = await self.fetch(self.sql.LOCATE.format(table=self.quote(name)))
        if row["found"]:
            return self.tables.setdefault(name, row["found"])
        beside = next((full.rpartition(".")[0] for full in self.tables.values()), row["schema"])
        return f"{beside}.{name}" if beside else name

    async def require_fit(self, table: str) -> None:
        if self.sql.FAULTS:
            self.refuse(await self.value(self.sql.fault(table)), table)
        self.fit.add(table)

    def refuse(self, number: int | None, table: str) -> None:
        """Raise the error for a value of `Dialect.fault`."""
        if number is not None:
            fault = self.sql.FAULTS[number]
            raise fault.error(f"{self.name} is unfit: {fault.reason.format(table=printable(table))}")

    async def create(self, name: str, columns: str) -> bool:
        """Make a table, and return whether it was missing. One that exists needs no privilege to create."""
        if await self._exists(table := await self.table(name)):
            return False
        try:
            await self.execute(f"CREATE TABLE {table} ({columns}) {self.sql.TABLE_OPTIONS}")
        except RingIdError:
            if await self._exists(table):  # another process has just made it
                return False
            raise
        return True

    async def _exists(self, table: str) -> bool:
        with suppress(MissingTable):
            await self.fetch(f"SELECT 1 AS one FROM {table} WHERE 1 = 0")
            return True
        return False

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self.sql.explain(error, self.name) from None

    @abstractmethod
    async def _fetch(self, query: str) -> list[Row]: ...

    @abstractmethod
    async def _execute(self, statements: Sequence[str]) -> int: ...


class ServerSession(Session):
    @property
    @abstractmethod
    def is_closed(self) -> bool: ...

    @abstractmethod
    async def close(self) -> None:
        """Never fails. It rolls back what is not committed."""

    @abstractmethod
    async def become_spare(self, count: int, idle_s: int) -> bool:
        """Take one of `count` locks that last as long as the connection, and then let it idle that long.

        A server that allows the user fewer than ten times as many connections has fewer locks.
        """


class Server(Dialect):
    """An instance is made from a URL, with no I/O. An option that cannot be honoured is a `ValueError`."""

    hosts: list[Host]

    @abstractmethod
    async def connect(self, name: str, lock_wait_s: float) -> ServerSession:
        """Raises the driver's errors."""
