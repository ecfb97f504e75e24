"""What every route does: check the method and the token, call its handler, and report a failure."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl, urlsplit

from ringid._util.urls import is_loopback
from ringid.errors import InvalidRequest, RingIdError, Unauthorized
from ringid.server.access import EVERYTHING, NoToken, Permit
from ringid.server.http.replies import Response, error_reply
from ringid.server.http.requests import Request
from ringid.server.service import Service

Handler = Callable[[Request, Permit], Awaitable[Response]]
FindToken = Callable[[Request], str | None]

NOTHING = Permit(frozenset())
FOREIGN = (
    "this server has no tokens, so it answers neither other sites' pages nor a Host other than localhost: "
    "ask for localhost, or start it with tokens or --no-auth"
)


@lru_cache(16)
def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _is_foreign(request: Request) -> bool:
    """Whether a page in the operator's browser may have sent it, perhaps by a name that now leads here."""
    headers = request.headers
    return (
        not _is_local("//" + headers.get("host", "localhost"))
        or not _is_local(headers.get("origin", "//localhost"))
        or headers.get("sec-fetch-site") == "cross-site"
    )


def credentials(request: Request, scheme: str) -> str | None:
    """What follows `scheme`, which is in lower case, in the Authorization header."""
    given, _, rest = request.headers.get("authorization", "").partition(" ")
    return rest.strip() if given.lower() == scheme else None


def bearer_token(request: Request) -> str | None:
    return credentials(request, "bearer")


def read_form(encoded: bytes) -> list[tuple[str, str]]:
    return parse_qsl(encoded.decode(errors="replace"), keep_blank_values=True)


async def take(
    service: Service, permit: Permit, count: int, gene: str | None, tag: str | None
) -> list[range]:
    """Exactly `count` IDs, if `permit` covers them."""
    key, tag = service.admit(permit, gene, tag)
    runs = service.runs_now(count, key, tag)
    if missing := count - sum(map(len, runs)):
        runs += await service.runs(missing, key, tag)
    return runs


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A handler runs only for a valid token, and checks that its permit covers what was asked."""

    service: Service
    handle: Handler
    methods: tuple[str, ...] | None = ("GET", "HEAD")  # None allows any
    report: Callable[[RingIdError], Response] = error_reply
    find_token: FindToken | None = bearer_token  # None lets anyone in, with a permit for nothing

    async def answer(self, request: Request, peer: str) -> Response:
        service = self.service
        try:
            if not service.tokens and (service.no_auth or not _is_foreign(request)):
                permit = EVERYTHING
            elif not self.find_token:
                permit = NOTHING
            elif service.tokens:
                permit = service.tokens.permit(self.find_token(request))
            else:
                return error_reply(service.report(Unauthorized(FOREIGN), peer), 403)
            if self.methods and request.method not in self.methods:
                return self._refuse_method(request.method, ", ".join(self.methods))
            return await self.handle(request, permit)
        except Exception as error:
            return self._fail(error, peer)

    def _fail(self, error: Exception, peer: str) -> Response:
        if isinstance(error, NoToken):
            response = self.report(error)
            if response.headers.get("www-authenticate", "").startswith("Basic"):
                return response  # no failure: a browser asks without a password before it signs in
        return self.report(self.service.report(error, peer))

    def _refuse_method(self, method: str, allowed: str) -> Response:
        self.service.count_error(error := InvalidRequest(f"the method is {method}: expected {allowed}"))
        response = error_reply(error, 405)
        response.headers["allow"] = allowed
        return response
