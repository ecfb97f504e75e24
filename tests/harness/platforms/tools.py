"""Fetches what the targets need, once, and runs programs."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from platformdirs import user_cache_path

from tests.harness.processes import ROOT, clean_env

CACHE = user_cache_path("ringid-platforms")
MAX_SECONDS = 1800
UV = (sys.executable, "-m", "uv", "--quiet")

_fetching = threading.Lock()


class Failed(Exception):
    pass


def run(*command, input="", env=None, cwd=ROOT):
    """What the program printed. Each of its streams is a pipe, as Wine needs."""
    command = [str(word) for word in command]
    streams = {"input": input, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    options = {"env": clean_env(**env or {}), "cwd": cwd, "timeout": MAX_SECONDS}
    done = subprocess.run(command, text=True, errors="replace", **streams, **options)
    if done.returncode:
        raise Failed(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}")
    return done.stdout.strip()


def cached(name, make):
    """The folder of that name, which `make` fills the first time."""
    folder = CACHE / name
    with _fetching:
        if not (folder / ".complete").exists():
            print(f"Fetching or building {name}, into {CACHE}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            CACHE.mkdir(parents=True, exist_ok=True)
            make(folder)
            (folder / ".complete").touch()
    return folder


def conda(name, *packages, platform="linux-64"):
    def create(folder):
        where = ("--prefix", folder, "--platform", platform, "--override-channels", "-c", "conda-forge")
        systems = {"CONDA_OVERRIDE_GLIBC": "2.28", "CONDA_OVERRIDE_OSX": "13"}
        run("micromamba", "create", "-qy", *where, *packages, env=systems)

    return cached(name, create)


def from_pypi(requirement, *command, **options):
    """Run a program in an environment of its own, which uv keeps."""
    return run(*UV, "tool", "run", "--from", requirement, *command, **options)


def compile_library(triple, *arguments):
    from_pypi("ziglang", "python", "-m", "ziglang", "cc", "-target", triple, "-O2", "-shared", *arguments)


def compile_ring(output, triple, include, *flags):
    strict = ("-std=gnu11", "-Wall", "-Wextra", "-Werror")
    compile_library(triple, *strict, "-isystem", include, ROOT / "ringid/core/ring_c.c", "-o", output, *flags)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    os.chmod(path, 0o755)
    return Path(path)
