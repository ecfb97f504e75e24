"""`ringid next`."""

from functools import partial
from typing import Any

import click

from ringid._util import values
from ringid.cli.common import NODE_SETTINGS, count_option, print_ids, run, settings_options, with_store
from ringid.client import Client
from ringid.errors import InvalidRequest
from ringid.node import Node
from ringid.settings import Settings


@click.command("next")
@count_option
@click.option("--gene", metavar="KEY", help="Give the IDs this key's low bits.")
@click.option("--tag", help="Take from this counter, through a tcp:// server.")
@click.option("--uuid7", "as_uuid", is_flag=True, help="Print UUIDv7s, which need no store.")
@settings_options(*NODE_SETTINGS, "tls_ca", "token_file")
def next_command(count: int, gene: str | None, tag: str | None, as_uuid: bool, **given: Any) -> None:
    """Print IDs, one a line, from a store or from tcp:// servers."""
    if as_uuid:
        if gene is not None or tag is not None:
            raise InvalidRequest("a UUID has no gene and no tag")
        from ringid.uuids import uuid7

        for _ in range(count):
            print(uuid7())
        return
    try:
        key = None if gene is None else values.read_int(gene)
    except ValueError as error:
        raise InvalidRequest(f"gene is {values.show(gene)}: expected {error}") from None
    if Settings.load(**given).names_servers:
        client = Client(**given)
        run(_print(client, partial(client.next_ids, gene=key, tag=tag), count))
    elif tag is None:
        node = Node(**with_store(given))
        run(_print(node, partial(node.next_ids, gene=key), count))
    else:
        raise InvalidRequest("--tag needs a tcp:// url; without a server, use `ringid segment next TAG`")


async def _print(source: Node | Client, take: Any, count: int) -> None:
    async with source:
        await print_ids(take, count)
