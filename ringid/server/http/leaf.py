"""Leaf's routes: a bare number, or status 500."""

import time

from ringid.errors import ConfigError, InvalidId, InvalidRequest, RingIdError, Unauthorized
from ringid.layout import Layout
from ringid.server.access import Permit
from ringid.server.http.endpoint import Endpoint, read_form, take
from ringid.server.http.replies import TEXT, Response, error_reply, json_reply, reply
from ringid.server.http.requests import Request
from ringid.server.service import Service

SEGMENT_PATH = "/api/segment/get/"


def routes(service: Service) -> dict[str, Endpoint]:
    def check_layout() -> None:
        if not service.has_chosen_layout and service.settings.layout == Layout.parse("default"):
            raise ConfigError(
                "IDs of the default layout can equal those that Leaf issued years ago: start the server "
                "with --layout leaf, or with --layout default if Leaf issued none of your IDs"
            )

    def check_workers() -> None:
        settings = service.settings
        if not (settings.worker_pool or isinstance(settings.worker, int)) and settings.layout == Layout.parse(
            "leaf"
        ):
            raise ConfigError(
                "this node could have the worker ID of a running Leaf server, and repeat its IDs: start it "
                "with a --worker-pool apart from theirs, such as 512-1023, or 0-1023 if none runs"
            )

    async def segment(request: Request, permit: Permit) -> Response:
        tag = request.path.removeprefix(SEGMENT_PATH)
        if request.raw_path.endswith(b"/"):  # Leaf ignores it; a tag's own slash is written %2F
            tag = tag.removesuffix("/")
        return reply(str((await take(service, permit, 1, None, tag))[0][0]), TEXT)

    async def snowflake(request: Request, permit: Permit) -> Response:
        permit.check(None)
        check_layout()
        check_workers()
        return reply(str((await take(service, permit, 1, None, None))[0][0]), TEXT)

    async def decode(request: Request, permit: Permit) -> Response:
        query = dict(read_form(request.query))
        if "snowflakeId" not in query:
            raise InvalidRequest("snowflakeId is missing: expected an ID")
        check_layout()
        fields = service.decode(query["snowflakeId"])
        seconds, ms = divmod(fields["unix_ms"], 1000)
        local = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))  # Leaf shows its server's zone
        return json_reply(
            {
                "timestamp": f"{fields['unix_ms']}({local}.{ms:03})",
                "workerId": str(fields["worker"]),
                "sequenceId": str(fields["sequence"]),
            }
        )

    return {
        SEGMENT_PATH + "*": Endpoint(service, segment, None, _report),
        "/api/snowflake/get/*": Endpoint(service, snowflake, None, _report),
        "/decodeSnowflakeId": Endpoint(service, decode, None, _report_decoding),
    }


def _report(error: RingIdError) -> Response:
    return error_reply(error, None if isinstance(error, Unauthorized) else 500)


def _report_decoding(error: RingIdError) -> Response:
    return json_reply({"errorMsg": str(error)}) if isinstance(error, InvalidId) else error_reply(error)
