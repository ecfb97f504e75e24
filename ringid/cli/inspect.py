"""`ringid inspect`."""

import asyncio
import json
import sys
from contextlib import nullcontext, suppress
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ringid import admin
from ringid._util.values import iso, printable
from ringid.cli.common import (
    NODE_SETTINGS,
    json_option,
    print_json,
    run,
    say,
    settings_options,
    stdout_console,
    with_store,
)
from ringid.errors import InvalidId, Unavailable

WATCH_S = 1
MAX_IDLE_ROWS = 10
CELLS = 20
_COLOURS = {"held": "green", "expired": "red", "released": "dim"}


@click.command()
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
@click.option("--all", "show_all", is_flag=True, help="List every worker ID that was ever leased.")
@click.option("--id", "id_text", metavar="ID", help="Instead, name the host and process that issued this ID.")
@json_option
@settings_options(*NODE_SETTINGS)
def inspect(watch: bool, show_all: bool, id_text: str | None, as_json: bool, **given: Any) -> None:
    """Show leases, checkpoints, holders and the fence. Read-only."""
    if id_text is not None and (watch or show_all):
        raise click.UsageError("--id goes with neither --watch nor --all")
    given = with_store(given)
    if id_text is not None:
        _name_issuer(id_text, given, as_json)
    elif watch:
        with suppress(KeyboardInterrupt):
            run(_watch(given, show_all, as_json))
    elif as_json:
        print_json(run(admin.inspect(**given)))
    else:
        stdout_console().print(render(run(admin.inspect(**given)), show_all))


def _name_issuer(id_text: str, given: dict[str, Any], as_json: bool) -> None:
    try:
        found = run(admin.who_issued(id_text, **given))
    except InvalidId as error:
        raise click.BadParameter(str(error), param_hint="--id") from None
    if as_json:
        print_json(found)
    else:
        print(f"{found['id']}: {printable(found['answer'])}")


async def _watch(given: dict[str, Any], show_all: bool, as_json: bool) -> None:
    console = stdout_console()
    in_place = sys.stdout.isatty() and not as_json
    with Live(console=console, auto_refresh=False) if in_place else nullcontext() as live:
        while True:
            try:
                report = await admin.inspect(**given)
            except Unavailable as error:
                live.update(Text(str(error), "red"), refresh=True) if live else say(str(error))
            else:
                if live:
                    live.update(render(report, show_all), refresh=True)
                elif as_json:
                    print(json.dumps(report), flush=True)
                else:
                    console.print(render(report, show_all))
            await asyncio.sleep(WATCH_S)


def render(report: dict[str, Any], show_all: bool) -> RenderableType:
    title = Text(f"namespace {report['namespace']} in {report['store']} at {report['now']}", "bold")
    if not report["exists"]:
        return Group(title, "It does not exist yet: `ringid init` or the first node creates it.")
    now_ms, lease_ms = report["now_ms"], report["lease_ms"]
    held = [row for row in report["workers"] if row["state"] == "held"]
    idle = sorted(
        (row for row in report["workers"] if row["state"] != "held"), key=lambda row: -row["checkpoint_ms"]
    )
    shown = held + (idle if show_all else idle[:MAX_IDLE_ROWS])
    table = Table(box=None, pad_edge=False)
    table.add_column("worker", justify="right", no_wrap=True)
    table.add_column("state", no_wrap=True)
    table.add_column(f"now{f'+{lease_ms / 1000:g}s':>{CELLS - 2}}", no_wrap=True)
    table.add_column("ends", justify="right", no_wrap=True)
    table.add_column("last ID", justify="right", no_wrap=True)
    table.add_column("holder", overflow="fold")
    for row in shown:
        colour, start_ms = _COLOURS[row["state"]], max(row["start_ms"], report["fence_ms"])
        # A release moves the checkpoint back to the last ID, and nothing notes when that happened.
        end_ms = 0 if row["state"] == "released" else row["checkpoint_ms"]
        table.add_row(
            str(row["worker"]) if row["datacenter"] is None else f"{row['datacenter']}/{row['worker']}",
            Text(row["state"], colour),
            Text(bar(start_ms - now_ms, end_ms - now_ms, lease_ms), colour),
            _relative(end_ms, now_ms),
            _relative(row["last_issued_ms"], now_ms),
            Text(printable(row["holder"])),
        )
    lines: list[RenderableType] = [
        title,
        f"layout  {printable(report['layout'])}",
        f"lease   {lease_ms / 1000:g} s",
        f"pool    {len(held)} held, {report['free_workers']} of {report['pool_size']} free",
        f"fence   {_fence(report)}",
    ]
    if report["fallback_tag"]:
        lines.append(f"fallback tag  {printable(report['fallback_tag'])}")
    lines += ["", table] if shown else []
    if hidden := len(report["workers"]) - len(shown):
        lines.append(f"and {hidden} more that are free: see --all")
    return Group(*lines)


def bar(start_ms: int, end_ms: int, lease_ms: int) -> str:
    """What is left of a window, in milliseconds from now. Its past may be older than its holder."""
    cell_ms = lease_ms / CELLS
    now, held, free = "│█·" if sys.stdout.encoding.lower().startswith("utf") else "|#."
    return now + "".join(
        held if max(start_ms, cell * cell_ms) < min(end_ms, (cell + 1) * cell_ms) else free
        for cell in range(CELLS)
    )


def _fence(report: dict[str, Any]) -> str:
    if report["fence_due"]:
        return "due: the store has restarted or failed over, and the next node writes one"
    if not report["fence_ms"]:
        return "none"
    return f"{iso(report['fence_ms'])} ({_relative(report['fence_ms'], report['now_ms'])})"


def _relative(unix_ms: int | None, now_ms: int) -> str:
    if not unix_ms:
        return "-"
    seconds = abs(unix_ms - now_ms) / 1000
    size, unit = next(
        (pair for pair in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * pair[0]), (1, "s")
    )
    amount = f"{seconds / size:.1f}{unit}"
    return f"in {amount}" if unix_ms > now_ms else f"{amount} ago"
