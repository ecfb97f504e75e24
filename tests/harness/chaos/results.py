"""Puts a run's result into the docs. Each store has a block of its own."""

import fcntl
import textwrap

from benchmarks.page import DOCS, around_results, write_results
from tests.harness.chaos.stores import STORES

PAGE = DOCS / "design" / "verification.md"
GENERATORS = {"ringid": "ringid", "recipe": "[`SET NX EX`](#the-usual-recipe-for-contrast)"}


def check_page(store, page=PAGE):
    around_results(page, f"chaos on {store}")


def record(store, seed, seconds, report, page=PAGE, old_nodes=0):
    length = f"--seconds {seconds:g}" if seconds % 60 else f"--minutes {seconds / 60:g}"
    length += f" --old-nodes {old_nodes}" if old_nodes else ""
    failures, seen = report["failures"], report["seen"]
    text = (
        f"`scripts/chaos --store {store} {length} --seed {seed}` dealt {report['faults'].total():,} faults. "
        f"The nodes logged {seen['leases lost']:,} lost leases and {seen['fences']:,} fences, and "
        + (f"the run failed: {'; '.join(failures)}." if failures else "all served again at the end.")
    )
    lines = [textwrap.fill(text, 120), "", f"| Generator, on {STORES[store].title} | IDs | Duplicates |"]
    lines.append("|---|---|---|")
    for name, title in GENERATORS.items():
        if name in report:
            lines.append("| {} | {ids:,} | {duplicates:,} |".format(title, **report[name]))
    with page.open() as lock:  # two runs may end together
        fcntl.flock(lock, fcntl.LOCK_EX)
        write_results(page, "\n".join([*lines, ""]), f"chaos on {store}")
