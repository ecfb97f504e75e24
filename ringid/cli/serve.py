"""`ringid serve`."""

import asyncio
import logging
import os
import re
import signal
import ssl
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

import click

from ringid._util import files, urls, values
from ringid._util.urls import Address
from ringid._util.values import show
from ringid.cli.common import NODE_SETTINGS, Reader, run, settings_options, with_store
from ringid.errors import ConfigError
from ringid.node import Node
from ringid.protocol import DEFAULT_PORT
from ringid.server.access import Tokens
from ringid.server.listener import Listener
from ringid.server.resp import RespServer
from ringid.server.rpc import TcpServer
from ringid.server.service import IDLE_TIMEOUT_S, Limits, Service
from ringid.settings import Settings

log = logging.getLogger("ringid")

DEFAULT_HTTP_PORT = 8080
DEFAULT_RESP_PORT = 7379
CHECK_S = 1
MAX_TOKENS_BYTES = 1024 * 1024


def _option(flag: str, meaning: str, **options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = "RINGID_" + flag[2:].replace("-", "_").upper()
    return click.option(flag, envvar=variable, help=meaning, show_default=True, **options)


@click.command()
@_option("--tcp", "Where to serve MessagePack-RPC.", default=f"127.0.0.1:{DEFAULT_PORT}", metavar="HOST:PORT")
@_option("--http", "Where to serve HTTP, if at all.", metavar="HOST:PORT")
@_option("--resp", "Where to serve Redis clients, if at all.", metavar="HOST:PORT")
@_option("--tokens-file", "Tokens, one a line. RINGID_TOKENS takes them separated by ';'.", metavar="PATH")
@_option("--no-auth", "Without tokens, serve other hosts and web pages all the same.", is_flag=True)
@_option("--tls-cert", "A PEM certificate chain, which turns TLS on for every listener.", metavar="PATH")
@_option("--tls-key", "Its private key, unless that is in the same file.", metavar="PATH")
@_option(
    "--max-connections", "For each listener.", type=Reader(values.read_int, 1), default=Limits.max_connections
)
@_option(
    "--idle-timeout",
    f"Close idle connections.  [default: {IDLE_TIMEOUT_S} s; never for a signed-in Redis client]",
    type=Reader(values.read_seconds, 0.1),
)
@settings_options(*NODE_SETTINGS)
def serve(
    tcp: str,
    http: str | None,
    resp: str | None,
    tokens_file: str | None,
    no_auth: bool,
    tls_cert: str | None,
    tls_key: str | None,
    max_connections: int,
    idle_timeout: float | None,
    **given: Any,
) -> None:
    """Run a node. With --segments-url and no --url, serve counters alone.

    SIGHUP reads the tokens file and the certificate again.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    log.setLevel(logging.INFO)
    addresses = {"tcp": _address("tcp", tcp, DEFAULT_PORT)}
    if http:
        addresses["http"] = _address("http", http, DEFAULT_HTTP_PORT)
    if resp:
        addresses["resp"] = _address("resp", resp, DEFAULT_RESP_PORT)
    exposed = [
        urls.format_address(address) for address in addresses.values() if not urls.is_loopback(address[0])
    ]
    settings = Settings.load(**given)
    has_node = settings.url or settings.fallback_tag or not settings.segments_url
    if exposed and has_node and not settings.url:
        raise ConfigError(f"serving {exposed[0]} needs --url: the default SQLite file covers one host only")
    service = Service(settings, no_auth=no_auth, limits=Limits(max_connections, idle_timeout))
    service.has_chosen_layout = bool(given["layout"] or os.environ.get("RINGID_LAYOUT"))

    def read_secrets() -> None:
        service.tokens, service.tls = _tokens(tokens_file), _tls(tls_cert, tls_key)

    read_secrets()
    misplaced = "RINGID_TOKEN" if settings.token else "RINGID_TOKEN_FILE" if settings.token_file else ""
    if not service.tokens and not no_auth and (exposed or misplaced):
        cause = f"anyone who can reach {exposed[0]} could" if exposed else "anyone on this host could"
        raise ConfigError(
            f"{misplaced and f'{misplaced} is for clients, so '}the server has no tokens, and "
            f"{cause} take IDs: set RINGID_TOKENS or --tokens-file, or give --no-auth if that is meant"
        )
    if has_node:
        service.node = Node(**with_store(given))
        service.settings = service.node.settings
    if settings.segments_url:
        from ringid.counters import Segments

        service.segments = Segments(settings.segments_url, timeout=settings.timeout)
    servers: dict[str, Listener] = {"tcp": TcpServer(service)}
    if http:
        from ringid.server.http import HttpServer

        servers["http"] = HttpServer(service)
    if resp:
        servers["resp"] = RespServer(service)
    run(_serve(service, servers, addresses, read_secrets))


async def _serve(
    service: Service,
    servers: dict[str, Listener],
    addresses: dict[str, Address],
    read_secrets: Callable[[], None],
) -> None:
    def reload() -> None:
        try:
            read_secrets()
        except ConfigError as error:
            log.error("the tokens and the certificate stay as they were: %s", error)
            return
        for server in servers.values():
            server.peers.drop_revoked()
        log.info("read the tokens and the certificate again")

    stopping = asyncio.Event()
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as stack:
        if service.segments:
            await stack.enter_async_context(service.segments)
        if service.node:
            await service.node.start(wait=False)
            stack.push_async_callback(service.node.close)
        started: list[Listener] = []
        stack.push_async_callback(lambda: asyncio.gather(*(server.stop() for server in started)))
        for name, server in servers.items():
            try:
                address = await server.start(addresses[name])
            except OSError as error:
                raise ConfigError(
                    f"cannot listen on {urls.format_address(addresses[name])}: {error}"
                ) from None
            started.append(server)
            log.info(
                "serving %s on %s%s", name, urls.format_address(address), " with TLS" if service.tls else ""
            )
        while not stopping.is_set():
            if service.node and (fatal := service.node.fatal_error()):
                raise fatal
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), CHECK_S)
        log.info("stopping")


def _address(name: str, text: str, default_port: int) -> Address:
    try:
        return urls.read_address(values.unquote(text), default_port, "127.0.0.1")
    except ValueError as error:
        raise ConfigError(f"--{name} takes {error}") from None


def _tokens(path: str | None) -> Tokens:
    tokens = Tokens()
    if path:
        source = f"the tokens file {show(path)}"
        try:
            text = files.read_text(path, MAX_TOKENS_BYTES)
        except ValueError as error:
            raise ConfigError(f"{source} {error}") from None
        # Files that were joined may each have brought a byte-order mark.
        tokens.add(re.sub(r"(?:\r\n?|\n)\ufeff?", "\n", text), source)
    # A variable that is set but empty is a secret that failed to arrive, unless the file has the tokens.
    if (listed := os.environ.get("RINGID_TOKENS")) or (listed is not None and not path):
        tokens.add(values.unquote(listed), "RINGID_TOKENS", ";")
    return tokens


def _tls(cert: str | None, key: str | None) -> ssl.SSLContext | None:
    if not cert:
        if key:
            raise ConfigError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise ConfigError(
            f"cannot load the certificate {show(cert)} and its unencrypted key: {error}"
        ) from None
    return context
