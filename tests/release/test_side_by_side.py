"""The release's nodes and today's share a namespace, as they do during a rolling upgrade."""

import pytest

from tests.deployed.test_procedures import commands
from tests.harness.checks import increasing
from tests.harness.processes import wait_until

INIT = "import ringid.admin; asyncio.run(ringid.admin.init(url, assume_new=True, timeout=60, lease=lease))"
START = "node = ringid.SyncNode(url, timeout=60, **settings); node.start(); node.status()['worker']"


@pytest.mark.parametrize("founder", ["old", "new"])
def test_nodes_take_different_workers_and_share_no_id(old, new, release, store_url, founder):
    {"old": old, "new": new}[founder](INIT, url=store_url, lease=600)
    settings = {"worker_pool": "0-2", "lease": 600}
    with release.program() as late:
        programs = (old, new, late)
        assert sorted(each(START, url=store_url, settings=settings) for each in programs) == [0, 1, 2]
        ids = [id for _ in range(3) for each in programs for id in each("node.next_ids(5000)")]
    assert len(set(ids)) == 45_000


def test_each_node_renews_after_the_other_has_written(old, new, store_url):
    """Each has a pool of its own, so that a stall which outlasts the short lease moves no worker."""
    old(INIT, url=store_url, lease=2)
    for worker, program in enumerate((old, new)):
        program(START, url=store_url, settings={"worker_pool": str(worker), "lease": 2})

    def checkpoints():
        records = old("asyncio.run(ringid.admin.inspect(url, timeout=60))")["workers"]
        return [record["checkpoint_ms"] for record in records]

    ends = checkpoints()
    wait_until(lambda: all(now > end for now, end in zip(checkpoints(), ends, strict=True)), "renewals", 90)
    for worker, program in enumerate((old, new)):
        assert program("node.layout.decode(node.next_id()).worker") == worker


@pytest.mark.parametrize("store_url", ["redis_server", "sqlite_url", "postgres"], indirect=True)
def test_the_upgrade_procedure_and_the_way_back(old, new, today, store_url):
    """One worker ID changes hands, so each release reads what the other left, with a history beside it."""
    settings = {"worker": 0, "lease": 600, "layout": "time=41,worker=2,sequence=1,tick=1s", "max_borrow": 500}
    variables = {f"RINGID_{name.upper()}": str(value) for name, value in settings.items()}
    old(INIT.replace("lease=lease", "**settings"), url=store_url, settings=settings)
    (check,) = commands("Upgrading")
    today.run("ringid", *check.split(), env=variables | {"RINGID_URL": store_url, "RINGID_TIMEOUT": "60"})
    batches = []
    for program in (old, new, old, new):
        program(START, url=store_url, settings=settings)
        batches.append(program("ids = node.next_ids(100); node.close(); ids"))
    assert increasing([id for batch in batches for id in batch])
    ask = "from ringid import admin; [asyncio.run(admin.who_issued(id, url))['pid'] for id in ids]"
    pids = [program("import os; os.getpid()") for program in (old, new)]
    assert new(ask, ids=[batch[-1] for batch in batches]) == pids * 2


def test_the_release_obeys_a_fence_that_was_reset_and_a_claim_made_behind_it(old, new, store_url):
    old(INIT, url=store_url, lease=600)
    new("from ringid import admin; asyncio.run(admin.init(url, reset_fence=True))", url=store_url)
    ids = []
    for program in (new, old):
        program(START, url=store_url, settings={"worker": 0, "lease": 600})
        ids += program("ids = node.next_ids(100); node.close(); ids")
    assert increasing(ids)
    fence_ms = old("asyncio.run(ringid.admin.inspect(url, timeout=60))['fence_ms']")
    assert old("node.layout.decode(id).as_json()['unix_ms']", id=ids[0]) > fence_ms
