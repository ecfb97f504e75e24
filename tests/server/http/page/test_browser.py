"""The status page in Chromium, on a phone's screen, left open through real faults."""

import json
import os
import re
import signal
import socket
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from ringid import PublicId
from ringid.core import records
from tests.harness.processes import program, wait_until
from tests.harness.servers import NodeServer, init
from tests.server.http.support import MASTER, TOKENS, bearer

HOST = socket.gethostname()
PHONE = {"width": 390, "height": 844}
MARKUP = '<img src=x onerror="document.title=1"></td></title>&amp;.'
FREEZE = "CREATE TRIGGER frozen BEFORE UPDATE ON leaf_alloc BEGIN SELECT RAISE(ABORT, 'on ice'); END"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*OFFLINE, "--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    """A test fails if the page's script does."""
    with browser.new_context(
        http_credentials={"username": "me", "password": MASTER}, viewport=PHONE
    ) as context:
        tab, errors = context.new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        assert errors == []


def add_worker(redis, worker, holder, start_s, end_s, token="t"):
    """A record whose lease runs between two times, in seconds from now. With no start, it is the first."""
    now_ms = int(time.time() * 1000)
    start_ms = 0 if start_s is None else now_ms + 1000 * start_s
    record = records.Record(token, holder, start_ms, now_ms + 1000 * end_s, start_ms)
    redis.call("HSET", "ringid:default", records.field_of((0, worker)), records.encode(record))


def expect_top(tab, state, *patterns):
    """In the tab's title and on the first screen, with nothing off to the side."""
    expect(tab.locator("#state")).to_have_text(state)
    for pattern in (re.escape(state), re.escape(HOST), *patterns):
        expect(tab).to_have_title(re.compile(pattern))
        expect(tab.locator("#verdict")).to_contain_text(re.compile(pattern))
    assert tab.locator("#verdict").bounding_box()["height"] < 0.7 * PHONE["height"]
    assert_fits(tab)


def assert_fits(tab):
    beyond = """[...document.querySelectorAll("body *")]
        .filter((each) => each.getBoundingClientRect().right > innerWidth).map((each) => each.outerHTML)"""
    assert tab.evaluate(beyond) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def decode(tab, typed):
    tab.get_by_label("Decode an ID").fill(typed)
    tab.get_by_role("button", name="Decode").click()
    return tab.locator("#decoded")


def test_a_store_refuses_writes_recovers_dies_and_comes_back_empty(start, redis_server, tab):
    init(redis_server.url, lease=600)
    site = start(url=redis_server.url, lease=600)
    tab.goto(site.url)
    expect_top(tab, "Ready", r"IDs would last \d+ min without the store")
    tab.fill("#id", "half typed")

    redis_server.call("CONFIG", "SET", "min-replicas-to-write", "1")
    expect_top(tab, "Degraded", "NOREPLICAS", r"IDs for \d+ min more")
    expect(tab.locator("#leases .state")).to_have_text("not renewing, this node")
    redis_server.call("CONFIG", "SET", "min-replicas-to-write", "0")
    expect_top(tab, "Ready")
    expect(tab.locator("#events li").first).to_contain_text(
        re.compile(r"\d\d:\d\d:\d\d.*granted a lease", re.S)
    )

    redis_server.kill()
    expect_top(tab, "Degraded", "is unavailable")
    expect(tab.locator("#leases")).to_contain_text("cannot be read")
    redis_server.start()
    expect_top(tab, "Ready, fenced", "IDs stay unique", "IDs would last")
    expect(tab.locator("#leases .fence")).to_have_count(1)
    expect(tab.locator("#events")).to_contain_text("found its lease gone")
    expect(tab.locator("#charts rect.warn").first).to_be_attached()

    expect(tab.locator("#id")).to_have_value("half typed")
    expect(tab.locator("#id")).to_be_focused()


