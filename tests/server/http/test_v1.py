import subprocess
import sys

import pytest

from ringid.layout import Layout
from tests.harness.checks import increasing
from tests.harness.processes import free_port
from tests.server.http.support import MASTER, TOKENS

GENES = "time=41,worker=6,sequence=12,gene=4"


def test_ids_are_increasing_strings_that_no_cache_may_keep(site):
    replies = [site.get(path) for path in ("/v1/id", "/v1/ids?count=3", "/v1/id?_=1699")]
    ids = [replies[0].json()["id"], *replies[1].json()["ids"], replies[2].json()["id"]]
    assert [type(id) for id in ids] == [str] * 5
    assert increasing(list(map(int, ids)))
    for reply in replies:
        assert (reply.headers["cache-control"], reply.headers["content-type"]) == (
            "no-store",
            "application/json",
        )


@pytest.mark.parametrize("count", [0, 1, 2048, 2049, 4096, 100_000])
def test_a_batch_is_exact_whatever_its_size_and_the_width_of_its_ids(site, count):
    reply = site.get("/v1/ids", params={"count": count, "tag": "order"})
    assert reply.json() == {"ids": [str(id) for id in range(1, count + 1)]}
    assert (int(reply.headers["content-length"]), reply.headers["cache-control"]) == (
        len(reply.content),
        "no-store",
    )


def test_a_batch_larger_than_the_ring_waits_for_the_rest(start):
    site = start(layout="js53", ring_size=2, max_borrow=0)
    ids = list(map(int, site.get("/v1/ids?count=5,000").json()["ids"]))
    assert len(ids) == 5000 and increasing(ids)


def test_a_gene_reaches_the_low_bits(start):
    site = start(layout=GENES)
    ids = [site.get("/v1/id?gene=37").json()["id"], *site.get("/v1/ids?count=9&gene=37").json()["ids"]]
    assert {int(id) % 16 for id in ids} == {37 % 16}


def test_a_tag_is_any_text(start):
    tags = {"a.b": 10, 'it\'s "x"': 20, "two words": 30, "订单": 40, "a/b&c=d+e%": 50}
    site = start(tags=tags)
    assert {tag: int(site.get("/v1/id", params={"tag": tag}).json()["id"]) for tag in tags} == tags


def test_decode_uses_the_servers_layout(start):
    assert start(layout="twitter", datacenter=1).get("/v1/decode/1050118621198921728").json() == {
        "id": "1050118621198921728",
        "time": "2018-10-10T20:19:24.211Z",
        "unix_ms": 1539202764211,
        "datacenter": 10,
        "worker": 27,
        "sequence": 0,
        "gene": None,
        "fallback": False,
    }


def test_a_bad_request_is_told_why_and_takes_no_id(site):
    before = site.taken()
    for path, status, error, words in [
        ("/v1/ids", 400, "InvalidRequest", "count is missing"),
        ("/v1/ids?count=-1", 400, "InvalidRequest", "0 to 100,000"),
        ("/v1/ids?count=100001", 400, "InvalidRequest", "0 to 100,000"),
        ("/v1/ids?count=1e3", 400, "InvalidRequest", "count is '1e3'"),
        ("/v1/ids?count=" + "9" * 5000, 400, "InvalidRequest", "at most 256 characters"),
        ("/v1/id?count=5", 400, "InvalidRequest", "no parameter 'count'"),
        ("/v1/id?tags=order", 400, "InvalidRequest", "no parameter 'tags'"),
        ("/v1/id?tag=", 400, "InvalidRequest", "tag is ''"),
        ("/v1/id?tag=%00", 400, "InvalidRequest", "NUL"),
        ("/v1/id?tag=order&tag=user", 400, "InvalidRequest", "twice"),
        ("/v1/id?tag=order&gene=1", 400, "InvalidRequest", "not both"),
        ("/v1/id?gene=1", 400, "InvalidRequest", "no gene field"),
        ("/v1/id?gene=", 400, "InvalidRequest", "gene is ''"),
        ("/v1/id?tag=user", 404, "UnknownTag", "'user'"),
        ("/v1/id?tag=%FF%0A", 404, "UnknownTag", "\\n"),
        ("/v1/decode/1.05e18", 400, "InvalidId", "lost digits"),
        (f"/v1/decode/{2**63}", 400, "InvalidId", "not an ID"),
        ("/v2/id", 404, "InvalidRequest", "no such route"),
    ]:
        reply = site.get(path)
        assert (reply.status_code, reply.json()["error"]) == (status, error), path
        assert words in reply.json()["message"]
    for method in ("POST", "HEAD", "OPTIONS"):
        reply = site.client.request(method, "/v1/id")
        assert (reply.status_code, reply.headers["allow"]) == (405, "GET")
    assert site.taken() == before


def test_a_server_says_which_kind_of_id_it_lacks(start):
    assert "--segments-url" in start().get("/v1/id?tag=order").json()["message"]
    assert "give a tag" in start(node=False, tags={}).get("/v1/id").json()["message"]


def test_a_node_without_a_lease_answers_503_with_retry_after(start):
    site = start(url=f"redis://127.0.0.1:{free_port()}", wait=False, timeout=0.2)
    for path in ("/v1/id", "/v1/ids?count=2"):
        reply = site.get(path)
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        assert reply.json() | {"message": ""} == {"error": "Unavailable", "code": 7, "message": ""}


def test_a_fault_in_the_server_is_logged_and_not_shown(site, monkeypatch, caplog):
    monkeypatch.setattr(Layout, "decode", lambda *_: {}["private"])
    reply = site.get("/v1/decode/1")
    assert (reply.status_code, reply.json()["error"]) == (500, "RingIdError")
    assert "private" not in reply.text and "private" in caplog.text
    caplog.clear()


def test_schemathesis_finds_no_failure_and_no_reply_outside_the_document(start, tmp_path):
    site = start(layout=GENES, tags={"order": 1}, tokens=TOKENS)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_headers_conformance,response_schema_conformance,unsupported_method"
    command = [sys.executable, "-Xutf8", "-c", "from schemathesis.cli import schemathesis as s; s()", "run"]
    command += [f"{site.url}/openapi.json", "-H", f"Authorization: Bearer {MASTER}", "--checks", checks]
    command += ["--seed", "1", "--max-examples", "40", "--phases", "examples,coverage,fuzzing"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=170)
    assert result.returncode == 0, result.stdout + result.stderr
    assert site.service.node.status()["issued"] and site.service.errors["InvalidRequest"]
