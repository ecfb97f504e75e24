"""Puts results into a page of the docs, with the machine that they came from."""

import platform
import re
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psutil

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "design" / "benchmarks.md"


def markers(name):
    return f"<!-- {name}: begin -->", f"<!-- {name}: end -->"


def around_results(path, name="results"):
    """The page up to the results of that name, and from their end."""
    opening, closing = markers(name)
    before, begin, rest = path.read_text("utf-8").partition(opening)
    _, end, after = rest.partition(closing)
    if not end:
        raise SystemExit(f"{path} has no place for results: expected {opening} and then {closing}")
    return before + begin, end + after


def write_results(path, text, name="results"):
    before, after = around_results(path, name)
    path.write_text(f"{before}\n{text}\n{after}", "utf-8")


def machine(packages, *programs):
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"))[1]
    versions = [f"{platform.python_implementation()} {platform.python_version()}", *programs]
    versions += [f"{name} {version(name)}" for name in packages]
    return (
        f"Measured on {datetime.now(UTC):%Y-%m-%d}: {processor}, {psutil.cpu_count()} logical cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()} on {platform.machine()}.\n"
        f"Versions: {', '.join(versions)}."
    )
