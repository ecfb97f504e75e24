"""Runs real nodes through random faults, and checks every ID. On Redis, the usual recipe runs beside them."""

import argparse
import asyncio
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.harness.chaos import results, terms
from tests.harness.chaos.run import run
from tests.harness.chaos.stores import STORES
from tests.harness.processes import MissingProgram

MAX_SECONDS = 6 * 3600


def summary(report):
    lines = [f"{report['faults'].total():,} faults"]
    lines += [f"  {count:5,} {kind}" for kind, count in sorted(report["faults"].items())]
    lines += ["the nodes logged " + ", ".join(f"{count:,} {name}" for name, count in report["seen"].items())]
    ours = report["ringid"]
    lines += [
        "ringid     {ids:13,} IDs {duplicates:11,} duplicates, {out_of_order:,} out of order".format(**ours),
        *(f"  {example}" for example in ours["examples"]),
    ]
    if "recipe" in report:
        lines.append("SET NX EX  {ids:13,} IDs {duplicates:11,} duplicates".format(**report["recipe"]))
    verdict = [f"FAILED: {failure}" for failure in report["failures"]]
    return "\n".join(lines + (verdict or [f"passed, and all {terms.NODES} nodes served again at the end"]))


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=60, help="how long faults go on; default: 60")
    length.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a random one")
    parser.add_argument("--store", choices=STORES, default="redis", help="default: redis")
    old = "how many of the nodes run the last release; default: 0"
    parser.add_argument("--old-nodes", type=int, choices=range(terms.NODES), default=0, help=old)
    parser.add_argument("--record", action="store_true", help="put the result in docs/design/verification.md")
    options = parser.parse_args()
    seconds = options.seconds if options.minutes is None else options.minutes * 60
    if not 1 <= seconds <= MAX_SECONDS:
        parser.error(f"the length is {seconds:g} s: expected 1 second to {MAX_SECONDS // 60} minutes")
    if options.record:
        results.check_page(options.store)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that the children end
    folder = Path(tempfile.mkdtemp(prefix="ringid-chaos-"))
    print(
        f"seed {options.seed}, {seconds:g} s, {terms.NODES} nodes on {terms.WORKERS} worker IDs", flush=True
    )
    print(f"logs are in {folder}, and stay there if the run fails", file=sys.stderr)
    try:
        report = asyncio.run(run(folder, options.seed, seconds, options.store, old_nodes=options.old_nodes))
    except MissingProgram as error:
        return str(error)
    except KeyboardInterrupt:
        return 130
    print(summary(report))
    if options.record:
        results.record(options.store, options.seed, seconds, report, old_nodes=options.old_nodes)
    if not report["failures"]:
        shutil.rmtree(folder)
    return bool(report["failures"])


if __name__ == "__main__":
    sys.exit(main())
