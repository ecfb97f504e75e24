"""TinyId's routes. Its clients expect status 200 whatever happens, and read a failure from the body."""

from functools import partial

from ringid.errors import RingIdError, Unauthorized
from ringid.server.access import Permit
from ringid.server.http.endpoint import Endpoint, bearer_token, read_form, take
from ringid.server.http.replies import JSON, TEXT, Response, ids_reply, json_reply, reply
from ringid.server.http.requests import Request
from ringid.server.service import Service, read_number

MAX_BATCH_SIZE = 100_000
PREFETCH_AT_PERCENT = 20
OK, BAD_TOKEN, FAILED = 200, 5, 6


def routes(service: Service) -> dict[str, Endpoint]:
    async def next_id(is_simple: bool, request: Request, permit: Permit) -> Response:
        parameters = _parameters(request)
        tag = _tag(parameters, permit)
        count = read_number("batchSize", parameters.get("batchSize") or "1")
        runs = await take(service, permit, max(0, min(count, MAX_BATCH_SIZE)), None, tag)
        if is_simple:
            return ids_reply(runs, TEXT, "", ",", "")
        return ids_reply(runs, JSON, '{"data":[', ",", f'],"code":{OK},"message":""}}')

    async def next_segment(is_simple: bool, request: Request, permit: Permit) -> Response:
        tag = _tag(_parameters(request), permit)
        ids = await service.need_segments().reserve(tag)
        current = ids[0] - 1  # the client issues (currentId, maxId]
        segment = {
            "currentId": current,
            "loadingId": current + len(ids) * PREFETCH_AT_PERCENT // 100,
            "maxId": ids[-1],
            "delta": 1,
            "remainder": 0,
        }
        if is_simple:
            return reply(",".join(map(str, segment.values())), TEXT)
        return json_reply({"data": segment, "code": OK, "message": ""})

    return {
        f"/tinyid/id/{name}{suffix}": Endpoint(
            service, partial(handle, bool(suffix)), None, report, _find_token
        )
        for name, handle in (("nextId", next_id), ("nextSegmentId", next_segment))
        for suffix, report in (("", _report), ("Simple", _report_nothing))
    }


def _parameters(request: Request) -> dict[str, str]:
    """From the query, or else a posted form. Of several with one name, the first counts."""
    pairs = read_form(request.query)
    if request.headers.get("content-type", "").lower().startswith("application/x-www-form-urlencoded"):
        pairs += read_form(request.body)
    return dict(reversed(pairs))


def _find_token(request: Request) -> str | None:
    """The Java client does not encode its token, so a `+` arrives as a space, which no token holds."""
    return bearer_token(request) or _parameters(request).get("token", "").replace(" ", "+")


def _tag(parameters: dict[str, str], permit: Permit) -> str:
    if not (tag := parameters.get("bizType")):
        raise Unauthorized("bizType is missing: expected a counter's tag")  # TinyId calls this a bad token
    permit.check(tag)
    return tag


def _report(error: RingIdError) -> Response:
    code = BAD_TOKEN if isinstance(error, Unauthorized) else FAILED
    return json_reply({"data": None, "code": code, "message": str(error)})


def _report_nothing(error: RingIdError) -> Response:
    return reply("", TEXT)
