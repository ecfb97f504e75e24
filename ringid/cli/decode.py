"""`ringid decode` and `ringid range`: between IDs and times, with no store."""

import json
from typing import Any

import click

from ringid._util.values import read_time
from ringid.admin.periods import UNITS, periods
from ringid.cli.common import for_each_item, json_option, print_json, settings_options
from ringid.cli.negatives import NegativesAreValues
from ringid.pasted import decode_pasted, ids_in
from ringid.settings import Settings


@click.command(cls=NegativesAreValues)
@click.argument("ids", nargs=-1, metavar="[ID]...")
@json_option
@settings_options("layout")
def decode(ids: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Show the fields of IDs or plain public IDs, or the time of UUIDv7s.

    Without arguments, read one a line from stdin.
    """
    layout = Settings.load(**given).layout
    printed = 0

    def show(text: str) -> None:
        nonlocal printed
        for id in ids_in(text):
            fields = decode_pasted(id, layout).as_json()
            if as_json:
                print(",\n" if printed else "[", json.dumps(fields), sep="", end="")
            else:
                print(_describe(fields))
            printed += 1

    try:
        for_each_item(ids, show)
    finally:
        if as_json:
            print("]" if printed else "[]")


def _describe(fields: dict[str, Any]) -> str:
    if fields.get("fallback"):
        return f"{fields['id']}  too small to hold a time: a counter's value, or an ID that was cut short"
    names = ("datacenter", "worker", "sequence", "gene")
    return "  ".join(
        [
            fields["id"],
            fields["time"],
            *(f"{name}={fields[name]}" for name in names if fields.get(name) is not None),
        ]
    )


@click.command("range", cls=NegativesAreValues)
@click.argument("start", metavar="FROM")
@click.argument("end", metavar="TO")
@click.option(
    "--every",
    type=click.Choice(UNITS, case_sensitive=False),
    help="Print a pair for each day, month or year of the calendar, in the zone of FROM.",
)
@json_option
@settings_options("layout")
def range_command(start: str, end: str, every: str | None, as_json: bool, **given: Any) -> None:
    """Print LOW and HIGH: LOW <= id < HIGH holds from FROM up to TO. Times without a zone are UTC."""
    layout = Settings.load(**given).layout
    whole = layout.id_range(start, end)
    if not every:
        if as_json:
            print_json(_bounds(*whole))
        else:
            print(*whole)
        return
    spans = periods(read_time(start), read_time(end), every)
    if as_json:
        print_json(
            [
                {"from": first.isoformat(), "to": last.isoformat(), **_bounds(*layout.id_range(first, last))}
                for first, last in spans
            ]
        )
    else:
        for span in spans:
            print(*layout.id_range(*span))


def _bounds(low: int, high: int) -> dict[str, str]:
    return {"low": str(low), "high": str(high)}
