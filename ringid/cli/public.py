"""`ringid public`: between IDs and public IDs."""

import os
from pathlib import Path

import click

from ringid.cli.common import for_each_item
from ringid.cli.negatives import NegativesAreValues
from ringid.errors import ConfigError
from ringid.public_id import PublicId

KEYS_VARIABLE = "RINGID_PUBLIC_KEYS"

_plain_option = click.option("--plain", is_flag=True, help="Use no keys: sortable, and not encrypted.")
_file_option = click.option(
    "--keys-file", metavar="PATH", help=f"Read the keys from this file, not from {KEYS_VARIABLE}."
)


@click.group()
def public() -> None:
    """Encode and decode public IDs, such as ord_01h5k8x2m4c00.

    Keys come from RINGID_PUBLIC_KEYS or a file. The first encodes, and all of them decode.
    """


@public.command(cls=NegativesAreValues)
@click.argument("prefix")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@_plain_option
@_file_option
def encode(prefix: str, ids: tuple[str, ...], plain: bool, keys_file: str | None) -> None:
    """Print the public form of IDs. Without any, read one a line from stdin."""
    codec = _codec(prefix, plain, keys_file)
    for_each_item(ids, lambda id: print(codec.encode(id)))


@public.command(cls=NegativesAreValues)
@click.argument("prefix")
@click.argument("texts", nargs=-1, metavar="[PUBLIC_ID]...")
@_plain_option
@_file_option
def decode(prefix: str, texts: tuple[str, ...], plain: bool, keys_file: str | None) -> None:
    """Print the IDs in public IDs. Without any, read one a line from stdin."""
    codec = _codec(prefix, plain, keys_file)
    for_each_item(texts, lambda text: print(codec.decode(text)))


def _codec(prefix: str, plain: bool, keys_file: str | None) -> PublicId:
    """Plain strings have to be asked for, so that a missing secret never turns encryption off."""
    if plain and keys_file is not None:
        raise ConfigError("give --plain or --keys-file, not both")
    if plain:
        return PublicId(prefix)
    if keys_file is not None:
        return PublicId(prefix, keys=Path(keys_file))
    if not (keys := os.environ.get(KEYS_VARIABLE)):
        raise ConfigError(f"{KEYS_VARIABLE} is empty or not set: set it, or give --keys-file or --plain")
    return PublicId(prefix, keys=keys)
