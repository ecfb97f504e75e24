"""scripts/mutate: break a copy of ringid in one way at a time, and have the simulator catch it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from tests.harness.simulator.mutants import MUTANTS
from tests.harness.simulator.world import simulate

ROOT = Path(__file__).resolve().parents[3]
MAX_SEEDS = 5000
MAX_SEARCH_S = 3600


class MutationError(click.ClickException):
    pass


def patched_source(mutant):
    source = (ROOT / "ringid" / mutant.file).read_text("utf-8")
    if (count := source.count(mutant.old)) != 1:
        raise MutationError(
            f"{mutant.name} no longer applies: ringid/{mutant.file} has {mutant.old!r} {count} times"
        )
    return source.replace(mutant.old, mutant.new)


def catch(mutant, seeds=MAX_SEEDS):
    """The seed that catches the mutant, how, and its trace. None if the mutant survives."""
    ring = {"RINGID_NO_EXTENSIONS": "1"} if mutant.file == "core/ring_py.py" else {}
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve() / "ringid"
        shutil.copytree(ROOT / "ringid", copy)  # with its bytecode, which Python checks against the source
        (copy / mutant.file).write_text(patched_source(mutant))
        search = subprocess.run(
            [sys.executable, "-m", f"{__package__}.search", mutant.check, str(mutant.hint), str(seeds)],
            cwd=copy.parent,
            env=os.environ | ring | {"PYTHONPATH": f"{copy.parent}{os.pathsep}{ROOT}"},
            capture_output=True,
            text=True,
            timeout=MAX_SEARCH_S,
        )
    if search.returncode:
        raise MutationError(f"{mutant.name} does not run: {search.stderr}")
    answer = json.loads(search.stdout)
    if answer["package"] != str(copy):
        raise MutationError(f"the search imported {answer['package']}, not the changed copy")
    if (found := answer["found"]) and (control := simulate(found["seed"])).failure:
        raise MutationError(f"seed {control.seed} fails without {mutant.name} too: {control.failure[1]}")
    return found


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("names", nargs=-1, metavar="[MUTANT]...", type=click.Choice([each.name for each in MUTANTS]))
@click.option(
    "--seeds",
    type=click.IntRange(0, 20_000),
    default=MAX_SEEDS,
    show_default=True,
    help="How many to try when a mutant's remembered seed misses.",
)
@click.option("--trace", is_flag=True, help="Print the trace of each catch.")
def main(names, seeds, trace):
    """Break a copy of ringid in one way at a time. Exits 1 unless the simulator catches every one."""
    chosen = [mutant for mutant in MUTANTS if mutant.name in names or not names]
    for mutant in chosen:
        patched_source(mutant)
    caught = 0
    for mutant in chosen:
        if found := catch(mutant, seeds):
            caught += 1
            if trace:
                click.echo("\n".join(found["trace"]))
            click.echo(f"{mutant.name:<28} seed {found['seed']:<5} {mutant.check:<9} {found['how']}")
        else:
            click.echo(f"{mutant.name:<28} SURVIVED '{mutant.check}' through {seeds:,} seeds: {mutant.what}")
    click.echo(f"caught {caught} of {len(chosen)}")
    if caught < len(chosen):
        raise SystemExit(1)


if __name__ == "__main__":
    main(prog_name="scripts/mutate")
