import time
from urllib.parse import quote

import pytest

from tests.harness.processes import free_port


def test_a_segment_id_is_a_bare_number_by_any_method(site):
    replies = [site.client.request(method, "/api/segment/get/order") for method in ("GET", "POST", "PUT")]
    assert [(reply.status_code, reply.content) for reply in replies] == [
        (200, b"1"),
        (200, b"2"),
        (200, b"3"),
    ]
    assert replies[0].headers["cache-control"] == "no-store"
    assert site.get("/api/segment/get/order/").text == "4"


def test_the_whole_key_is_the_tag(start):
    tags = {"a": 1, "a.b": 10, "it's": 20, "two words": 30, "订单": 40, "a/": 50, "a+b": 60}
    site = start(tags=tags)
    assert {tag: int(site.get("/api/segment/get/" + quote(tag, safe="")).text) for tag in tags} == tags


def test_every_failure_is_a_500(start):
    site = start(
        url=f"redis://127.0.0.1:{free_port()}", wait=False, timeout=0.5, tags={}, layout="leaf", worker=1
    )
    for path in ("/api/segment/get/unknown", "/api/segment/get/", "/api/snowflake/get/x"):
        reply = site.get(path)
        assert (reply.status_code, bool(reply.json()["message"])) == (500, True)


def test_a_snowflake_id_has_leafs_fields(start):
    site = start(layout="leaf", worker=700)
    before_ms = time.time() * 1000
    id = int(site.get("/api/snowflake/get/anything").text)
    assert id >> 12 & 1023 == 700
    assert before_ms - 100 < (id >> 22) + 1288834974657 < time.time() * 1000 + 100


@pytest.fixture
def in_china():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        yield
    time.tzset()


def test_decoding_gives_the_example_in_leafs_source(start, in_china):
    site, id = start(layout="leaf"), (1567733700834 - 1288834974657) << 22 | 39 << 12 | 3448
    assert site.get(f"/decodeSnowflakeId?snowflakeId={id}").json() == {
        "timestamp": "1567733700834(2019-09-06 09:35:00.834)",
        "workerId": "39",
        "sequenceId": "3448",
    }
    wrong = site.get("/decodeSnowflakeId?snowflakeId=x")
    assert (wrong.status_code, list(wrong.json())) == (200, ["errorMsg"])
    assert site.get("/decodeSnowflakeId").status_code == 400


def test_the_snowflake_routes_refuse_until_a_layout_is_chosen(start):
    unchosen, chosen = start(), start(layout="default")
    for path in ("/api/snowflake/get/x", "/decodeSnowflakeId?snowflakeId=1"):
        reply = unchosen.get(path)
        assert reply.status_code == 500 and "--layout leaf" in reply.json()["message"]
        assert chosen.get(path).status_code == 200
    assert unchosen.service.node.status()["issued"] == 0


@pytest.mark.parametrize(
    ("chosen", "status"), [({}, 500), ({"worker": "hash"}, 500), ({"worker_pool": "0-1023"}, 200)]
)
def test_the_snowflake_route_refuses_until_worker_ids_are_chosen(start, chosen, status):
    reply = start(layout="leaf", **chosen).get("/api/snowflake/get/x")
    assert (reply.status_code, "--worker-pool" in reply.text) == (status, status == 500)
