"""aiomysql's login, mended. Only this file uses the driver's private names, so its version is capped."""

import os
import ssl
import struct
from typing import Any

# On Python 3.13 the driver's import fails under a user ID with no name, unless the environment gives one.
try:
    import aiomysql  # type: ignore[import-untyped]
except OSError:
    os.environ["LOGNAME"] = "unknown"
    try:
        import aiomysql
    finally:
        del os.environ["LOGNAME"]

from pymysql.constants import CLIENT  # type: ignore[import-untyped]

_MAX_PACKET_BYTES = 2**24 - 1
_UTF8MB4 = 45


class _Connection(aiomysql.Connection):  # type: ignore[misc]
    tls: ssl.SSLContext | None
    needs_tls: bool

    @property
    def is_lost(self) -> bool:
        return bool(self.closed or self._reader.eof_received or self._reader.exception())

    async def _request_authentication(self) -> None:
        """The driver would log in without TLS if none is offered, and cannot start it on Windows' loop."""
        if self.tls and self.server_capabilities & CLIENT.SSL:
            self.client_flag |= CLIENT.SSL
            self.write_packet(struct.pack("<iIB23x", self.client_flag, _MAX_PACKET_BYTES, _UTF8MB4))
            await self._writer.start_tls(self.tls, server_hostname=self.host)
            self._secure = True
            if self._server_auth_plugin == "sha256_password":  # the driver's first answer assumes no TLS
                self._client_auth_plugin = "mysql_native_password"
        elif self.needs_tls:
            raise ValueError("the URL asks for TLS, which the server does not offer")
        await super()._request_authentication()


async def log_in(password: str, tls: ssl.SSLContext | None, needs_tls: bool, **arguments: Any) -> Any:
    connection = _Connection(
        password=password.encode().decode("latin1"),  # the driver encodes it as Latin-1
        charset="utf8mb4",
        autocommit=None,
        client_flag=CLIENT.FOUND_ROWS,  # an UPDATE counts the rows that match, changed or not
        **arguments,
    )
    connection.tls, connection.needs_tls = tls, needs_tls
    try:
        await connection._connect()
    except BaseException:
        connection.close()
        raise
    return connection
