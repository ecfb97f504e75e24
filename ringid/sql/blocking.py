"""Sessions on a blocking connection: SQLite's, or the application's own through Django or SQLAlchemy.

Their coroutines never pause, so the same work runs on them with no event loop.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ringid._util.values import show
from ringid.errors import InvalidRequest
from ringid.sql.mysql import Mysql
from ringid.sql.postgres import Postgres
from ringid.sql.session import Dialect, MissingTable, Row, Session, T, Work
from ringid.sql.sqlite import Sqlite
from ringid.sql.url import place_of

_DIALECTS: dict[str, type[Dialect]] = {
    "postgresql": Postgres,
    "mysql": Mysql,
    "mariadb": Mysql,
    "sqlite": Sqlite,
}


class BlockingSession(Session):
    """On a DB-API cursor."""

    def run(self, work: Work[T]) -> T:
        try:
            work(self).send(None)
        except StopIteration as done:
            result: T = done.value
            return result
        raise RuntimeError("work on a blocking connection has awaited something else")

    async def _fetch(self, query: str) -> list[Row]:
        names, rows, _ = self._send(query)
        return [dict(zip(names, row, strict=True)) for row in rows]

    async def _execute(self, statements: Sequence[str]) -> int:
        return [self._send(statement)[2] for statement in statements][-1]

    def _send(self, statement: str) -> tuple[list[str], list[Any], int]:
        """The names of its columns, its rows, and how many it matched."""
        return _on_cursor(self._connection, statement)


class ApplicationSession(BlockingSession):
    """It joins whatever transaction is open. Errors stay the framework's, for the caller's own retries."""

    def __init__(self, connection: Any) -> None:
        self._is_django = hasattr(connection, "settings_dict")
        if self._is_django:
            kind, address = (
                connection.vendor,
                [connection.settings_dict[key] for key in ("HOST", "PORT", "NAME")],
            )
        elif hasattr(connection, "run_sync") or hasattr(connection, "aclose"):
            raise InvalidRequest("connection is async: pass the one that its run_sync gives to a function")
        else:
            connection = connection.connection() if hasattr(connection, "get_bind") else connection
            if not hasattr(connection, "exec_driver_sql"):
                raise InvalidRequest(
                    f"connection is a {type(connection).__name__}: expected a Django connection, "
                    "or a SQLAlchemy session or connection"
                )
            url = connection.engine.url
            kind, address = connection.dialect.name, [url.host, url.port, url.database]
        if kind not in _DIALECTS:
            raise InvalidRequest(f"connection is to {show(kind)}: expected PostgreSQL, MySQL or SQLite")
        super().__init__(_DIALECTS[kind], "the connection's database", connection)
        host, port, name = address
        self.place = place_of(self.sql.DEFAULT_PORT, host, port, str(name))
        if self.sql is Sqlite:
            self.place = place_of(0, None, None, os.path.realpath(str(name)))

    def _send(self, statement: str) -> tuple[list[str], list[Any], int]:
        if self._is_django:
            with self._connection.cursor() as cursor:
                return _on_cursor(cursor, statement)
        result = self._connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return (list(result.keys()), result.all(), 0) if result.returns_rows else ([], [], result.rowcount)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.sql.classify(error.__cause__ or error) is MissingTable:
                raise MissingTable from None
            raise


def _on_cursor(cursor: Any, statement: str) -> tuple[list[str], list[Any], int]:
    cursor.execute(statement)
    names = [column[0] for column in cursor.description or ()]
    return names, cursor.fetchall() if names else [], cursor.rowcount
