"""`ringid doctor`."""

from dataclasses import replace
from typing import Any

import click

from ringid._util.values import printable, read_id
from ringid.admin.doctor import examine
from ringid.admin.doctor.findings import warning
from ringid.cli.common import (
    NO_URL_RISK,
    NODE_SETTINGS,
    json_option,
    print_json,
    run,
    settings_options,
    with_store,
)
from ringid.errors import InvalidId
from ringid.settings import Settings
from ringid.stores import open_store

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@click.option("--after", metavar="ID", help="Check that new IDs will exceed this one, your largest key.")
@click.option(
    "--beside",
    multiple=True,
    metavar="URL",
    help="Check that this other store has no live lease in this pool and datacenter. May be repeated.",
)
@json_option
@settings_options(*NODE_SETTINGS)
def doctor(after: str | None, beside: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Check the store and the settings, and say what to change. Read-only.

    Give it the settings that the nodes have. It exits with 1 if it finds an error.
    """
    try:
        largest = None if after is None else read_id(after)
    except InvalidId as error:
        raise click.BadParameter(str(error), param_hint="--after") from None
    settings = Settings.load(**with_store(given))
    open_store(settings)  # a server's URL is wrong usage, not a finding
    for url in beside:
        open_store(replace(settings, url=url, replicas=0))
    findings = run(examine(settings, largest, beside))
    if Settings.load(**given).url is None:
        findings.insert(0, warning("url", NO_URL_RISK, "set RINGID_URL to the store that the nodes use"))
    failed = [finding.check for finding in findings if finding.level == "error"]
    if as_json:
        print_json({"ok": not failed, "findings": [vars(finding) for finding in findings]})
    else:
        for finding in findings:
            level = click.style(f"{finding.level:8}", _COLOURS[finding.level])
            click.echo(f"{level} {finding.check:12} {printable(finding.message)}")
            if finding.advice:
                click.echo(f"{'':21} to do: {printable(finding.advice)}")
    if failed:
        raise click.ClickException(f"doctor found errors: {', '.join(failed)}")
