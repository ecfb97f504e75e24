"""scripts/simulate: run seeds until the time is up or one fails."""

import itertools
import secrets
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from tests.harness.simulator import endurance
from tests.harness.simulator.world import simulate

CHUNK = 5  # seeds per job between two looks at the time


def run_seeds(seeds):
    """The counts, and the result that failed, if one did."""
    totals, faults = Counter(), Counter()
    for seed in seeds:
        result = simulate(seed)
        totals.update(result.totals)
        faults.update(result.faults)
        if result.failure:
            return totals, faults, result
    return totals, faults, None


def run_for(seconds, first_seed, jobs):
    totals, faults, end = Counter(), Counter(), time.monotonic() + seconds
    chunks = (range(seed, seed + CHUNK) for seed in itertools.count(first_seed, CHUNK))
    with ProcessPoolExecutor(jobs) as pool:
        submit = partial(pool.submit, run_seeds)
        running = [submit(next(chunks)) for _ in range(2 * jobs)]
        while running:
            more_totals, more_faults, failed = running.pop(0).result()
            totals.update(more_totals)
            faults.update(more_faults)
            if failed:
                pool.shutdown(cancel_futures=True)
                return totals, faults, failed
            if time.monotonic() < end:
                running.append(submit(next(chunks)))
    return totals, faults, None


def print_counts(totals, faults):
    for name, count in [*totals.items(), ("faults", faults.total())]:
        click.echo(f"{count:>15,}  {name}")
    for kind, count in sorted(faults.items()):
        click.echo(f"{count:>15,}    {kind}")


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--seconds", type=click.FloatRange(0, 86_400), help="How long to run.  [default: 60]")
@click.option("--minutes", type=click.FloatRange(0, 1440), help="The same, in minutes.")
@click.option(
    "--seed",
    type=click.IntRange(0),
    help="Alone: replay this seed and print its trace. With a time: the first seed.  [default: random]",
)
@click.option("--jobs", type=click.IntRange(1, 256), default=1, show_default=True, help="Processes to use.")
@click.option("--memory", is_flag=True, help="Instead, run one node at full rate for a virtual hour.")
def main(seconds, minutes, seed, jobs, memory):
    """Run real nodes through faults on virtual time, and check every ID. Exits 1 if a check fails."""
    if seconds is not None and minutes is not None:
        raise click.UsageError("give --seconds or --minutes, not both")
    seconds = seconds if minutes is None else minutes * 60
    if memory:
        if (seconds, seed) != (None, None):
            raise click.UsageError("--memory takes no time and no seed")
        return report_memory()
    if seed is not None and seconds is None:
        result = simulate(seed)
        click.echo(result.story(whole=True))
        totals, faults, failed = result.totals, result.faults, result.failure
    else:
        seed = secrets.randbelow(10**9) if seed is None else seed
        click.echo(f"starting at seed {seed}", err=True)
        totals, faults, failed = run_for(60 if seconds is None else seconds, seed, jobs)
        if failed:
            click.echo(failed.story())
    print_counts(totals, faults)
    if failed:
        raise SystemExit(1)
    click.echo(f"seeds {seed} to {seed + totals['seeds'] - 1} passed every check")


def report_memory():
    def show(sample):
        click.echo(f"{sample.seconds / 60:4.0f} min {sample.ids:>18,} IDs {sample.blocks:>10,} blocks in use")

    growth = endurance.growth(endurance.run_at_full_rate("default", on_sample=show))
    click.echo(f"growth: {growth:+,} blocks; flat means at most {endurance.MAX_GROWTH_BLOCKS:,}")
    if growth > endurance.MAX_GROWTH_BLOCKS:
        raise SystemExit(1)


if __name__ == "__main__":
    main(prog_name="scripts/simulate")
