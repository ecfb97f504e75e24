"""One contract for every way to take an ID."""

import asyncio
import dataclasses
import inspect
import os
import re
import subprocess
import sys
import time

import numpy
import pytest

import ringid
from ringid import Client, Node, Segments, SyncClient, SyncNode, SyncSegments, Unavailable, admin
from ringid.settings import SettingsArguments
from tests.harness.checks import increasing, unix_ms
from tests.harness.processes import ROOT
from tests.harness.servers import NodeServer, RedisServer, init
from tests.sync.support import run_program

SNOWFLAKES = ["Node", "Client", "prefetch", "SyncNode", "SyncClient", "module"]
EVERY = [*SNOWFLAKES, "Segments", "SyncSegments"]


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("entry")
    with SyncSegments(counters := f"sqlite:///{folder}/counters.db", timeout=60) as segments:
        segments.create("order")
    with RedisServer(folder) as store:
        init(store.url)
        with NodeServer(folder, "--url", store.url) as server:
            yield store.url, server.url, counters


class Source:
    """Any entry point behind the same awaited calls."""

    def __init__(self, kind, store, server, counters):
        self.tag = ("order",) if "Segments" in kind else ()
        self.inner = {
            "Node": lambda: Node(store, timeout=60),
            "SyncNode": lambda: SyncNode(store, timeout=60),
            "Client": lambda: Client(server, timeout=60),
            "prefetch": lambda: Client(server, timeout=60, prefetch=0.05),
            "SyncClient": lambda: SyncClient(server, timeout=60),
            "Segments": lambda: Segments(segments_url=counters, timeout=60),
            "SyncSegments": lambda: SyncSegments(segments_url=counters, timeout=60),
            "module": lambda: ringid.configure(store, timeout=60) or ringid,
        }[kind]()

    async def call(self, name, *arguments):
        result = getattr(self.inner, name)(*(self.tag if name.startswith("next") else ()), *arguments)
        return await result if inspect.isawaitable(result) else result

    async def take(self):
        runs = await self.call("next_runs", 3)
        return [
            *(id for run in runs for id in run),
            await self.call("next_id"),
            *await self.call("next_ids", 3),
        ]


@pytest.fixture
def source(urls, kind):
    yield (source := Source(kind, *urls))
    asyncio.run(source.call("close"))
    ringid.configure()


@pytest.mark.parametrize("kind", EVERY)
def test_it_opens_on_first_use_and_again_after_closing(source, kind):
    async def main():
        ids = await source.take()
        await source.call("close")
        await source.call("close")
        if kind != "module":
            with pytest.raises(Unavailable, match="closed"):
                await source.call("next_id")
            await source.call("start")
            await source.call("start")
        return ids + await source.take()

    assert len(set(asyncio.run(main()))) == 14


@pytest.mark.parametrize("kind", EVERY)
def test_it_works_in_one_asyncio_run_after_another(source):
    async def main():
        return await source.take() + await source.call("next_ids", 5000)

    assert increasing(asyncio.run(main()) + asyncio.run(main()) + asyncio.run(main()))


def test_a_node_renews_and_releases_its_lease_on_a_later_loop(urls):
    node = Node(urls[0], timeout=60, lease=60)
    asyncio.run(node.next_id())
    granted = node._keeper.window

    async def later():
        await node.next_runs(1)
        async with asyncio.timeout(60):
            while node._keeper.window == granted:
                await asyncio.sleep(0.05)

    asyncio.run(later())
    asyncio.run(node.close())
    rows = asyncio.run(admin.inspect(urls[0]))["workers"]
    assert [row["state"] for row in rows if row["worker"] == granted.worker] == ["released"]


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("kind", EVERY)
def test_a_forked_child_gets_ids_of_its_own(source, tmp_path):
    async def in_child():
        (tmp_path / "ids").write_text(" ".join(map(str, await source.take() + await source.take())))
        await source.call("close")

    with asyncio.Runner() as parent:
        ids = parent.run(source.take()) + parent.run(source.take())
        if (pid := os.fork()) == 0:
            try:
                asyncio.run(in_child())
            finally:
                os._exit(0)
        ids += parent.run(source.take())
        os.waitpid(pid, 0)
        ids += parent.run(source.take())
    assert len({*ids, *map(int, (tmp_path / "ids").read_text().split())}) == 42


@pytest.mark.parametrize("kind", SNOWFLAKES)
async def test_an_id_is_fresh_after_idling(source, kind):
    await source.take()
    await source.take()
    time.sleep(0.2)  # blocks the loop, so only the take can notice
    called_ms = time.time() * 1000
    held_ms = 50 if kind == "prefetch" else 0
    assert unix_ms(ringid.Layout.parse("default"), await source.call("next_id")) >= called_ms - 13 - held_ms


@pytest.mark.parametrize("kind", EVERY)
async def test_a_numpy_count(source):
    ids = await source.call("next_ids", numpy.int64(5))
    assert [type(id) for id in ids] == [int] * 5


def test_the_blocking_classes_have_the_async_ones_calls(urls):
    _, server, counters = urls
    with SyncClient(server, timeout=60) as client, SyncSegments(counters, timeout=60) as segments:
        assert client.decode(id := client.next_id())["id"] == str(id)
        segments.next_id("order")
        assert (
            [row.tag for row in segments.counters()] == [row["tag"] for row in segments.status()] == ["order"]
        )


def test_settings_are_read_once_and_passed_down(tmp_path, urls):
    flags = [
        "--url",
        "memory://",
        "--layout",
        "twitter",
        "--segments-url",
        urls[2],
        "--fallback-tag",
        "order",
    ]
    server = NodeServer(tmp_path, *flags, env={"RINGID_DATACENTER": "1"})
    with server, SyncClient(server.url, timeout=60) as client:
        assert client.next_id(tag="order")
        assert client.status()["node"]["datacenter"] == 1


def test_the_package_can_be_explored_without_any_extra(tmp_path):
    program = """
        import pydoc, sys
        for name in "sqlalchemy greenlet aiosqlite numpy httptools uuid_utils cryptography".split():
            sys.modules[name] = None
        from ringid import *
        import ringid
        print(hasattr(ringid, "Segments"), "class Segments" in pydoc.plain(pydoc.render_doc("ringid")))
        try:
            Segments("sqlite:///counters.db")
        except ConfigError as error:
            print(error)
    """
    explored, refused = run_program(tmp_path, program).splitlines()
    assert (explored, refused.endswith("install ringid[sql]")) == ("True True", True)


def test_a_type_checker_knows_every_setting_and_the_plain_calls(tmp_path):
    names = {field.name for field in dataclasses.fields(ringid.Settings)}
    assert SettingsArguments.__annotations__.keys() == names - {"url"}
    makers = ["Node", "Client", "Segments", "SyncNode", "SyncClient", "SyncSegments", "configure"]
    lines = [f"ringid.{name}('x', timeout='1s')\nringid.{name}('x', leese=1)" for name in makers]
    calls = ["next_id", "SyncNode().next_id", "Node().next_id_nowait"]
    lines += [f"reveal_type(ringid.{call})" for call in calls]
    (tmp_path / "app.py").write_text("\n".join(["import ringid", *lines]))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "app.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line for line in report.splitlines() if ": error:" in line]
    assert ['Unexpected keyword argument "leese"' in line for line in errors] == [True] * len(makers)
    hints = r"def \(gene: (builtins\.)?int \| None =.*\) -> (builtins\.)?int"
    assert len(re.findall(hints, report)) == len(calls)
