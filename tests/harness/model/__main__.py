"""scripts/model-check: search each large bound to its end, then catch each planted fault."""

import time

import click

from tests.harness.model import planted
from tests.harness.model.bounds import LARGE
from tests.harness.model.model import Model
from tests.harness.model.search import search


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("names", nargs=-1, metavar="[BOUND]...", type=click.Choice(list(LARGE)))
def main(names):
    """Try every order of events on the lease rule. Exits 1 if one repeats an ID, and prints it."""
    for name in names or LARGE:
        began_s, result = time.process_time(), search(Model(LARGE[name]))
        click.echo(f"{name:<30} {result.states:>10,} states {time.process_time() - began_s:4.0f} s")
        if result.failure:
            raise click.ClickException(f"{result.failure}, after:\n  " + "\n  ".join(result.story))
    for name in () if names else planted.CAUGHT_WITHIN:
        if not (result := planted.catch(name)).failure:
            raise click.ClickException(f"the planted fault {name} was not caught")
        click.echo(f"{name:<30} caught: {'; '.join(result.story)}")
    click.echo("no order of events breaks the rule")


if __name__ == "__main__":
    main(prog_name="scripts/model-check")
