"""Today's server answers as the release's did, and each one's client works with the other's server."""

import re
import socket
from contextlib import ExitStack

import httpx
import msgpack
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.processes import wait_until
from tests.release.compare import breaks, shape

TOKEN = "a-token-for-the-release-tests"
LAYOUT = "time=41,worker=8,sequence=10,gene=4"
ID = 924_000_000_123_456_789

CALLS = [
    ("next_id", []),  # refused, since it comes before `auth`
    ("auth", [TOKEN]),
    ("next_id", []),
    ("next_id", [{"string": True, "gene": 3}]),
    ("next_id", [{"tag": "orders"}]),
    ("next_id", [{"tag": "unknown"}]),
    ("next_ids", [3]),
    ("next_ids", [-1]),
    ("next_runs", [3]),
    ("decode", [ID]),
    ("decode", ["nonsense"]),
    ("status", []),
]
REQUESTS = [
    "/",
    "/healthz",
    "/readyz",
    "/metrics",
    "/openapi.json",
    "/v1/id",
    "/v1/id?gene=3",
    "/v1/id?tag=orders",
    "/v1/id?tag=unknown",
    "/v1/ids?count=3",
    "/v1/ids?count=-1",
    f"/v1/decode/{ID}",
    "/v1/decode/nonsense",
    "/api/segment/get/orders",
    "/api/segment/get/unknown",
    "/api/snowflake/get/any",
    f"/decodeSnowflakeId?snowflakeId={ID}",
    "/tinyid/id/nextId?bizType=orders&batchSize=2",
    "/tinyid/id/nextIdSimple?bizType=orders&batchSize=2",
    "/tinyid/id/nextSegmentId?bizType=orders",
    "/tinyid/id/nextSegmentIdSimple?bizType=orders",
]


def get(server, path):
    headers = {"authorization": f"Bearer {TOKEN}"}
    return httpx.get(server.http_url + path, headers=headers, timeout=90, trust_env=False, verify=False)


@pytest.fixture(scope="module")
def servers(release, today, tmp_path_factory):
    """The release's server and today's, on one lease file and one counter table."""
    folder = tmp_path_factory.mktemp("servers")
    counters = ["--segments-url", f"sqlite:///{folder}/counters.db", "--timeout", "60"]
    release.run("ringid", "segment", "create", "orders", *counters)
    flags = ["--url", f"sqlite:///{folder}/leases.db", "--layout", LAYOUT, "--lease", "600", *counters]
    with ExitStack() as stack:
        started = [
            stack.enter_context(version.server(folder, *flags, env={"RINGID_TOKENS": TOKEN}))
            for version in (release, today)
        ]
        wait_until(lambda: all(get(each, "/readyz").is_success for each in started), "readiness", 90)
        yield started


def rpc_replies(server):
    replies, unpacker = {}, msgpack.Unpacker()
    with socket.create_connection(("127.0.0.1", server.port), timeout=90) as connection:
        for number, (method, params) in enumerate(CALLS):
            connection.sendall(msgpack.packb([0, number, method, params]))
            while (reply := next(unpacker, None)) is None:
                data = connection.recv(65536)
                assert data, "the server hung up"
                unpacker.feed(data)
            *head, error, result = reply
            replies[f"{number} {method}"] = {
                "head": head,
                "code": error and error[0],
                "result": shape(result),
            }
    return replies


def test_rpc_methods_keep_their_results_and_error_codes(servers, old):
    assert {method for method, _ in CALLS} == set(
        old("from ringid.server.methods import _PARAMS; [*_PARAMS]")
    )
    before, now = map(rpc_replies, servers)
    assert {reply["code"] for reply in before.values()} == {None, 3, 4, 5, 6}
    assert breaks(before, now) == []


def http_reply(server, path):
    reply = get(server, path)
    found = {"status": reply.status_code, "type": reply.headers["content-type"].partition(";")[0]}
    if path == "/openapi.json":
        return found | {"paths": dict.fromkeys(reply.json()["paths"])}
    if path in ("/", "/metrics"):
        return found
    if found["type"] == "application/json":
        return found | {"body": shape(reply.json())}
    return found | {"body": re.sub(r"[0-9]+", "N", reply.text) if reply.is_success else "a message"}


def test_http_routes_keep_their_statuses_and_bodies(servers, old):
    routes = """
        from ringid.server.http.app import App
        from ringid.server.service import Service
        [route.path_regex.pattern for route in App(Service(ringid.Settings())).router.routes]
    """
    for pattern in old(routes):
        assert any(re.match(pattern, path.partition("?")[0]) for path in REQUESTS), pattern
    before, now = ({path: http_reply(server, path) for path in REQUESTS} for server in servers)
    assert {reply["status"] for reply in before.values()} == {200, 400, 404, 500}
    assert breaks(before, now) == []


def metrics(server):
    get(server, "/v1/id?tag=orders").raise_for_status()  # a counter has samples once it is used
    return {
        family.name: {
            "type": family.type,
            "labels": {label: True for sample in family.samples for label in sample.labels},
            "kinds": {each.labels.get("error") or each.labels.get("kind"): True for each in family.samples},
        }
        for family in text_string_to_metric_families(get(server, "/metrics").text)
    }


def test_metrics_keep_their_names_types_and_labels(servers):
    before, now = map(metrics, servers)
    assert before["ringid_segment_ids_left"]["labels"] == {"tag": True}
    assert breaks(before, now) == []


USE_CLIENT = """
    async def use():
        async with ringid.Client(url, token=token, timeout=60, prefetch=prefetch) as client:
            ids = [await client.next_id(), *await asyncio.gather(*(client.next_id() for _ in range(9)))]
            ids += await client.next_ids(5000) + await client.next_ids(5, tag="orders")
            with_gene = await client.next_id(gene=3)
            try:
                await client.next_id(tag="unknown")
            except ringid.UnknownTag:
                return [*ids, with_gene], await client.decode(with_gene), await client.status()
    asyncio.run(use())
"""


@pytest.mark.parametrize("prefetch", [0, 1])
def test_each_client_works_with_the_other_server(servers, old, new, prefetch):
    taken, workers = [], set()
    for program, server in zip((new, old), servers, strict=True):
        ids, decoded, status = program(USE_CLIENT, url=server.url, token=TOKEN, prefetch=prefetch)
        assert (decoded["gene"], decoded["worker"]) == (3, status["node"]["worker"])
        taken += ids
        workers.add(decoded["worker"])
    assert len(workers) == 2
    assert len(set(taken)) == len(taken) == 2 * 5016
