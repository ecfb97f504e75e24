"""What every route does: check the method and the token, call its handler, and report a failure."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ringid._util.urls import is_loopback
from ringid.errors import InvalidRequest, RingIdError, Unauthorized
from ringid.server.access import EVERYTHING, NoToken, Permit
from ringid.server.http.replies import error_reply
from ringid.server.service import Service

Handler = Callable[[Request, Permit], Awaitable[Response]]
FindToken = Callable[[Request], Awaitable[str | None]]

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


async def bearer_token(request: Request) -> str | None:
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            if not self.service.tokens and (self.service.no_auth or not _is_foreign(request)):
                permit = EVERYTHING
            elif self.find_token and not self.service.tokens:
                refusal = error_reply(self.service.report(Unauthorized(FOREIGN), "a web page"), 403)
                return await refusal(scope, receive, send)
            elif self.find_token:
                permit = self.service.tokens.permit(await self.find_token(request))
            else:
                permit = NOTHING
            if self.methods and scope["method"] not in self.methods:
                response = self._refuse_method(scope["method"], ", ".join(self.methods))
            else:
                response = await self.handle(request, permit)
        except ClientDisconnect:
            return
        except Exception as error:
            response = self._fail(request, error)
        await response(scope, receive, send)

    def _fail(self, request: Request, error: Exception) -> Response:
        if isinstance(error, NoToken):
            response = self.report(error)
            if response.headers.get("www-authenticate", "").startswith("Basic"):
                return response  # no failure: a browser asks without a password before it signs in
        return self.report(self.service.report(error, request.client.host if request.client else "a peer"))

    def _refuse_method(self, method: str, allowed: str) -> Response:
        self.service.count_error(error := InvalidRequest(f"the method is {method}: expected {allowed}"))
        response = error_reply(error, 405)
        response.headers["allow"] = allowed
        return response
