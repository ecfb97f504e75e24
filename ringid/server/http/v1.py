"""ringid's own routes. IDs are strings, since JSON numbers lose digits above 2^53 in most readers."""

from contextlib import suppress

from ringid._util.values import check_count, show
from ringid.errors import InvalidRequest, RingIdError
from ringid.protocol import MAX_IDS
from ringid.server.access import EVERYTHING, Permit
from ringid.server.http.endpoint import Endpoint, read_form, take
from ringid.server.http.openapi import DOCUMENT
from ringid.server.http.replies import JSON, Response, ids_reply, json_reply, reply
from ringid.server.http.requests import Request
from ringid.server.service import Service, read_number

CACHE_BUSTER = "_"


def routes(service: Service) -> dict[str, Endpoint]:
    async def one(request: Request, permit: Permit) -> Response:
        if service.node and permit is EVERYTHING and not request.query:
            with suppress(RingIdError):
                return reply(b'{"id":"%d"}' % service.node.next_id_nowait(), JSON)
        query = _read_query(request, "gene", "tag")
        runs = await take(service, permit, 1, query.get("gene"), query.get("tag"))
        return reply(b'{"id":"%d"}' % runs[0][0], JSON)

    async def many(request: Request, permit: Permit) -> Response:
        query = _read_query(request, "count", "gene", "tag")
        if "count" not in query:
            raise InvalidRequest(f"count is missing: expected a whole number from 0 to {MAX_IDS:,}")
        count = check_count(read_number("count", query["count"]), MAX_IDS)
        runs = await take(service, permit, count, query.get("gene"), query.get("tag"))
        return ids_reply(runs, JSON, '{"ids":["', '","', '"]}') if count else json_reply({"ids": []})

    async def decode(request: Request, permit: Permit) -> Response:
        return json_reply(service.decode(request.path.removeprefix("/v1/decode/")))

    async def describe(request: Request, permit: Permit) -> Response:
        return json_reply(DOCUMENT)

    return {
        # Not HEAD, which would use up IDs that nobody sees.
        "/v1/id": Endpoint(service, one, ("GET",)),
        "/v1/ids": Endpoint(service, many, ("GET",)),
        "/v1/decode/*": Endpoint(service, decode),
        "/openapi.json": Endpoint(service, describe),
    }


def _read_query(request: Request, *names: str) -> dict[str, str]:
    """A misspelt `tag` that was ignored would put snowflake IDs in a counter's column."""
    query: dict[str, str] = {}
    for name, value in read_form(request.query):
        if name in query:
            raise InvalidRequest(f"{name} is given twice")
        if name not in names and name != CACHE_BUSTER:
            raise InvalidRequest(f"there is no parameter {show(name)} here: try {', '.join(names)}")
        query[name] = value
    return query
