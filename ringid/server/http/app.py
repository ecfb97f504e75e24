"""Every route in one table, and those for operators' machines: the health checks and the metrics."""

import asyncio

from ringid.errors import InvalidRequest
from ringid.server import metrics
from ringid.server.access import EVERYTHING, Permit
from ringid.server.http import leaf, page, tinyid, v1
from ringid.server.http.endpoint import Endpoint
from ringid.server.http.page.recorder import Recorder
from ringid.server.http.page.view import PageView
from ringid.server.http.probes import Probes
from ringid.server.http.replies import RETRY_AFTER_S, Response, error_reply, json_reply, reply
from ringid.server.http.requests import Request
from ringid.server.service import Service


class App:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._probes = Probes(service)
        self.recorder = Recorder(service)
        self.page = PageView(service, self._probes, self.recorder)
        self._scraping = asyncio.Lock()
        self.routes = {  # a final * stands for any text
            **v1.routes(service),
            **leaf.routes(service),
            **tinyid.routes(service),
            "/healthz": Endpoint(service, self._health, find_token=None),
            "/readyz": Endpoint(service, self._readiness, find_token=None),
            "/metrics": Endpoint(service, self._metrics),
            "/": page.endpoint(service, self.page),
        }
        self._by_prefix = {path[:-1]: each for path, each in self.routes.items() if path.endswith("*")}

    async def answer(self, request: Request, peer: str) -> Response:
        by_prefix = (each for prefix, each in self._by_prefix.items() if request.path.startswith(prefix))
        if endpoint := self.routes.get(request.path) or next(by_prefix, None):
            return await endpoint.answer(request, peer)
        # Not counted as an error, since browsers and scanners ask for all sorts.
        return error_reply(InvalidRequest("there is no such route: try /v1/id, or see /openapi.json"), 404)

    async def close(self) -> None:
        await self.recorder.close()
        await self._probes.close()

    async def _health(self, request: Request, permit: Permit) -> Response:
        return json_reply({"alive": True})

    async def _readiness(self, request: Request, permit: Permit) -> Response:
        if (trouble := await self._probes.trouble()) is None:
            return json_reply({"ready": True})
        reason = {"reason": trouble} if permit is EVERYTHING else {}  # it may name hosts and holders
        return json_reply({"ready": False, **reason}, 503, {"retry-after": str(RETRY_AFTER_S)})

    async def _metrics(self, request: Request, permit: Permit) -> Response:
        permit.check(None)
        is_ready = await self._probes.trouble() is None
        async with self._scraping:
            return reply(await metrics.render(self._service, is_ready), metrics.CONTENT_TYPE)
