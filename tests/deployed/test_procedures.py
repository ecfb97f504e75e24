"""The procedures under docs/operate. Those of deploy.md run with the commands as they stand on that page."""

import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from string import Template

import pytest

from ringid import SyncNode
from tests.harness.processes import ROOT, program, wait_until
from tests.harness.servers import RedisServer, init, ringid

PAGE = (ROOT / "docs/operate/deploy.md").read_text("utf-8")
# Few IDs to a tick, so that two nodes on one worker ID would collide at once.
FLEET = {"layout": "time=41,worker=10,sequence=1,tick=10ms", "lease": 4, "max_skew": 0.5, "max_borrow": 1}


def commands(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", section))
    return re.findall(r"(?m)^ *ringid (.*)", blocks)


def run(command, settings, **variables):
    env = {f"RINGID_{name.upper()}": str(value) for name, value in {"timeout": 60, **settings}.items()}
    return ringid(*shlex.split(Template(command).substitute(variables), comments=True), env=env)


def test_moving_to_another_store(redis_server, tmp_path):
    prepare, check_half, check_whole = commands("Moving to another store")
    lower, upper = re.findall(r"`worker_pool=([0-9-]+)`", PAGE.partition("## Moving to another store")[2])
    with RedisServer(tmp_path) as new_server, ExitStack() as stack:
        urls = {"OLD": redis_server.url, "NEW": new_server.url}
        init(urls["OLD"], **FLEET)
        fleet, ids = [], []

        def roll_out(url, pool):
            """With `hash`, the two stores choose alike whenever their pools let them."""
            for _ in range(2):
                node = SyncNode(url, worker="hash", worker_pool=pool, create=False, timeout=60, **FLEET)
                fleet.append(stack.enter_context(node))
                ids.extend(id for node in fleet for id in node.next_ids(100))
                if len(fleet) > 2:
                    fleet.pop(0).close()

        def passes(command):
            return run(command, FLEET, **urls).returncode == 0

        roll_out(urls["OLD"], upper)
        assert passes(prepare)
        assert "so IDs would repeat" in (refused := run(check_half, FLEET, **urls)).stdout
        assert refused.returncode == 1
        roll_out(urls["OLD"], lower)
        wait_until(lambda: passes(check_half), "the upper half", 120)
        assert not passes(check_whole)
        roll_out(urls["NEW"], upper)
        wait_until(lambda: passes(check_whole), "the old store's last lease", 120)
        redis_server.kill()
        roll_out(urls["NEW"], lower)
    assert len(set(ids)) == len(ids) == 2100


# A node borrows minutes ahead, so that only a fence can put the next one above it.
BORROWING = {"layout": "time=41,worker=1,sequence=1,tick=1s", "lease": 600, "max_borrow": 300, "worker": 0}


def borrow(url):
    with SyncNode(url, timeout=60, **BORROWING) as node:
        return node.next_ids(400)


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_restoring_a_copy(request, tmp_path, kind):
    server = request.getfixturevalue("redis_server") if kind == "redis" else None
    url = server.url if server else f"sqlite:///{tmp_path}/leases.db"
    init(url, **BORROWING)
    if server:
        with server.client(decode_responses=False) as client:
            copy = client.dump("ringid:default")
    else:
        with (
            closing(sqlite3.connect(tmp_path / "leases.db")) as live,
            closing(sqlite3.connect(tmp_path / "copy")) as to,
        ):
            live.backup(to)
    before = borrow(url)
    if server:
        server.call("RESTORE", "ringid:default", 0, copy, "REPLACE")
    else:
        shutil.copy(tmp_path / "copy", tmp_path / "leases.db")
    assert run("init --reset-fence", {"url": url, **BORROWING}).returncode == 0
    with SyncNode(url, timeout=60, **BORROWING) as node:
        assert node.next_id() > before[-1]


def test_restarting_redis_from_a_dump(redis_server, tmp_path):
    init(redis_server.url, **BORROWING)
    redis_server.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    dump = [program("redis-cli"), "-p", str(redis_server.port), "--rdb", tmp_path / "backup.rdb"]
    subprocess.run(dump, check=True, capture_output=True, timeout=120)
    with SyncNode(redis_server.url, timeout=60, **BORROWING) as node:
        before = node.next_ids(4)
    redis_server.kill()
    shutil.copy(tmp_path / "backup.rdb", redis_server.folder / "dump.rdb")
    redis_server.start()
    with SyncNode(redis_server.url, timeout=60, create=False, **BORROWING) as node:
        assert node.next_id() > before[-1]
