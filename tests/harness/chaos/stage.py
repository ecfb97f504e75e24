"""The processes of a run: the store, the hosts, the caller and the two checkers."""

import asyncio
import json
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from ringid import admin
from tests.harness.chaos import checker, stores, terms
from tests.harness.processes import ROOT, MissingProgram, Process, clean_env
from tests.harness.proxy import Proxy
from tests.harness.servers import RINGID, NodeServer
from tests.release.versions import extract_release

SETTINGS = {
    "layout": f"time=41,worker={terms.WORKER_BITS},sequence={terms.SEQUENCE_BITS},"
    f"epoch={terms.EPOCH_MS},tick={terms.TICK_MS}ms",
    "worker_pool": f"0-{terms.WORKERS - 1}",
    "lease": terms.LEASE_S,
    "max_skew": 0.5,
    "max_borrow": 1,
    "timeout": 1,
}
FAKETIME_PLACES = ("lib/*/faketime", "lib*/faketime", "local/lib/faketime")


def _libfaketime():
    for place in FAKETIME_PLACES:
        for path in Path("/usr").glob(f"{place}/libfaketimeMT.so.1"):
            return str(path)
    raise MissingProgram("libfaketime is not installed; scripts/chaos installs it")


def _replace(path, text):
    """Readers see the old text or the new, never a part."""
    draft = path.with_suffix(".new")
    draft.write_text(text)
    draft.replace(path)


def _module(name, *arguments, log, pipe, env):
    command = [sys.executable, "-m", f"tests.harness.chaos.{name}", *arguments]
    return Process(command, log, cwd=ROOT, env=clean_env(**env), pass_fds=[pipe])


class Checker:
    """Runs isolated and without site-packages, so it could not import ringid if it tried."""

    def __init__(self):
        command = [sys.executable, "-I", "-S", checker.__file__]
        self.popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pipe = self.popen.stdin.fileno()

    def verdict(self):
        """Call this once every writer has ended."""
        return json.loads(self.popen.communicate(timeout=60)[0])


class Link(Proxy):
    def redirect(self, port):
        """Break the open connections, and send new ones there."""
        self._target_port = port
        for relay in self._relays:
            relay.cancel()


class Host:
    """A ringid node and, on Redis, a recipe node. They share a wall clock, a link and every signal."""

    def __init__(self, folder, index, store, recipe_checker, release):
        self.index, self.lives = index, 0
        self.life_file, self._clock_file = folder / f"life-{index}", folder / f"clock-{index}"
        self.locks = defaultdict(asyncio.Lock)
        self.to_store = Link(store.server.port)
        url = store.url_for(self)
        clock = {
            "LD_PRELOAD": _libfaketime(),
            "FAKETIME_TIMESTAMP_FILE": str(self._clock_file),
            "PYTHONFAULTHANDLER": "1",  # a crash in C would otherwise leave nothing in the log
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        settings = {f"RINGID_{name.upper()}": str(value) for name, value in SETTINGS.items()}
        settings["RINGID_NO_EXTENSIONS"] = str(index % 2)  # every second node has the Python ring
        self.node = NodeServer(folder, "--url", url, env=clock | settings)
        if release:
            self.node.command = release.command("ringid", *self.node.command[len(RINGID) :])
        self._recipes = []
        if recipe_checker:
            pipe, log = recipe_checker.pipe, folder / f"recipe-{index}.log"
            self._recipes.append(_module("recipe", url, index, pipe, log=log, pipe=pipe, env=clock))
        self._processes = [*self._recipes, self.node]
        self.from_clients = Proxy(self.node.port)
        self.set_clock(0)

    def set_clock(self, offset_s):
        _replace(self._clock_file, f"{offset_s:+.3f}")

    def send(self, number):
        for process in self._processes:
            process.send(number)

    def start(self):
        self.lives += 1
        _replace(self.life_file, f"node-{self.index}-life-{self.lives}")
        for process in self._processes:
            process.start()

    def check_alive(self):
        for process in self._processes:
            if (code := process.popen.poll()) is not None:
                raise RuntimeError(f"a process ended by itself with code {code}: see {process.log}")

    def stop(self):
        self.check_alive()
        for recipe in self._recipes:
            recipe.send(signal.SIGTERM)
        if code := self.node.stop():
            raise RuntimeError(f"SIGTERM ended a node with code {code}: see {self.node.log}")
        for recipe in self._recipes:
            recipe.popen.wait(30)

    def kill(self):
        for process in self._processes:
            process.kill()


class Stage:
    def __init__(self, folder, store, checkers):
        self.folder, self.store, self.checkers = folder, store, checkers
        self.hosts = []
        self.caller = None


@asynccontextmanager
async def open_stage(folder, kind, old_nodes=0):
    async with AsyncExitStack() as stack:
        checkers = {name: Checker() for name in (("ringid", "recipe") if kind == "redis" else ("ringid",))}
        for each in checkers.values():
            stack.enter_context(each.popen)
            stack.callback(each.popen.kill)
        store = stack.enter_context(stores.STORES[kind](folder))
        stage = Stage(folder, store, checkers)
        await admin.init(store.url(store.server.port), assume_new=True, **SETTINGS | {"timeout": 60})
        targets, release = [], old_nodes and extract_release(folder / "release")
        for index in range(terms.NODES):
            host = Host(folder, index, store, checkers.get("recipe"), index < old_nodes and release)
            await stack.enter_async_context(host.to_store)
            await stack.enter_async_context(host.from_clients)
            stack.callback(host.kill)
            stage.hosts.append(host)
            targets += [f"127.0.0.1:{host.from_clients.port}", host.life_file]
        await asyncio.gather(*(asyncio.to_thread(host.start) for host in stage.hosts))
        pipe = checkers["ringid"].pipe
        stage.caller = _module("caller", pipe, *targets, log=folder / "caller.log", pipe=pipe, env={})
        stack.callback(stage.caller.kill)
        stage.caller.start()
        yield stage
