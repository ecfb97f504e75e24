"""What drawing the page asks of the store, and what it does when the store is slow."""

import re
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from ringid.server.http import probes
from ringid.server.http.page import view
from tests.harness.processes import free_port, wait_until
from tests.harness.servers import init


def test_the_node_is_shown_while_the_store_hangs(start, redis_server, redis_url, monkeypatch):
    monkeypatch.setattr(probes, "PATIENCE_S", 0.1)
    site = start(url=redis_url)
    id = site.get("/v1/id").json()["id"]
    redis_server.send(signal.SIGSTOP)
    html = site.get(f"/?id={id}").text
    redis_server.send(signal.SIGCONT)
    assert "<title>Store unreadable" in html and "IDs would last" in html
    assert "Who issued it is not known: the store has not answered" in html


def test_many_pages_share_one_reading_of_the_store(start, redis_server, redis_url, monkeypatch):
    monkeypatch.setattr(probes, "REUSE_S", 600)
    monkeypatch.setattr(probes, "PATIENCE_S", 60)
    monkeypatch.setattr(view, "REDRAW_S", 0)
    site = start(url=redis_url)
    with redis_server.client() as redis:
        before = redis.info()["total_connections_received"]
        assert all("this node" in site.get("/").text for _ in range(20))
        assert redis.info()["total_connections_received"] == before + 1


def test_a_shared_drawing_holds_nothing_that_another_person_typed(start, monkeypatch):
    monkeypatch.setattr(view, "REDRAW_S", 600)
    site = start()
    assert "my-ticket" in site.get("/?id=my-ticket").text
    assert "my-ticket" not in site.get("/").text
    assert "yours" in site.get("/?id=yours").text


def test_a_long_table_is_cut_after_the_tags_in_use(start, monkeypatch):
    monkeypatch.setattr(view, "MAX_COUNTERS", 2)
    monkeypatch.setattr(probes, "PATIENCE_S", 60)
    site = start(node=False, tags={"tag-a": 1, "tag-b": 1, "tag-c": 1})
    site.get("/v1/id?tag=tag-c")
    html = site.get("/").text
    assert [tag in html for tag in ("tag-a", "tag-b", "tag-c")] == [True, False, True]
    assert "Left out: 1." in html and "Leases" not in html


@pytest.fixture
def eager(monkeypatch):
    for module, name, value in ((probes, "REUSE_S", 0), (probes, "PATIENCE_S", 60), (view, "REDRAW_S", 0)):
        monkeypatch.setattr(module, name, value)


@pytest.fixture
def url(postgres):
    init(postgres.url)
    return postgres.url


def wait_for_title(site, state):
    return wait_until(lambda: f"<title>{state} ·" in (html := site.get("/").text) and html, state)


@pytest.mark.parametrize("taken", [0, 1, 500, 1000])
def test_a_table_that_goes_and_comes_back_is_seen_with_no_caller(start, postgres, url, eager, taken):
    site = start(url=url, segments_url=url, tags={"order": 1})
    site.get(f"/v1/ids?tag=order&count={min(1, taken)}")
    wait_until(lambda: "order" in site.get("/").text)
    postgres.execute("ALTER TABLE leaf_alloc RENAME TO away")
    assert "order" in wait_for_title(site, "Counters missing")
    if taken > 1:
        site.get(f"/v1/ids?tag=order&count={taken - 1}")
        wait_for_title(site, "Counter failing" if taken < 1000 else "Counter unavailable")
    postgres.execute("ALTER TABLE away RENAME TO leaf_alloc")
    wait_for_title(site, "Ready")
    assert site.get("/v1/id?tag=order").json() == {"id": str(taken + 1)}


def test_a_locked_database_is_named_however_many_calls_queue_for_it(start, eager):
    site = start(node=False, tags={"order": 1, "user": 1})
    site.service.segments.timeout = 0.05
    with closing(sqlite3.connect(site.database, timeout=60)) as locker:
        locker.execute("BEGIN EXCLUSIVE")
        for tag in ("order", "user", "order"):
            assert "is locked by another connection" in site.get(f"/v1/id?tag={tag}").text
            html = site.get("/").text
            assert "is locked by another connection" in html and "their turn" not in html


def test_a_clock_step_is_told_and_moves_no_time_on_the_page(start, url, eager):
    step = [0]
    site = start(url=url, wall_clock=lambda: time.time() + step[0])
    id = site.get("/v1/id").json()["id"]
    wait_for_title(site, "Ready")
    step[0] = -86_400
    wait_for_title(site, "Ready, clock in doubt")
    html = site.get(f"/?id={id}").text
    assert "held, this node" in html and "made a large step" in html
    assert not re.search(r"\d (h|d)\b|in the future|-\d+ s ago", html.partition("<main>")[2])
    step[0] = 0
    assert "The clock is trusted again" in wait_for_title(site, "Ready")


def test_a_released_lease_shows_no_time_and_servers_have_titles_of_their_own(start, url, eager):
    first, second = start(url=url), start(url=url)
    assert f":{first.port} ·" in first.get("/").text
    first.run(first.service.node.close())
    row = wait_until(lambda: re.search(r"(?s)>released<.*?</tr>", second.get("/").text))[0]
    assert re.sub("<.*?>", " ", row).split() == [">released", "none"]


def test_only_a_server_with_a_fallback_takes_a_small_id_for_one(start, tmp_path):
    options = {"segments_url": f"sqlite:///{tmp_path}/ids.db", "tags": {"spare": 1}, "fallback_tag": "spare"}
    assert "fallback counter issues" in start(**options).get("/?id=92440542898").text
    assert "cut short" in start().get("/?id=92440542898").text


def test_a_fallback_that_could_never_be_fetched_is_not_left_out(start):
    options = {"segments_url": f"postgresql://127.0.0.1:{free_port()}/x", "fallback_tag": "spare"}
    site = start(timeout=0.3, wait=False, **options)
    wait_until(lambda: "<title>Fallback counter unavailable" in site.get("/").text)
