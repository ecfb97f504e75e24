"""The RPC methods, for one connection: from a method and its params to a result."""

from dataclasses import dataclass
from typing import Any

from ringid._util.runs import flatten
from ringid._util.values import check_count, show
from ringid.errors import InvalidRequest
from ringid.protocol import MAX_IDS, MAX_RUN_IDS
from ringid.server.access import Permit
from ringid.server.service import Service

_PARAMS = {
    "next_id": (),
    "next_ids": ("n",),
    "next_runs": ("n",),
    "decode": ("id",),
    "status": (),
    "auth": ("token",),
}
_OPTIONS = {"gene", "tag", "string"}


@dataclass(slots=True)
class Order:
    """A checked request for IDs, and the part of it that has been taken."""

    method: str
    missing: int
    gene: int | None
    tag: str | None
    as_strings: bool
    runs: list[range]

    def add(self, runs: list[range]) -> None:
        self.runs += runs
        self.missing -= sum(map(len, runs))

    def result(self) -> object:
        if self.method == "next_runs":
            return [
                (str(run.start) if self.as_strings else run.start, len(run), run.step) for run in self.runs
            ]
        ids = flatten(self.runs)
        found = list(map(str, ids)) if self.as_strings else ids
        return found[0] if self.method == "next_id" else found


class Methods:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.permit: Permit | None = None if service.tokens else service.tokens.permit(None)
        self._token: object = None

    def check_token(self) -> None:
        """Against tokens that were read again. Raises `Unauthorized` if this connection's is gone."""
        self.permit = self.permit and self._service.tokens.permit(self._token)

    def call(self, method: object, params: object) -> object:
        """The result, an `Order` for the caller to fill, or an async function that gives the result."""
        service = self._service
        method = method.decode(errors="replace") if isinstance(method, bytes) else method
        if not isinstance(method, str) or method not in _PARAMS:
            raise InvalidRequest(f"there is no method {show(method)}: try {', '.join(_PARAMS)}")
        arguments, options = _split(method, params)
        if method == "auth":
            self.permit = None
            self.permit, self._token = service.tokens.permit(arguments[0]), arguments[0]
            return True
        permit = self.need_permit()
        if method == "decode":
            return service.decode(arguments[0])
        if method == "status":
            permit.check(None)
            return service.status
        return self.order(method, arguments[0] if arguments else 1, options)

    def need_permit(self) -> Permit:
        return self.permit or self._service.tokens.permit(None)

    def order(self, method: str, count: object, options: dict[Any, Any]) -> Order:
        permit = self.need_permit()
        count = check_count(count, MAX_IDS if method == "next_ids" else MAX_RUN_IDS)
        gene, tag = self._service.admit(permit, options.get("gene"), options.get("tag"))
        return Order(method, count, gene, tag, options.get("string") or False, [])


def _split(method: str, params: object) -> tuple[list[Any], dict[Any, Any]]:
    names = _PARAMS[method]
    if isinstance(params, list) and len(params) == len(names):
        return params, {}
    if not isinstance(params, list) or len(params) != len(names) + 1 or not isinstance(params[-1], dict):
        raise InvalidRequest(f"{method} takes [{', '.join(names)}], and then perhaps a map of options")
    options = params[-1]
    for name in options.keys() - _OPTIONS:
        raise InvalidRequest(f"there is no option {show(name)}: try gene, tag or string")
    if not isinstance(options.get("string"), bool | None):
        raise InvalidRequest(f"string is {show(options['string'])}: expected true or false")
    return params[:-1], options
