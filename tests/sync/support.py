"""Runs small programs, and reads what they left in the store."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

from ringid import admin
from tests.harness.processes import clean_env

GENE_LAYOUT = "time=41,worker=6,sequence=12,gene=4"
# A fork beside threads, and on Windows a timer of gevent's that is under a millisecond.
HARMLESS = ("-Wignore:This process:DeprecationWarning", "-Wignore:libuv only supports:UserWarning")


def run_program(folder, *parts, arguments=(), **env):
    """Run source text in a new interpreter, which must end well and quietly. Returns its stdout."""
    path = folder / "program.py"
    path.write_text("\n".join(map(dedent, parts)))
    command = [sys.executable, *HARMLESS, path, *arguments]
    env = clean_env(**{"RINGID_TIMEOUT": "60"} | env)
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=150)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def numbers(text):
    return [int(word) for word in text.split()]


def leases(url, **settings):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, admin.inspect(url, **settings)).result()["workers"]


def states(url, **settings):
    """`{"released"}` says both that leases were taken and that none is left."""
    return {lease["state"] for lease in leases(url, **settings)}
