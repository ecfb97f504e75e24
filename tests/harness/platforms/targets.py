"""What is done on each target. Each function returns a line for the report, or raises `Failed`."""

import json
import shutil
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trustme
import yaml

from tests.harness import kubernetes
from tests.harness.databases import MariaDbServer, PostgresServer
from tests.harness.platforms import pythons
from tests.harness.platforms.tools import UV, compile_ring, conda, from_pypi, run
from tests.harness.processes import ROOT
from tests.harness.servers import RedisServer, init

CHECKS = ("tests/core/test_ring.py", "tests/harness/platforms/checks.py")
REDIS_TESTS = (
    "tests/stores",
    "tests/admin/test_doctor.py",
    "tests/deployed/test_redis.py",
    "tests/deployed/test_failover.py",
)
NOT_COPIED = (".git", ".venv*", ".hypothesis", ".*_cache", "*.so", "__pycache__", "node_modules")
PYTEST = ("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider")


@dataclass(frozen=True)
class Job:
    folder: Path
    stores: dict
    is_suite: bool
    pytest_arguments: tuple


@contextmanager
def stores(folder):
    """The URLs of prepared servers, which run natively. MariaDB offers TLS, as a stock MySQL does."""
    with ExitStack() as stack:
        mysql = MariaDbServer(folder)
        pem = trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes().decode()
        path = mysql.write("server.pem", pem)
        mysql.command += [f"--ssl-cert={path}", f"--ssl-key={path}"]
        servers = {"mysql": mysql, "postgres": PostgresServer(folder), "redis": RedisServer(folder)}
        urls = {name: stack.enter_context(server).url for name, server in servers.items()}
        for url in urls.values():
            init(url)
        yield urls


def _install(python, is_suite):
    """ringid's own dependencies are resolved first, so that only they can be held at their lowest."""
    target = ("--python-version", python.version, "--python-platform", python.wheels_for)
    if not python.wheels_for:
        target = ("--python", *python.command)
    extras = ["all"] if is_suite else ["postgres", "mysql", "http", "load"]
    resolve = (*UV, "pip", "compile", *target, "pyproject.toml")
    pins = run(*resolve, "--resolution", python.resolution, *(f"--extra={name}" for name in extras))
    if is_suite:
        pins = run(*resolve, "--extra=dev", "--constraints", "-", input=pins)
    tools = ("pytest", "pytest-asyncio", "pytest-timeout", "hypothesis")
    run(*UV, "pip", "install", *target, "--target", python.packages, "-r", "-", *tools, input=pins)


def _pytest(job, command, *arguments, **options):
    said = run(
        *command, *PYTEST, f"--basetemp={job.folder}/tmp", *arguments, *job.pytest_arguments, **options
    )
    return [line for line in said.splitlines() if " passed" in line][-1]


def on_python(find, job):
    """The checks, or the default test run, in a copy of the checkout that has the target's compiled ring."""
    _install(python := find(), job.is_suite)
    copy = job.folder / "checkout"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(*NOT_COPIED))
    compile_ring(copy / "ringid/core" / python.ring_file, python.triple, python.include, *python.flags)
    env = python.env | {"PYTHONPATH": str(copy), "PLATFORM_STORES": json.dumps(job.stores)}
    tests = ("--light", "-n", "3") if job.is_suite else ("--confcutdir=tests/core", *CHECKS)
    version = run(*python.command, "--version", env=env)
    return f"{version}: {_pytest(job, python.command, *tests, env=env, cwd=copy)}"


def macos(job):
    for platform, triple in (("osx-arm64", "aarch64-macos"), ("osx-64", "x86_64-macos")):
        include = conda(platform, "python=3.13", platform=platform) / "include/python3.13"
        compile_ring(job.folder / f"{platform}.so", triple, include, "-undefined", "dynamic_lookup")
    return "the ring compiles for arm64 and x86-64; nothing was run"


def other_redis(name, job):
    server = conda(name, name) / "bin" / name
    said = _pytest(
        job, [sys.executable], "--light", "-n", "4", *REDIS_TESTS, env={"REDIS_SERVER": str(server)}
    )
    return f"{run(server, '--version').partition(' sha=')[0]}: {said}"


def manifests(job):
    kubectl = conda("kubernetes", "kubernetes-client") / "bin/kubectl"
    rendered = {}
    for name in ("init", "base", "statefulset"):
        (path := job.folder / f"{name}.yaml").write_text(run(kubectl, "kustomize", kubernetes.FOLDER / name))
        from_pypi("kubernetes-validate", "kubernetes-validate", "--strict", path)
        rendered[name] = list(yaml.safe_load_all(path.read_text()))
    for name in ("base", "statefulset"):
        workers = kubernetes.roll_out(rendered["init"] + rendered[name], job.folder / name)
    assert workers == [0, 1, 2], workers
    return "they render and fit the schemas; their commands and probes ran as processes"


def workflow(job):
    run(conda("actionlint", "actionlint", "shellcheck") / "bin/actionlint", ".github/workflows/ci.yml")
    listed = partial(from_pypi, "cibuildwheel", "cibuildwheel", "--print-build-identifiers", "--platform")
    wheels = sum(len(listed(system).split()) for system in ("linux", "macos", "windows"))
    return f"actionlint passes, and cibuildwheel lists {wheels} wheels for x86-64; nothing was run"


TARGETS = {
    "aarch64": partial(on_python, pythons.aarch64),
    "windows-3.11": partial(on_python, partial(pythons.windows, "3.11")),
    "windows-3.14": partial(on_python, partial(pythons.windows, "3.14")),
    "musl": partial(on_python, pythons.musl),
    "free-threaded": partial(on_python, pythons.free_threaded),
    "lowest": partial(on_python, pythons.lowest),
    "redis": partial(other_redis, "redis-server"),
    "valkey": partial(other_redis, "valkey-server"),
    "macos": macos,
    "kubernetes": manifests,
    "workflow": workflow,
}
