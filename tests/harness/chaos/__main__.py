"""Runs real nodes and the usual SET NX EX recipe through the same random faults, and checks every ID."""

import argparse
import asyncio
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.harness.chaos import terms
from tests.harness.chaos.run import run
from tests.harness.processes import MissingProgram

MAX_SECONDS = 6 * 3600


def summary(report):
    lines = [f"{report['faults'].total():,} faults"]
    lines += [f"  {count:5,} {kind}" for kind, count in sorted(report["faults"].items())]
    lines += ["the nodes logged " + ", ".join(f"{count:,} {name}" for name, count in report["seen"].items())]
    ours, theirs = report["ringid"], report["recipe"]
    lines += [
        "ringid     {ids:13,} IDs {duplicates:11,} duplicates, {out_of_order:,} out of order".format(**ours),
        *(f"  {example}" for example in ours["examples"]),
        "SET NX EX  {ids:13,} IDs {duplicates:11,} duplicates".format(**theirs),
    ]
    verdict = [f"FAILED: {failure}" for failure in report["failures"]]
    return "\n".join(lines + (verdict or [f"passed, and all {terms.NODES} nodes served again at the end"]))


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=60, help="how long faults go on; default: 60")
    length.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a random one")
    options = parser.parse_args()
    seconds = options.seconds if options.minutes is None else options.minutes * 60
    if not 1 <= seconds <= MAX_SECONDS:
        parser.error(f"the length is {seconds:g} s: expected 1 second to {MAX_SECONDS // 60} minutes")
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that the children end
    folder = Path(tempfile.mkdtemp(prefix="ringid-chaos-"))
    print(
        f"seed {options.seed}, {seconds:g} s, {terms.NODES} nodes on {terms.WORKERS} worker IDs", flush=True
    )
    print(f"logs are in {folder}, and stay there if the run fails", file=sys.stderr)
    try:
        report = asyncio.run(run(folder, options.seed, seconds))
    except MissingProgram as error:
        return str(error)
    except KeyboardInterrupt:
        return 130
    print(summary(report))
    if not report["failures"]:
        shutil.rmtree(folder)
    return bool(report["failures"])


if __name__ == "__main__":
    sys.exit(main())