def test_a_page_opened_after_a_fault_shows_it(start, redis_server, tab):
    init(redis_server.url, lease=1)
    site = start(url=redis_server.url, lease=1, max_skew=0.5)
    recorder = site.server.app.recorder
    redis_server.call("CONFIG", "SET", "min-replicas-to-write", "1")
    wait_until(lambda: recorder.samples[-1].level == "bad")
    redis_server.call("CONFIG", "SET", "min-replicas-to-write", "0")
    wait_until(lambda: recorder.samples[-1].level == "good")
    tab.goto(site.url)
    expect(tab.locator("#events")).to_contain_text(
        re.compile("granted a lease.*Unavailable.*NOREPLICAS", re.S)
    )
    expect(tab.locator("#charts figcaption .note")).to_have_text(
        ["IDs a second", "Seconds left", "Time borrowed"]
    )
    expect(tab.locator("#charts rect.bad").first).to_be_attached()


def test_a_server_freezes_is_killed_and_comes_back(tmp_path, tab):
    with NodeServer(tmp_path, "--url", "memory://", http=True) as server:
        tab.goto(server.http_url)
        expect_top(tab, "Ready")
        lost = tab.locator("#lost")
        server.send(signal.SIGSTOP)
        expect(lost).to_be_visible()
        expect(lost).to_contain_text(re.compile(r"These figures are ([5-9]|\d\d) s old"))
        server.kill()
        expect(lost).to_contain_text("cannot reach its server")
        expect(tab).to_have_title(re.compile(rf"No contact for \d+ s · {re.escape(HOST)}"))
        expect(tab.locator("#upper")).to_have_css("filter", "grayscale(1)")
        expect(decode(tab, "42")).to_contain_text("cannot reach its server")
        expect(lost).to_be_in_viewport()
        tab.get_by_role("link", name="Events").click()
        banner = lost.bounding_box()
        assert tab.locator("#events").bounding_box()["y"] >= banner["y"] + banner["height"]
        server.start()
        expect(lost).to_be_hidden()
        expect_top(tab, "Ready")


