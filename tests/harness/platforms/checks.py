"""What must work on every platform, as a user would try it. `PLATFORM_STORES` holds the servers' URLs."""

import json
import multiprocessing
import os
import signal
import sys
import sysconfig
import uuid
from urllib.request import Request, urlopen

import pytest
import redis

from ringid import Client, Node, Segments, SyncClient, SyncSegments, Unauthorized
from tests.harness.checks import increasing
from tests.harness.processes import wait_until
from tests.harness.servers import NodeServer, ringid
from tests.sync.support import numbers, run_program

SERVERS = json.loads(os.environ["PLATFORM_STORES"])
PATIENT = {"RINGID_TIMEOUT": "60"}

TAKER = """
    import multiprocessing, sys
    from concurrent.futures import ThreadPoolExecutor

    import ringid
    from ringid.core.ring import KIND

    assert KIND == sys.argv[1]
    counters = ringid.SyncSegments(sys.argv[2])

    def take(count):
        ids = [ringid.next_id() for _ in range(count)] + ringid.next_ids(count)
        assert ids == sorted(ids)
        return ids + [counters.next_id("order") for _ in range(count)]
"""


@pytest.fixture(params=["c", "python"])
def taker(request, tmp_path):
    """Runs the rest of a program that has `take`, on each ring in turn, and returns what it printed."""
    with SyncSegments(url := f"sqlite:///{tmp_path}/counters.db", timeout=60) as counters:
        counters.create("order")
    env = {"RINGID_URL": SERVERS["redis"], "RINGID_NO_EXTENSIONS": str(request.param == "python")}
    return lambda rest, *more: run_program(
        tmp_path, TAKER, rest, arguments=[request.param, url, *more], **env
    )


def test_threads(taker):
    source = """
        with ThreadPoolExecutor(4) as threads:
            ids = [id for taken in threads.map(take, [20_000] * 4) for id in taken]
        print(len(set(ids)), int(getattr(sys, "_is_gil_enabled", lambda: True)()))
    """
    assert numbers(taker(source)) == [240_000, not sysconfig.get_config_var("Py_GIL_DISABLED")]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_child_processes(taker, method):
    source = """
        if __name__ == "__main__":
            ids = take(100)
            with multiprocessing.get_context(sys.argv[3]).Pool(2) as pool:
                ids += [id for taken in pool.map(take, [100] * 8) for id in taken]
                pool.close(), pool.join()
            print(len({*ids, *take(100)}))
    """
    assert numbers(taker(source, method)) == [3000]


def printed(*arguments, **env):
    done = ringid(*arguments, env=PATIENT | env, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_command_line_with_a_file_in_the_home_folder_and_a_narrow_encoding(tmp_path):
    env = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "PYTHONIOENCODING": "cp1252"}
    env["RINGID_URL"] = "sqlite:///~/ids.db"
    ids = numbers(printed("next", "-n", "3", **env))
    assert len(ids) == 3 and increasing(ids)
    assert (tmp_path / "ids.db").exists()
    assert str(ids[0]) in printed("decode", ids[0], **env)
    assert "released" in printed("inspect", **env)
    assert "clock" in printed("doctor", **env)


@pytest.mark.parametrize("store", [*SERVERS, "sqlite"])
async def test_a_store(store, tmp_path):
    url = SERVERS.get(store, f"sqlite:///{tmp_path}/ids.db")
    async with Node(url, timeout=60) as node:
        ids = [await node.next_id(), *await node.next_ids(5000)]
        assert increasing(ids)
        assert len({*ids, *numbers(printed("next", "-n", "5000", "--url", url))}) == 10_001
    if store != "redis":
        async with Segments(url, timeout=60) as counters:
            await counters.create(tag := uuid.uuid4().hex)
            assert await counters.next_ids(tag, 3) == [1, 2, 3]


async def test_a_server_and_its_clients(tmp_path):
    (tokens := tmp_path / "tokens").write_text(token := uuid.uuid4().hex)
    flags = ("--url", SERVERS["redis"], "--tokens-file", tokens)
    with NodeServer(tmp_path, *flags, http=True, resp=True, env=PATIENT) as server:
        with SyncClient(server.url, token=token, timeout=60) as blocking:
            ids = [blocking.next_id()]
        async with Client(server.url, token=token, timeout=60) as client:
            ids += await client.next_ids(1000)
        with urlopen(
            Request(f"{server.http_url}/v1/id", headers={"Authorization": f"Bearer {token}"})
        ) as reply:
            ids.append(int(json.load(reply)["id"]))
        with redis.Redis("127.0.0.1", server.resp_port, password=token) as resp:
            ids.append(int(resp.execute_command("NEXTID")))
        assert len(ids) == 1003 and increasing(ids)
        load = printed("load", "--url", server.url, "-c", "4", "-d", "1", "--json", RINGID_TOKEN=token)
        assert json.loads(load)["ids"] > 0
        if sys.platform != "win32":
            tokens.write_text(uuid.uuid4().hex)
            server.send(signal.SIGHUP)
            wait_until(lambda: " again" in server.output(), "the tokens to be read")
            with pytest.raises(Unauthorized), SyncClient(server.url, token=token, timeout=60) as revoked:
                revoked.next_id()
            assert server.stop() == 0
