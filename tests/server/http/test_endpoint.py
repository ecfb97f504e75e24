"""Tokens, on every route and by every method."""

import base64
import logging

from tests.server.http.support import MASTER, ORDERS_ONLY, TOKENS, bearer

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE")
OPEN = {"/healthz", "/readyz"}


def every_url(site, tag):
    """From the router itself, so that a new route is covered. With a good token, each would succeed."""
    queries = {
        "/v1/id": ["", f"tag={tag}"],
        "/v1/ids": ["count=2", f"count=2&tag={tag}"],
        "/decodeSnowflakeId": ["snowflakeId=1"],
    }
    for route in site.server.app.routes:
        path = route.replace("decode/*", "decode/1").replace("*", tag)
        for query in queries.get(path, [f"bizType={tag}"]) if path not in OPEN else []:
            yield f"{path}?{query}"


def is_refusal(reply):
    if reply.url.path.startswith("/tinyid/"):
        return not reply.content or reply.text.startswith('{"data":null,"code":5,')
    return reply.status_code == 401 and "www-authenticate" in reply.headers


def basic(user, password):
    return {"authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def test_the_right_token_opens_every_route(start):
    site = start(tags={"order": 1}, tokens=TOKENS, layout="default")
    for url in every_url(site, "order"):
        reply = site.get(url, headers=bearer(MASTER))
        assert reply.status_code == 200 and not is_refusal(reply), url
    assert site.get("/v1/id", headers={"authorization": f"bearer   {MASTER}"}).status_code == 200
    assert [site.get(path).status_code for path in OPEN] == [200, 200]


def test_a_missing_or_wrong_token_gets_no_id_on_any_route_or_method(start, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "httpx")  # the test's own client
    site = start(tags={"order": 1}, tokens=TOKENS)
    before = site.taken()
    attempts = [
        ("", {}),
        ("&token=", {"authorization": "Bearer"}),
        (f"&token={MASTER}x", bearer(MASTER[:-1])),
        ("&token=%FF", {"authorization": b"Basic \xff"}),
    ]
    for url in every_url(site, "order"):
        for method in METHODS:
            for query, headers in attempts:
                reply = site.client.request(method, url + query, headers=headers)
                assert is_refusal(reply), (method, url, headers)
                assert "secre" not in reply.text
    assert site.taken() == before
    assert "secre" not in "".join(r.getMessage() for r in caplog.records if not r.name.startswith("httpcore"))


def test_a_token_for_one_tag_opens_only_that_tag_and_decoding(start):
    site = start(tags={"order": 1, "user": 1}, tokens=TOKENS, layout="default")

    def opened(tag):
        replies = [site.get(url, headers=bearer(ORDERS_ONLY)) for url in every_url(site, tag)]
        return {reply.url.path for reply in replies if not is_refusal(reply)}

    before = site.taken()
    assert opened("user") == {"/v1/decode/1", "/decodeSnowflakeId", "/openapi.json"}
    assert site.taken() == before
    assert opened("order") - opened("user") == {"/v1/id", "/v1/ids", "/api/segment/get/order"} | {
        f"/tinyid/id/next{name}" for name in ("Id", "IdSimple", "SegmentId", "SegmentIdSimple")
    }
    assert site.service.node.status()["issued"] == 0


def test_a_browsers_credentials_open_only_the_page_and_a_query_token_only_tinyids_routes(start):
    site = start(tags={"order": 1}, tokens=TOKENS, layout="default")
    for url in every_url(site, "order"):
        assert is_refusal(site.get(url, headers=basic("me", MASTER))) != url.startswith("/?")
        assert is_refusal(site.get(f"{url}&token={MASTER}")) != url.startswith("/tinyid/")
    assert site.get("/", headers=basic(MASTER, "")).status_code == 200
    assert site.get("/", headers=basic("me", ORDERS_ONLY)).headers["www-authenticate"].startswith("Basic")


def test_without_tokens_a_web_page_gets_only_the_probes_unless_that_is_meant(start):
    site = start(tags={"order": 1}, layout="default")
    foreign = [{"host": host} for host in ("evil.example:8080", "localhost.evil.example", "0.0.0.0", "[")]
    foreign += [{"origin": "https://evil.example"}, {"origin": "null"}, {"sec-fetch-site": "cross-site"}]
    before = site.taken()
    for headers in foreign:
        assert {site.get(url, headers=headers).status_code for url in every_url(site, "order")} == {403}
        assert [site.get(path, headers=headers).status_code for path in OPEN] == [200, 200]
    assert site.taken() == before
    local = [{"host": host} for host in ("LOCALHOST", "[::1]:8080", "127.0.0.2:1")]
    local += [{"origin": site.url, "sec-fetch-site": "same-origin"}, {"sec-fetch-site": "none"}]
    assert {site.get("/v1/id", headers=headers).status_code for headers in local} == {200}
    site.service.no_auth = True
    assert {site.get("/v1/id", headers=headers).status_code for headers in foreign} == {200}


def test_a_browsers_sign_in_is_not_a_failed_request(start, caplog):
    site = start(tokens=TOKENS)
    assert site.get("/").status_code == 401
    assert site.get("/", headers=basic("me", MASTER)).status_code == 200
    assert site.get("/favicon.ico", headers=basic("me", MASTER)).status_code == 404
    assert not site.service.errors and "refused" not in caplog.text
    assert [site.get("/", headers=basic("me", "wrong")).status_code, site.get("/v1/id").status_code] == [
        401,
        401,
    ]
    assert site.service.errors == {"Unauthorized": 2}
