"""`ringid init`."""

import sys
from contextlib import ExitStack
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from ringid import admin
from ringid.cli.common import NO_URL_RISK, NODE_SETTINGS, run, say, settings_options, with_store
from ringid.settings import Settings


@click.command()
@click.option("--assume-new", is_flag=True, help="Skip the fence, on your word that no node ever used it.")
@click.option(
    "--reset-lease", is_flag=True, help="Lower the recorded lease to --lease. Stop all nodes first."
)
@click.option(
    "--reset-fence",
    is_flag=True,
    help="Replace a fence that a fast clock wrote, on your word that no lease granted under it was lost.",
)
@settings_options(*NODE_SETTINGS)
def init(assume_new: bool, reset_lease: bool, reset_fence: bool, **given: Any) -> None:
    """Prepare a namespace, and wait out its fence. Does nothing if it exists."""
    if reset_fence and (assume_new or reset_lease):
        raise click.UsageError("--reset-fence goes with neither --assume-new nor --reset-lease")
    if Settings.load(**given).url is None:
        _warn(NO_URL_RISK)
    progress = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with ExitStack() as shown:

        def on_wait(waited_s: float, total_s: float) -> None:
            if not progress.tasks:
                say(
                    f"a new store looks like a wiped one, so waiting {total_s:.0f} s for any old lease to end"
                )
                if not progress.disable:
                    shown.enter_context(progress)
                progress.add_task("fence", total=total_s)
            progress.update(progress.task_ids[0], completed=waited_s)

        done = run(
            admin.init(
                assume_new=assume_new,
                reset_lease=reset_lease,
                reset_fence=reset_fence,
                on_wait=on_wait,
                on_risk=_warn,
                **with_store(given),
            )
        )
    say(done)


def _warn(risk: str) -> None:
    say(f"warning: {risk}")
