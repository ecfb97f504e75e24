"""The status page. The server draws all of it, and its script only fetches it again, so names stay text."""

import base64

from ringid.errors import RingIdError, Unauthorized
from ringid.server.access import Permit
from ringid.server.http.endpoint import Endpoint, bearer_token, credentials, read_form
from ringid.server.http.page.view import PageView
from ringid.server.http.replies import TEXT, Response, error_reply, reply
from ringid.server.http.requests import Request
from ringid.server.service import Service


def endpoint(service: Service, view: PageView) -> Endpoint:
    async def show(request: Request, permit: Permit) -> Response:
        permit.check(None)
        typed = dict(read_form(request.query)).get("id", "")
        return reply(await view.draw(typed), "text/html; charset=utf-8", headers=view.headers)

    return Endpoint(service, show, report=_report, find_token=_find_token)


def _find_token(request: Request) -> str | None:
    """A browser can ask its user only for Basic credentials.

    It then sends them unasked, even on another site's behalf, so no route that takes IDs accepts them.
    """
    try:
        user, _, password = base64.b64decode(credentials(request, "basic") or "").decode().partition(":")
    except ValueError:
        return None
    return password.strip() or user.strip() or bearer_token(request)


def _report(error: RingIdError) -> Response:
    if not isinstance(error, Unauthorized):
        return error_reply(error)
    advice = (
        f"{error}: sign in with any user name, and a token that is valid for everything as the password\n"
    )
    return reply(advice, TEXT, 401, {"www-authenticate": 'Basic realm="ringid: the password is a token"'})
