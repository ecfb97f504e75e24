"""Runs the released code, or today's, in a process of its own."""

import io
import json
import subprocess
import sys
import sysconfig
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness.processes import ROOT, clean_env, program
from tests.harness.servers import RINGID, NodeServer

FIRST, LATEST = "66a431e", "5e5ddda"  # 0.1.0 and 0.2.0
API_PAGE = "docs/reference/api.md"
HERE = Path(__file__).parent

# Today's code is installed, so a child that missed its folder would compare today with itself.
# The editable install's finder would supply each module that a release lacks.
_LAUNCH = """
import pathlib, runpy, sys
folder, target = sys.argv.pop(1), sys.argv.pop(1)
sys.path.insert(0, folder)
sys.meta_path[:] = [each for each in sys.meta_path if "editable" not in each.__module__]
import ringid
assert pathlib.Path(ringid.__file__).parents[1] == pathlib.Path(folder), ringid.__file__
(runpy.run_path if target.endswith(".py") else runpy.run_module)(target, run_name="__main__")
"""


def extract_release(folder, commit=LATEST):
    """The release's package and manual. It has the Python ring, until `compile_ring`."""
    git = [program("git"), "-C", str(ROOT)]
    if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"the released commit {commit} is not in this checkout: try `git fetch --unshallow`")
    archive = subprocess.check_output([*git, "archive", commit, "ringid", "docs"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)  # early 3.11 has no filters
        files.extractall(folder)
    return Version(folder)


@dataclass(frozen=True)
class Version:
    """The `ringid` package in `folder`."""

    folder: Path

    def compile_ring(self):
        source = self.folder / "ringid" / "core" / "ring_c.c"
        flags = [*sysconfig.get_config_var("CFLAGS").split(), "-I", sysconfig.get_path("include")]
        built = source.with_suffix(sysconfig.get_config_var("EXT_SUFFIX"))
        subprocess.run([program("cc"), *flags, "-shared", "-fPIC", source, "-o", built], check=True)

    def command(self, target, *arguments):
        return [sys.executable, "-P", "-c", _LAUNCH, str(self.folder), str(target), *map(str, arguments)]

    def run(self, target, *arguments, input="", env=None):
        """Run a module or a script to its end, and return what it printed."""
        options = {"capture_output": True, "text": True, "timeout": 150, "env": clean_env(**env or {})}
        done = subprocess.run(self.command(target, *arguments), input=input, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def server(self, folder, *flags, env=None):
        server = NodeServer(folder, *flags, http=True, env=env)
        server.command = self.command("ringid", *server.command[len(RINGID) :])
        return server

    def program(self):
        return Program(self.command(HERE / "interpreter.py"))


class Program:
    """A user's program, written a step at a time: `program("node.next_ids(n)", n=5)`."""

    def __init__(self, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._child = subprocess.Popen(command, text=True, env=clean_env(), **pipes)

    def __call__(self, source, **variables):
        """Run `source`. If it ends in an expression, return the value, by way of JSON."""
        print(json.dumps([source, variables]), file=self._child.stdin, flush=True)
        line = self._child.stdout.readline()
        assert line, "the program has ended: see its stderr"
        value, failure = json.loads(line)
        assert not failure, failure
        return value

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._child.kill()
        self._child.communicate()
