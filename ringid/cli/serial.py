"""`ringid serial`: numbers that people read out."""

from typing import Any

import click

from ringid.cli import common
from ringid.errors import ConfigError

_database_options = common.settings_options("segments_url", "timeout")


@click.group()
def serial() -> None:
    """Numbers that people read out, such as order numbers."""


@serial.command()
@_database_options
def init(segments_url: str | None, timeout: str | None) -> None:
    """Make the table ringid_serial, if it is missing."""
    from ringid.counters.memory import MemoryCounters
    from ringid.counters.tables import open_serials, read_source

    table = open_serials(*read_source(None, segments_url, timeout))
    if isinstance(table, MemoryCounters):
        raise ConfigError("memory:// needs no table, and ends with its process")

    async def create() -> bool:
        try:
            return await table.create()
        finally:
            await table.close()

    if common.run(create()):
        common.say("created the table ringid_serial, in which every counter starts at 1")
    else:
        common.say("the table ringid_serial already exists, and is unchanged")


@serial.command("next")
@click.argument("pattern")
@click.option("--zone", default="UTC", metavar="NAME", help="The time zone of the date.  [default: UTC]")
@common.count_option
@_database_options
def next_command(pattern: str, zone: str, count: int, **flags: Any) -> None:
    """Print the next number of PATTERN, such as 'ORD-%Y%m%d-{n:06}{check}'."""
    from ringid.counters.serial import Serial
    from ringid.counters.tables import read_source

    url, timeout = read_source(None, flags["segments_url"], flags["timeout"])
    numbers = Serial(pattern, zone, segments_url=url, timeout=timeout)
    try:
        for _ in range(count):
            print(numbers.next())
    except ConfigError as error:  # the arguments were right, so it is a failure and not misuse
        raise click.ClickException(str(error)) from None
