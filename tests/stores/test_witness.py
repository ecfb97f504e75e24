"""A SQLite file that is deleted or replaced, and the file beside it that shows this."""

import shutil
import time

import pytest

from ringid import Node, Settings, Unavailable, admin
from ringid.core import records
from ringid.stores import open_store
from ringid.stores.base import Outcome

# 4,000 IDs a second under one worker ID, so that a node borrows far ahead and any overlap repeats IDs.
SETTINGS = {"layout": "time=41,worker=2,sequence=2", "worker": 0, "max_borrow": 30, "timeout": 60}
MISHAPS = {
    "deleted": lambda path, backup: path.unlink(),
    "truncated": lambda path, backup: path.write_bytes(b""),
    "overwritten": lambda path, backup: path.write_bytes(backup),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "leases.db"


async def fence_found_by_a_new_node(url):
    async with Node(url, **SETTINGS) as node:
        return (node.status()["fence_ms"] - time.time() * 1000) / 1000


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_new_node_starts_above_all_that_the_file_has_forgotten(sqlite_url, path, mishap):
    await admin.init(sqlite_url, **SETTINGS)
    backup = path.read_bytes()
    async with Node(sqlite_url, **SETTINGS) as running:
        early = await running.next_ids(100_000)
        copy = path.with_name("copy.db")  # which the running node cannot mend, as if it were paused
        shutil.copy(f"{path}-queue", f"{copy}-queue")
        shutil.copy(path, copy)
        MISHAPS[mishap](copy, backup)
        async with Node(f"sqlite:///{copy}", **SETTINGS) as newcomer:
            assert await newcomer.next_id() > early[-1]


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_claim_that_was_decided_before_the_loss_is_not_written(sqlite_url, path, mishap):
    await admin.init(sqlite_url, **SETTINGS)
    backup, store = path.read_bytes(), open_store(Settings(sqlite_url))
    before = await store.read()
    claim = records.Write("worker:0:0", "a claim", None, before.fields["header"], before.incarnation)
    async with Node(sqlite_url, **SETTINGS):
        MISHAPS[mishap](path, backup)
        assert await store.write(claim) is Outcome.CONFLICT


async def test_ids_that_were_borrowed_count_after_a_release_too(sqlite_url, path):
    async with Node(sqlite_url, **SETTINGS) as node:
        await node.next_ids(100_000)
    path.unlink()
    assert await fence_found_by_a_new_node(sqlite_url) > 25


async def test_an_empty_folder_and_a_file_that_was_long_unused_cost_no_fence(sqlite_url, path):
    an_hour_ago = {"wall_clock": lambda: time.time() - 3600}
    async with Node(sqlite_url, **SETTINGS, **an_hour_ago) as node:
        assert await node.next_id() and node.status()["fence_ms"] == 0
    path.unlink()
    assert await fence_found_by_a_new_node(sqlite_url) < 0


async def test_init_does_not_wait_out_what_a_fast_clock_left_in_the_notes(sqlite_url, path):
    async with Node(sqlite_url, **SETTINGS, wall_clock=lambda: time.time() + 8 * 3600) as fast:
        await fast.next_id()
    path.unlink()
    with pytest.raises(Unavailable, match="a clock was ahead"):
        await admin.init(sqlite_url, **SETTINGS)
    await admin.init(sqlite_url, reset_fence=True, **SETTINGS)
    assert await fence_found_by_a_new_node(sqlite_url) <= 62


@pytest.mark.parametrize("notes", [b"", b'{"default": {"wor', b"\0" * 100, b"\xff\xfe\xfd"])
async def test_notes_that_a_power_cut_tore_stop_nobody(sqlite_url, path, notes):
    await admin.init(sqlite_url, **SETTINGS)
    path.with_name("leases.db-queue").write_bytes(notes)
    assert await fence_found_by_a_new_node(sqlite_url) < 0
