"""A clean restart of PostgreSQL costs no fence. Whatever only looks like one does."""

import asyncio
import json
import time

import pytest

from ringid import Node, admin
from ringid.stores import postgres as postgres_store
from tests.release.versions import extract_release
from tests.sql.support import copy_files, start_from_the_copy

LEASE_S = 600


@pytest.fixture
async def url(postgres):
    await admin.init(postgres.owner_url, lease=LEASE_S, assume_new=True, timeout=60)
    return postgres.owner_url


async def restart(server):
    await asyncio.to_thread(server.stop)  # it waits for a client that is still logging in
    server.start()


async def is_fence_due(url):
    return (await admin.inspect(url, timeout=60))["fence_due"]


async def fence_of_a_new_node(url):
    async with Node(url, lease=LEASE_S, timeout=60) as node:
        return node.status()["fence_ms"]


async def test_an_idle_namespace_and_a_running_node_need_none(postgres, url):
    await restart(postgres)
    assert not await is_fence_due(url)
    async with Node(url, lease=LEASE_S, timeout=60) as running:
        postgres.execute("CHECKPOINT")  # as careful operators do first
        await restart(postgres)
        assert await fence_of_a_new_node(url) == 0
        assert await running.next_id()
    assert (await admin.inspect(url))["fence_ms"] == 0


async def test_the_last_release_then_sees_no_restart_and_its_own_fence_is_the_only_one(
    postgres, url, tmp_path
):
    old = extract_release(tmp_path)
    await restart(postgres)
    assert await fence_of_a_new_node(url) == 0
    assert not json.loads(old.run("ringid", "inspect", "--json", "--url", url, "--timeout", 60))["fence_due"]
    await restart(postgres)
    old.run("ringid", "next", "--url", url, "--lease", LEASE_S, "--timeout", 60)
    assert (await admin.inspect(url))["fence_ms"] == await fence_of_a_new_node(url) > 0


@pytest.mark.parametrize("then_restarted", [False, True])
async def test_a_crash_is_fenced(postgres, url, then_restarted):
    async with Node(url, lease=LEASE_S, timeout=60):
        await asyncio.to_thread(postgres.kill)
        postgres.start()
        if then_restarted:
            await restart(postgres)
        assert await is_fence_due(url)


async def test_a_copy_of_a_running_servers_files_is_fenced(postgres, url):
    postgres.execute("CHECKPOINT")
    copy_files(postgres)
    (postgres.home / "copy/postmaster.pid").unlink()
    start_from_the_copy(postgres)
    assert await is_fence_due(url)


async def test_a_copy_that_is_older_than_a_lease_is_fenced_even_after_another_restart(postgres):
    await admin.init(url := postgres.owner_url, lease=4, max_skew=0.5, assume_new=True, timeout=60)
    async with Node(url, lease=4, max_skew=0.5, timeout=60):
        await asyncio.to_thread(postgres.stop)
        stopped = time.monotonic()
        copy_files(postgres)
        postgres.start()
    await asyncio.sleep(stopped + 4 - time.monotonic())
    start_from_the_copy(postgres)
    assert await is_fence_due(url)
    await restart(postgres)
    assert await is_fence_due(url)


async def test_a_dump_that_was_restored_before_the_restart_is_fenced(postgres, url):
    postgres.restore(postgres.dump())
    await restart(postgres)
    assert await is_fence_due(url)


async def test_so_is_a_version_that_was_not_tested_or_a_missing_note(postgres, url, monkeypatch):
    await restart(postgres)
    with monkeypatch.context() as patch:
        patch.setattr(postgres_store, "_SHUTDOWNS", {})
        assert await is_fence_due(url)
    assert not await is_fence_due(url)
    postgres.execute("DROP TABLE ringid_history")
    assert await is_fence_due(url)
