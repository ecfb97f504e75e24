"""One contract for every way to take an ID."""

import asyncio
import dataclasses
import re
import subprocess
import sys
import time

import numpy
import pytest

import ringid
from ringid import SyncClient, SyncSegments
from ringid.settings import SettingsArguments
from tests.harness.checks import unix_ms
from tests.harness.processes import ROOT
from tests.harness.servers import NodeServer
from tests.lifecycle.support import EVERY, SNOWFLAKES, Source
from tests.sync.support import run_program


@pytest.fixture
def source(urls, kind):
    yield (source := Source(kind, *urls))
    asyncio.run(source.call("close"))
    ringid.configure()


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
        for name in "sqlalchemy asyncpg numpy httptools uuid_utils cryptography".split():
            sys.modules[name] = None
        from ringid import *
        import ringid
        print(hasattr(ringid, "Segments"), "class Segments" in pydoc.plain(pydoc.render_doc("ringid")))
        try:
            Segments("postgresql://127.0.0.1/shop")
        except ConfigError as error:
            print(error)
    """
    explored, refused = run_program(tmp_path, program).splitlines()
    assert (explored, refused.endswith("install ringid[postgres]")) == ("True True", True)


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