def test_a_proxys_error_is_not_taken_for_the_page(start, tab):
    tab.goto(start().url)
    tab.route("**/*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    expect(tab.locator("#lost")).to_contain_text("HTTP 502")


def test_the_fallback_takes_over_and_then_its_database_fails(start, redis_server, tmp_path, tab):
    init(redis_server.url, lease=1)
    database = tmp_path / "ids.db"
    options = {"segments_url": f"sqlite:///{database}", "tags": {"spare": 1}, "fallback_tag": "spare"}
    site = start(url=redis_server.url, lease=1, max_skew=0.5, **options)
    site.database = database
    tab.goto(site.url)
    redis_server.kill()
    expect_top(tab, "On the fallback counter", "no lease", "as long as its database answers")
    row = tab.locator("#counters tbody", has_text="the fallback")
    expect(row.locator(".state")).to_have_text("ready")

    site.sql(FREEZE)
    site.get("/v1/ids?count=400")
    expect_top(tab, "On the fallback counter", "600 IDs left for 'spare'")
    expect(row).to_contain_text(re.compile("degraded.*Last error: .*on ice", re.S))
    site.get("/v1/ids?count=600")
    expect_top(tab, "Unavailable", "No snowflake IDs")
    expect(row.locator(".state")).to_have_text("unavailable")


def test_a_counter_fails_runs_dry_and_recovers(start, tab):
    site = start(tags={"order": 1} | {f"idle-{number:02}": 1 for number in range(12)})
    site.get("/v1/id?tag=order")
    tab.goto(site.url)
    tab.get_by_text("3 more").click()
    site.sql(FREEZE)
    site.get("/v1/ids?tag=order&count=499")
    expect_top(tab, "Counter failing", "'order'.*on ice", "500 IDs left")
    site.get("/v1/ids?tag=order&count=500")
    expect_top(tab, "Counter unavailable", "No IDs for 'order'")
    site.sql("DROP TRIGGER frozen")
    site.get("/v1/id?tag=order")
    expect_top(tab, "Ready")
    expect(tab.locator("#counters tbody").first).to_contain_text(re.compile("ready.*now over.*on ice", re.S))
    expect(tab.locator("#events li").first).to_contain_text("Recovered")
    expect(tab.get_by_text("idle-11")).to_be_visible()


def test_leases_are_those_held_and_the_latest_ten_others(start, redis_server, tab):
    init(redis_server.url, lease=600)
    site = start(url=redis_server.url, lease=600, worker=9)
    add_worker(redis_server, 1, "live", None, 900)
    add_worker(redis_server, 2, "stopped", -300, 300)
    add_worker(redis_server, 3, "killed", -500, -100)
    for number in range(150):
        add_worker(redis_server, 100 + number, f"job-{number}", -9000, number - 8000, token=None)
    tab.goto(site.url)
    states = ["held, this node", "not renewing", "held", "expired", *["released"] * 9]
    expect(tab.locator("#leases .state")).to_have_text(states)
    assert tab.locator("#leases bdi").all_inner_texts()[1:6] == [
        "stopped",
        "live",
        "killed",
        "job-149",
        "job-148",
    ]
    expect(tab.locator("#leases")).to_contain_text("Left out: 141")
    assert tab.locator("#leases").bounding_box()["height"] < 1500
    assert "1970" not in tab.content()

    bars = tab.locator("#leases .bar").all()
    assert [float(bar.get_attribute("x1")[:-1]) for bar in bars] == [0] * 3
    assert len({bar.evaluate("(bar) => getComputedStyle(bar).stroke") for bar in bars}) == 3
    assert_fits(tab)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_placeholder_can_be_read(start, tab, scheme):
    def luminance(colour):
        parts = (int(part) / 255 for part in re.findall(r"\d+", colour))
        return sum(weight * part**2.2 for weight, part in zip((0.2126, 0.7152, 0.0722), parts, strict=True))

    tab.emulate_media(color_scheme=scheme)
    tab.goto(start().url)
    colours = '(box) => [getComputedStyle(box, "::placeholder").color, getComputedStyle(box).backgroundColor]'
    darker, lighter = sorted(map(luminance, tab.locator("#id").evaluate(colours)))
    assert (lighter + 0.05) / (darker + 0.05) > 4.5


def test_names_are_text_and_the_page_loads_and_takes_nothing(start, redis_server, redis_url, tab):
    site = start(url=redis_url, worker=9, tags={MARKUP: 1, "订单\u202e": 1, "w" * 128: 1})
    site.sql("UPDATE leaf_alloc SET description = ? WHERE biz_tag = ?", MARKUP, MARKUP)
    requests, complaints, before = [], [], site.taken()
    tab.on("request", lambda request: requests.append(request.url.partition("?")[0]))
    tab.on("console", lambda message: complaints.append(message.text))
    policy = tab.goto(site.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    add_worker(redis_server, 1, MARKUP + "\ud800", -5, 50)
    expect(tab.locator("#leases bdi").nth(1)).to_have_text(MARKUP + "\\ud800")
    assert tab.locator("#counters bdi").all_inner_texts() == [MARKUP, MARKUP, "w" * 128, "订单\\u202e"]
    expect(decode(tab, '">' + MARKUP)).to_contain_text(MARKUP.rstrip(";."))
    tab.reload()
    expect(tab.locator("#id")).to_have_value('">' + MARKUP)
    assert (set(requests), complaints, site.taken()) == ({site.url + "/"}, [], before)

    site.get("/v1/id", params={"tag": MARKUP})
    site.sql(FREEZE)
    site.get("/v1/ids", params={"tag": MARKUP, "count": 499})
    expect_top(tab, "Counter failing", re.escape(MARKUP))
    assert tab.locator("img").count() == 0


def test_a_person_signs_in_with_a_token_and_decodes_what_was_pasted(start, tab):
    site = start(layout="discord", datacenter=2, tokens=TOKENS, tags={"order": 1})
    id = int(site.get("/v1/id", headers=bearer(MASTER)).json()["id"])
    issuer = f"Process {os.getpid()} on host {HOST} held"
    tab.goto(site.url)
    for typed, shown in [
        (json.dumps({"id": str(id)}), issuer),
        (' "175928847299117063" ', "Time 2016-04-30T11:18:25.796Z Datacenter 1 Worker 0 Sequence 7"),
        (PublicId("ord").encode(id), issuer),
        (str(id + (10 * 86_400_000 << 22)), "10 d in the future. It was probably mistyped"),
        ("1.75929E+17", "lost digits"),
        ("42", "cut short"),
        ("017f22e2-79b0-7cc3-98c4-dc0c0c07398f", "2022-02-22T19:22:22.000Z"),
    ]:
        expect(decode(tab, typed)).to_contain_text(shown, use_inner_text=True)
        assert_fits(tab)
    assert not site.service.errors
