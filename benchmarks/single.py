"""The cost of one plain call beside the compiled generators, on this Python and on a newer one."""

import dataclasses
import json
import shutil
import subprocess
import sys
import uuid
from contextlib import AsyncExitStack
from importlib import import_module
from importlib.metadata import version

import c_uuid_v7
import fastuuidv7
import snowflake
import uuid7_rs
import uuid_utils

import ringid
from benchmarks.calls import ROUNDS, sonyflake, take_turns, timed
from benchmarks.rows import Row
from ringid.cli.common import run
from ringid.core.ring import KIND
from tests.harness.platforms.tools import UV, conda
from tests.harness.processes import ROOT
from tests.harness.servers import init

NEWER = "3.14"
IS_NEWER = sys.version_info >= (3, 14)
SNOWFLAKES = ("sonyflake-turbo",) if IS_NEWER else ("sonyflake-turbo", "fastid")  # no wheel for 3.14
UUIDS = ("fastuuidv7", "c-uuid-v7", "uuid7-rs")
PEERS = (*SNOWFLAKES, *UUIDS, "snowflake-id", "snowflakekit", "uuid-utils")
# How many times as fast as each group's best `ringid.next_id()` has to be. A node's own calls may be slower.
GROUPS = {
    "best compiled snowflake": (SNOWFLAKES, 2.3 if IS_NEWER else 3.2),
    "best UUIDv7": (UUIDS, 1.05 if IS_NEWER else 1.2),
}
SHARES = {"ringid.next_id": 1, "sync_node.next_id": 0.9, "node.next_id_nowait": 0.9}
GENES = {"namespace": "genes", "layout": "time=41,worker=6,sequence=12,gene=4"}
IN_CHILD = "import sys; sys.path.append(sys.argv[1]); from benchmarks import single; single.in_child()"


def _peers():
    peers = {
        "sonyflake-turbo": timed("next(generator)", generator=sonyflake()),
        "snowflake-id": timed("next(generator)", generator=snowflake.SnowflakeGenerator(1)),
    }
    if "fastid" in SNOWFLAKES:
        peers["fastid"] = timed("fastid.snowflake_int()", fastid=import_module("fastid"))
    modules = {
        "fastuuidv7": fastuuidv7,
        "c-uuid-v7": c_uuid_v7,
        "uuid7-rs": uuid7_rs,
        "uuid-utils": uuid_utils,
    }
    modules |= {"`uuid.uuid7()`": uuid} if IS_NEWER else {}
    return peers | {name: timed("module.uuid7()", module=module) for name, module in modules.items()}


async def _measure(url, rounds, peers, argument="", **settings):
    async with AsyncExitStack() as stack:
        node = await stack.enter_async_context(ringid.Node(url, **settings))
        sync_node = stack.enter_context(ringid.SyncNode(url, **settings))
        ringid.configure(url, **settings)
        stack.callback(ringid.configure)
        ringid.next_id()
        names = {"node": node, "sync_node": sync_node, "ringid": ringid}
        return await take_turns(
            {call: timed(f"{call}({argument})", **names) for call in SHARES} | peers, rounds
        )


def _best(got, names):
    return list(map(max, zip(*(got[name] for name in names), strict=True)))


def _plain_rows(url, rounds, suffix=""):
    got = run(_measure(url, rounds, peers := _peers()))
    rows = [
        Row(
            *(f"`{call}()`{suffix}", "IDs/s", got[call], group, _best(got, names)),
            at_least=share * least,
            is_detail=share < 1 and bool(suffix or names is UUIDS),
        )
        for call, share in SHARES.items()
        for group, (names, least) in GROUPS.items()
    ]
    shown = "`uuid.uuid7()`" if suffix else "snowflake-id"
    work, ours = f"`ringid.next_id()`{suffix}", got["ringid.next_id"]
    return rows + [Row(work, "IDs/s", ours, peer, got[peer], is_detail=peer != shown) for peer in peers]


def here(bench):
    """601 rounds of 10,000 calls, loop included, with a lease from Redis. A group's best is its fastest
    member in each round. The UUID packages are called as uuid7(), fastid as snowflake_int(), and the others
    as next(generator). sonyflake-turbo has 4,096 machine IDs, so it never sleeps. snowflake-id returns None
    when a millisecond runs out, which would count as an ID."""
    rounds = bench.rounds(ROUNDS)
    init(bench.redis.url, **GENES)
    peers = {name: call for name, call in _peers().items() if name in SNOWFLAKES}
    got = run(_measure(bench.redis.url, rounds, peers, "gene=12345", **GENES))
    peer = next(iter(GROUPS)), _best(got, SNOWFLAKES)
    return _plain_rows(bench.redis.url, rounds) + [
        Row(f"`{call}(gene=12345)`", "IDs/s", got[call], *peer, at_least=1.2, is_detail=share < 1)
        for call, share in SHARES.items()
    ]


def on_newer_python(bench):
    """The same on Python 3.14, with its own uuid.uuid7 and without fastid, which has no wheel for it. That
    Python is fetched with micromamba, unless --python names one."""
    base = bench.newer_python or conda(f"python-{NEWER}", f"python={NEWER}", "python-gil") / "bin/python"
    source, python = bench.folder / "source", bench.folder / "newer/bin/python"
    shutil.copytree(ROOT / "ringid", source / "ringid", ignore=shutil.ignore_patterns("*.so"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([*UV, "venv", "--python", base, python.parents[1]], check=True)
    pins = [f"{name}=={version(name)}" for name in PEERS if name != "fastid"]
    subprocess.run([*UV, "pip", "install", "--python", python, source, *pins], check=True)
    command = [python, "-I", "-c", IN_CHILD, ROOT, bench.redis.url, str(bench.rounds(ROUNDS))]
    return [Row(**row) for row in json.loads(subprocess.check_output(command, timeout=600))]


def in_child():
    if KIND != "c" or not IS_NEWER:
        sys.exit(f"expected Python {NEWER} or later with the compiled ring: {sys.version}, {KIND} ring")
    rows = _plain_rows(sys.argv[2], int(sys.argv[3]), " on {}.{}".format(*sys.version_info))
    json.dump([dataclasses.asdict(row) for row in rows], sys.stdout)
