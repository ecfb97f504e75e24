"""Runs one set of checks on each target: both rings, threads, each way to start a process, the command
line, a server with its clients, and every store. For macOS it only compiles the ring. The targets `redis`
and `valkey` run the stores' tests on the current builds, and `kubernetes` and `workflow` check those files.

It needs Debian on x86-64, and micromamba. What it fetches stays in ~/.cache/ringid-platforms, so delete
that folder to get newer versions. The first run builds a Python for musl.
"""

import argparse
import shlex
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.platforms.targets import TARGETS, Job, stores
from tests.harness.platforms.tools import Failed

AT_ONCE = 3


def check(name, job):
    began, is_good = time.monotonic(), False
    job.folder.mkdir()
    try:
        said, is_good = TARGETS[name](job), True
    except Failed as error:
        said = str(error)
    except Exception:
        said = traceback.format_exc()
    print(
        f"{'ok' if is_good else 'FAILED':6} {name:14} {time.monotonic() - began:4.0f} s  {said}", flush=True
    )
    return is_good


def main():
    parser = argparse.ArgumentParser(prog="scripts/platforms", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}; by default all")
    parser.add_argument("--suite", action="store_true", help="run what scripts/test runs, for the checks")
    parser.add_argument("--pytest", default="", metavar="ARGUMENTS", help="such as --pytest='-x -k threads'")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no target {', '.join(sorted(unknown))}: expected some of {', '.join(TARGETS)}")
    names, began = list(dict.fromkeys(options.targets or TARGETS)), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, stores(folder) as urls, ThreadPoolExecutor(AT_ONCE) as pool:
        jobs = [Job(Path(folder, name), urls, options.suite, shlex.split(options.pytest)) for name in names]
        failed = [
            name for name, is_good in zip(names, pool.map(check, names, jobs), strict=True) if not is_good
        ]
    print(f"Failed: {', '.join(failed) or 'none'}. It took {time.monotonic() - began:.0f} s.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
