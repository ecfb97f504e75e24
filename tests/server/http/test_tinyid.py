from tests.server.http.support import ORDERS_ONLY, TOKENS

FORM = {"content-type": "application/x-www-form-urlencoded"}


def test_the_four_bodies(site):
    def body(route):
        reply = site.get(f"/tinyid/id/{route}&bizType=order&token=ignored-without-tokens")
        assert (reply.status_code, reply.headers["cache-control"]) == (200, "no-store")
        return reply.text

    assert body("nextSegmentIdSimple?") == "0,200,1000,1,0"
    assert body("nextSegmentId?") == (
        '{"data":{"currentId":1000,"loadingId":1200,"maxId":2000,"delta":1,"remainder":0},'
        '"code":200,"message":""}'
    )
    assert body("nextId?") == '{"data":[2001],"code":200,"message":""}'
    assert body("nextId?batchSize=2") == '{"data":[2002,2003],"code":200,"message":""}'
    assert body("nextIdSimple?batchSize=") == "2004"
    assert body("nextIdSimple?batchSize=2") == "2005,2006"
    assert body("nextId?batchSize=-1") == '{"data":[],"code":200,"message":""}'


def test_a_batch_is_clamped(site):
    reply = site.get("/tinyid/id/nextId?bizType=order&batchSize=2000000")
    assert reply.json()["data"] == list(range(1, 100_001))


def test_parameters_may_come_in_a_form(start):
    site = start(tags={"order": 1}, tokens=TOKENS)
    reply = site.client.post(
        "/tinyid/id/nextIdSimple?batchSize=2", data={"bizType": "order", "token": ORDERS_ONLY}
    )
    assert reply.text == "1,2"


def test_failures_are_status_200_with_a_code_or_an_empty_body(start):
    site = start(tags={"order": 1, "user": 1}, tokens=[*TOKENS, "the-third-secret missing"])
    for query, code in [
        ("bizType=order", 5),
        ("bizType=order&token=wrong", 5),
        (f"bizType=user&token={ORDERS_ONLY}", 5),
        (f"token={TOKENS[0]}", 5),
        ("bizType=missing&token=the-third-secret", 6),
    ]:
        for route in ("nextId", "nextSegmentId"):
            reply, simple = (site.get(f"/tinyid/id/{route}{suffix}?{query}") for suffix in ("", "Simple"))
            assert (reply.status_code, reply.json()["data"], reply.json()["code"]) == (200, None, code)
            assert (simple.status_code, simple.content) == (200, b"")
    assert site.get(f"/tinyid/id/nextId?bizType=order&token={ORDERS_ONLY}&batchSize=x").json()["code"] == 6


def test_clients_that_cache_segments_repeat_no_id_of_each_other_or_the_server(start):
    site = start(tags={"order": 0}, tokens=TOKENS)
    query, ids = f"?token={ORDERS_ONLY}&bizType=order", []
    for _ in range(3):
        # As the Java client asks and counts.
        reply = site.client.post("/tinyid/id/nextSegmentIdSimple" + query, headers=FORM)
        current, loading, last, delta, remainder = map(int, reply.text.split(","))
        cached = [id for id in range(current + 1, last + 1) if id % delta == remainder]
        assert (len(cached), cached.index(loading)) == (1000, 199)
        ids += cached + site.get("/tinyid/id/nextId" + query + "&batchSize=1500").json()["data"]
    assert ids[:1001] == list(range(1001))
    assert len(set(ids)) == len(ids) == 7500


def test_a_token_with_a_plus_works_whether_or_not_the_client_encodes_it(start):
    site = start(tags={"order": 1}, tokens=["+a+b/cdefghijklm== order"])
    for number, token in enumerate(["+a+b/cdefghijklm==", "%2Ba%2Bb%2Fcdefghijklm%3D%3D"], 1):
        assert site.get(f"/tinyid/id/nextIdSimple?bizType=order&token={token}").text == str(number)


def test_a_refused_token_is_logged_once_and_without_its_value(start, caplog):
    site = start(tags={"order": 1}, tokens=["the-right-secret"])
    for _ in range(20):
        assert site.get("/tinyid/id/nextIdSimple?bizType=order&token=wrong-secret").text == ""
    logged = [
        record.getMessage() for record in caplog.records if record.name == "ringid" and record.levelno > 20
    ]
    assert logged == ["refused a request from 127.0.0.1: the token is wrong"]
