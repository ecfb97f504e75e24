"""`ringid segment`: make, list and take from counters."""

import dataclasses
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ringid._util import values
from ringid.cli import common
from ringid.errors import InvalidRequest

if TYPE_CHECKING:
    from ringid.counters import Segments

_Result = TypeVar("_Result")

_database_options = common.settings_options("segments_url", "timeout")


def _run(work: Callable[["Segments"], Awaitable[_Result]], flags: dict[str, Any]) -> _Result:
    from ringid.counters import Segments

    segments = Segments(flags["segments_url"], timeout=flags["timeout"])

    async def main() -> _Result:
        async with segments:
            return await work(segments)

    return common.run(main())


@click.group()
def segment() -> None:
    """Dense counters by tag, from a SQL table."""


@segment.command()
@click.argument("tag")
@click.option(
    "--start",
    type=common.Reader(values.read_int, 0),
    default=1,
    metavar="N",
    help="The first ID.  [default: 1]",
)
@click.option(
    "--step",
    type=common.Reader(values.read_int, 1),
    default=1000,
    metavar="N",
    help="The fewest IDs that a process fetches at once.  [default: 1000]",
)
@click.option("--description", help="A note for people.")
@_database_options
def create(tag: str, start: int, step: int, description: str | None, **flags: Any) -> None:
    """Add a counter, and the table if it is missing."""
    from ringid.counters.counter import new_counter

    new_counter(tag, start, step, description)  # so that wrong usage is told from a tag that exists
    try:
        _run(lambda segments: segments.create(tag, start, step, description), flags)
    except InvalidRequest as error:
        raise click.ClickException(str(error)) from None
    common.say(f"created the counter {values.show(tag)}, which starts at {start}")


@segment.command("list")
@common.json_option
@_database_options
def list_command(as_json: bool, **flags: Any) -> None:
    """Show the counters. max_id is the first ID that no process has fetched."""
    from rich.table import Column, Table

    counters = _run(lambda segments: segments.counters(), flags)
    if as_json:
        common.print_json([dataclasses.asdict(row) | {"max_id": str(row.max_id)} for row in counters])
    elif not counters:
        common.say("there are no counters: make one with `ringid segment create TAG`")
    else:
        numbers = (Column(name, justify="right", no_wrap=True) for name in ("max_id", "step"))
        tags, notes = Column("tag", overflow="fold"), Column("description", overflow="fold")
        table = Table(tags, *numbers, notes, box=None, pad_edge=False)
        for row in counters:
            cells = (row.tag, row.max_id, row.step, row.description or "")
            table.add_row(*(values.printable(str(cell)) for cell in cells))
        common.stdout_console().print(table)


@segment.command("next")
@click.argument("tag")
@common.count_option
@_database_options
def next_command(tag: str, count: int, **flags: Any) -> None:
    """Print IDs of a counter, one a line. The rest of the last segment is never issued."""
    _run(lambda segments: common.print_ids(partial(segments.next_ids, tag), count), flags)
