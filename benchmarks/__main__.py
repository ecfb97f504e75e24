"""Measures ringid beside its peers. A full run writes its table and charts into docs/design/benchmarks.md."""

import argparse
import os
import shutil
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from benchmarks import (
    calls,
    charts,
    clients,
    fleet,
    page,
    release,
    resp,
    serial,
    servers,
    single,
    startup,
    sustained,
)
from benchmarks.bench import Bench
from benchmarks.rows import figures, results
from ringid.core.ring import KIND
from tests.harness.servers import RedisServer, init

PACKAGES = ("ringid", "uvloop", "redis", "hiredis", "numpy", *single.PEERS)
MEASUREMENTS = {
    "single": single.here,
    "single-3.14": single.on_newer_python,
    "await": calls.awaited,
    "batch": calls.batches,
    "lone": calls.lone,
    "array": calls.arrays,
    "python-ring": release.python_ring,
    "idle-node": release.idle,
    "sustained": sustained.default_layout,
    "wide": sustained.wide_layout,
    "client": clients.round_trips,
    "prefetch": clients.prefetch,
    "runs": sustained.over_tcp,
    "server": servers.requests,
    "resp": resp.requests,
    "connections": servers.connections,
    "http": servers.http,
    "idle": servers.idle,
    "serial": serial.numbers,
    "startup": startup.startup,
    "startup-sql": fleet.startup,
    "fleet": fleet.cost,
}
IN_PROCESS = ("single", "single-3.14", "await", "batch", "python-ring")
CHARTS = {
    "in-process": ("single", "single-3.14", "await", "batch", "lone", "array"),
    "over-tcp": ("client", "server", "resp"),
}


def read_names(text):
    names = text.lower().replace(",", " ").split()
    if not names or set(names) - MEASUREMENTS.keys():
        raise argparse.ArgumentTypeError(f"{text!r}: expected some of {', '.join(MEASUREMENTS)}")
    return list(dict.fromkeys(names))


def methods():
    indents = {"subsequent_indent": " " * 15, "width": 100}
    return "measurements, and their methods:\n" + "\n".join(
        textwrap.fill(" ".join(measure.__doc__.split()), initial_indent=f"  {name:13}", **indents)
        for name, measure in MEASUREMENTS.items()
    )


def read_options():
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog=methods(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--only", type=read_names, metavar="NAME,...", help="write nothing, and run only these"
    )
    quick = f"the calls in process, in about a minute: --only {','.join(IN_PROCESS)}"
    parser.add_argument("--quick", dest="only", action="store_const", const=IN_PROCESS, help=quick)
    parser.add_argument("--short", action="store_true", help="write nothing, and run too few rounds to trust")
    parser.add_argument("--no-write", action="store_true", help="only print the table")
    parser.add_argument("--python", metavar="PATH", help="a Python 3.14 with its headers")
    options = parser.parse_args()
    if "single-3.14" in (options.only or MEASUREMENTS) and not (options.python or shutil.which("micromamba")):
        parser.error("for the run on Python 3.14, give --python or put micromamba on the PATH")
    return options


def main():
    options = read_options()
    writes = not (options.only or options.short or options.no_write)
    if writes:
        page.around_results(page.PAGE)  # fail now, not after the run
    for name in [name for name in os.environ if name.startswith("RINGID_")]:
        del os.environ[name]

    if KIND != "c":
        sys.exit("The compiled ring is not in use: install a C compiler, and unset RINGID_NO_EXTENSIONS.")

    found = {}
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        init(redis.url)
        machine = page.machine(PACKAGES, f"redis-server {redis.call('INFO')['redis_version']}")
        for name in options.only or MEASUREMENTS:
            began = time.monotonic()
            found[name] = MEASUREMENTS[name](Bench(Path(folder), redis, options.short, options.python))
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
            for row in found[name]:
                print("  " + "; ".join(filter(None, row.cells())), file=sys.stderr)

    rows = [row for each in found.values() for row in each]
    print(results(rows), machine, sep="\n\n")
    if writes:
        parts = [figures(rows), machine]
        for chart, names in CHARTS.items():
            charts.draw(
                [
                    row
                    for name in names
                    for row in found[name]
                    if row.is_met is not None and not row.is_detail
                ],
                page.DOCS / f"img/{chart}.svg",
            )
            parts.append(f"![ringid beside its peers, {chart.replace('-', ' ')}](../img/{chart}.svg)")
        page.write_results(page.PAGE, "\n\n".join(parts))


if __name__ == "__main__":
    main()
