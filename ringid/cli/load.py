"""`ringid load`."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import click

from ringid._util import files, values
from ringid.cli.common import (
    NODE_SETTINGS,
    Reader,
    json_option,
    print_json,
    run,
    say,
    settings_options,
)
from ringid.errors import ConfigError, RingIdError, missing_extra

SPARE_FILES = 200  # a pipe and a spill file for each process, and Python's own

_COUNT = Reader(values.read_int, 1)


@click.command()
@click.option("--url", metavar="URL", help="Servers (tcp, tls, http, https), or a store to run in process.")
@click.option("-c", "--connections", type=_COUNT, default=50, show_default=True, help="In process: tasks.")
@click.option("-p", "--processes", type=_COUNT, default=1, show_default=True, help="To share them out over.")
@click.option("-b", "--batch", type=_COUNT, default=1, show_default=True, help="IDs in each request.")
@click.option("-d", "--duration", type=Reader(values.read_seconds, 0.01), default="10s", show_default=True)
@click.option("-r", "--rate", type=_COUNT, help="Requests a second, in all.  [default: flat out]")
@click.option("--tag", help="Take from this segment counter.")
@json_option
@settings_options(*(name for name in NODE_SETTINGS if name != "url"), "tls_ca", "token_file")
def load(url: str | None, duration: float, as_json: bool, **given: Any) -> None:
    """Take IDs under load, and check every one.

    Fails on a duplicate, on IDs out of order, and when no ID came. A token is read from RINGID_TOKEN.

    A run has at most 100,000 connections and 64 processes, and lasts at most a day. A batch has at most
    1,000,000 IDs, or 100,000 over HTTP. In process, --tag needs --segments-url.
    """
    if not all(map(find_spec, ("httptools", "numpy"))):
        raise missing_extra("ringid load", "load")
    from ringid.admin.load.plan import Plan
    from ringid.admin.load.processes import run_load

    if not (url := url or os.environ.get("RINGID_URL")):
        raise ConfigError("url is not set: pass --url tcp://HOST:PORT, or set RINGID_URL")
    shape = {name: given.pop(name) for name in ("connections", "processes", "batch", "rate", "tag")}
    plan = Plan.for_url(url, given, duration_s=duration, **shape)
    wanted = SPARE_FILES + len(plan.connections_of(0)) * bool(plan.wire)
    if (allowed := files.allow_open_files(wanted)) < wanted:
        raise ConfigError(
            f"a process needs {wanted:,} open files and may have {allowed:,}: "
            "use fewer --connections or more --processes, or raise `ulimit -n`"
        )
    report = run_load(plan, run, _progress(duration))
    if as_json:
        print_json(report.as_json())
    else:
        print(report.as_text())
    if failure := report.failure():
        raise RingIdError(failure)


def _progress(duration_s: float) -> Callable[[float, int, int], None]:
    last_s, last_ids = 0.0, 0

    def show(seconds: float, ids: int, errors: int) -> None:
        nonlocal last_s, last_ids
        rate, last_s, last_ids = (ids - last_ids) / (seconds - last_s), seconds, ids
        say(f"{seconds:.0f} of {duration_s:g} s: {rate:,.0f} IDs a second, {errors:,} errors so far")

    return show
