"""Builds the compiled ring in a copy of the checkout, and checks it in ways that the tests alone cannot.

Every build has -Wall -Wextra -Werror. The ring's tests run under AddressSanitizer and UBSan, and on
free-threaded Python. Takes and opened nodes must leak nothing, and each planted bug must be caught.
It needs Linux and gcc, and without --quick or --free-threaded also micromamba.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.harness.processes import ROOT, clean_env
from tests.harness.ring_check import bugs

SOURCE = Path("ringid/core/ring_c.c")
SANITIZE = ("-g", "-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
TESTS = ("tests/core/test_ring.py", "tests/core/test_filler.py")
MAX_SECONDS = 600
MAX_MB = 2048  # a broken ring can fill a list for ever

# The rest of the suite's set-up is left out, so that another Python needs only pytest.
PYTEST = """
import sys, sysconfig, pytest
from ringid.core.ring import KIND
code = pytest.main(["-qxs", "--assert=plain", "--tb=short", "--confcutdir=tests/core", *sys.argv[1:]])
if KIND != "c" or sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled():
    sys.exit("the compiled ring is not in use, or the GIL was turned on")
sys.exit(code)
"""


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MB << 20,) * 2)


@dataclass
class Checks:
    """Each check builds `source`, and returns the finished process that tried it."""

    folder: Path
    free_threaded: str | None
    is_quick: bool

    def _run(self, python, source, flags, *arguments, **env):
        include = output(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))")
        (path := self.folder / SOURCE).write_text(source)
        strict = ("-Wall", "-Wextra", "-Werror", "-shared", "-fPIC")
        output("gcc", *strict, *flags, f"-I{include}", path, "-o", path.with_suffix(".so"))
        return subprocess.run(
            [python, *map(str, arguments)],
            cwd=self.folder,
            env=clean_env(PYTHONPATH=str(self.folder), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **env),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=MAX_SECONDS,
            preexec_fn=None if flags is SANITIZE else limit_memory,  # ASan reserves terabytes
        )

    def tests(self, source):
        return self._run(sys.executable, source, ["-O0"], "-c", PYTEST, *TESTS, "-k", "not python")

    def sanitizers(self, source):
        return self._run(
            *(sys.executable, source, SANITIZE, "-c", PYTEST, *TESTS, "-k", "not python"),
            LD_PRELOAD=output("gcc", "-print-file-name=libasan.so"),
            # Python itself frees little at exit, so `leaks` counts instead.
            ASAN_OPTIONS=f"detect_leaks=0:hard_rss_limit_mb={MAX_MB}",
            PYTHONMALLOC="malloc",
        )

    def leaks(self, source):
        sizes = (3_000_000, 300) if self.is_quick else (100_000_000, 10_000)
        return self._run(sys.executable, source, ["-O3"], "-m", "tests.harness.ring_check.leaks", *sizes)

    def races(self, source):
        tests = (*TESTS, "-k", "not [python]")  # without a GIL, the Python ring is always the locked one
        return self._run(self.free_threaded, source, ["-O3"], "-c", PYTEST, *tests, RACED_IDS="300000")


def fetch_free_threaded(folder):
    channel = ("--override-channels", "--channel", "conda-forge")
    output("micromamba", "create", "-qy", "--prefix", folder, *channel, "python-freethreading", "pytest")
    return str(folder / "bin" / "python")


def copy_checkout(folder):
    for name in ("ringid", "tests/core", "tests/harness"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so"))
    (folder / "tests" / "__init__.py").touch()
    (folder / "pytest.ini").write_text(
        "[pytest]\nfilterwarnings = error::pytest.PytestUnhandledThreadExceptionWarning\n"
    )


def signs_of_failure(done):
    signs = ("FAILED", "SUMMARY: AddressSanitizer", "runtime error", "LEAK")
    return [line for line in done.stdout.splitlines() if any(sign in line for sign in signs)]


def run_all(checks):
    """Yields each check's name, whether it went as it should, and what it said."""
    source = (ROOT / SOURCE).read_text("utf-8")
    for name in ("sanitizers", "leaks", *(() if checks.is_quick else ("races",))):
        done = getattr(checks, name)(source)
        lines = done.stdout.splitlines()[-2 if name == "leaks" else -1 :]
        yield name, not done.returncode, done.stdout if done.returncode else "; ".join(lines)
    checks.is_quick, planted = True, bugs.QUICK if checks.is_quick else bugs.ALL
    for bug in planted:
        if source.count(bug.old) != 1:
            yield bug.name, False, "its text is not in ring_c.c once: update bugs.py"
            continue
        done = getattr(checks, bug.caught_by)(source.replace(bug.old, bug.new))
        signs = signs_of_failure(done)
        yield bug.name, bool(signs), f"caught by {bug.caught_by}: {signs[-1]}" if signs else done.stdout


def main():
    parser = argparse.ArgumentParser(prog="scripts/check-ring", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="no races, a small leak run, two planted bugs")
    parser.add_argument("--free-threaded", metavar="PYTHON", help="one that has pytest; else it is fetched")
    options = parser.parse_args()
    if not (options.quick or options.free_threaded or shutil.which("micromamba")):
        parser.error("give --quick or --free-threaded, or put micromamba on the PATH")
    failures, began = 0, time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        copy_checkout(folder := Path(name))
        python = options.free_threaded or (None if options.quick else fetch_free_threaded(folder / "python"))
        for check, is_good, said in run_all(Checks(folder, python, options.quick)):
            print(f"{'ok' if is_good else 'FAILED':6} {check:24} {said}", flush=True)
            failures += not is_good
    print(f"{failures} failed, in {time.monotonic() - began:.0f} s")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
