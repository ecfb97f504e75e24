"""The OpenAPI document of the `/v1` routes and the health checks."""

from typing import Any

from ringid.errors import BY_CODE
from ringid.protocol import MAX_IDS

_Json = dict[str, Any]

_INTEGER = {"type": "integer"}
_TEXT = {"type": "string"}
_ID = {"type": "string", "pattern": "^[0-9]{1,19}$", "examples": ["924413374955520017"]}


def _object(optional: tuple[str, ...] = (), **properties: _Json) -> _Json:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def _reply(meaning: str, schema: str, **more: Any) -> _Json:
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"description": meaning, "content": content, **more}


def _parameter(name: str, meaning: str, schema: _Json, place: str = "query", required: bool = False) -> _Json:
    return {"name": name, "in": place, "required": required, "description": meaning, "schema": schema}


def _get(name: str, summary: str, responses: _Json, *parameters: _Json, **more: Any) -> _Json:
    operation = {"operationId": name, "summary": summary, "parameters": parameters, "responses": responses}
    return {"get": operation | more}


_RETRY = {"Retry-After": {"description": "Seconds to wait.", "required": True, "schema": _INTEGER}}
_REFUSALS = {
    "400": _reply("A parameter is wrong.", "Error"),
    "401": _reply("The token is missing, wrong, or not valid for this tag.", "Error"),
    "404": _reply("No counter has this tag, or there is no such route.", "Error"),
}
_FAILURES = _REFUSALS | {
    "500": _reply("The server's settings or database need mending. Retrying will not help.", "Error"),
    "503": _reply("No ID can be issued safely now. Retry, here or on another node.", "Error", headers=_RETRY),
}
_KIND = (
    _parameter("gene", "A key whose low bits the IDs share. Needs a layout with a gene field.", _INTEGER),
    _parameter(
        "tag",
        "Take from this segment counter, not snowflake IDs. Cannot go with gene.",
        _TEXT | {"minLength": 1, "maxLength": 128, "examples": ["order"]},
    ),
)

DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "ringid", "version": "1", "description": "Unique 64-bit IDs, as decimal strings."},
    "security": [{"token": []}, {}],
    "paths": {
        "/v1/id": _get("nextId", "Take one ID", {"200": _reply("A new ID.", "Id"), **_FAILURES}, *_KIND),
        "/v1/ids": _get(
            "nextIds",
            "Take a batch of IDs",
            {"200": _reply("Exactly count new IDs.", "Ids"), **_FAILURES},
            _parameter("count", "How many.", _INTEGER | {"minimum": 0, "maximum": MAX_IDS}, required=True),
            *_KIND,
        ),
        "/v1/decode/{id}": _get(
            "decode",
            "Split an ID into its fields, by this server's layout",
            {"200": _reply("The fields.", "Decoded"), **_REFUSALS},
            _parameter("id", "A snowflake ID.", _ID, "path", required=True),
        ),
        "/healthz": _get("health", "Is the process alive?", {"200": _reply("It is.", "Health")}, security=[]),
        "/readyz": _get(
            "readiness",
            "Can IDs be issued now?",
            {"200": _reply("Yes.", "Readiness"), "503": _reply("No.", "Readiness", headers=_RETRY)},
            security=[],
        ),
    },
    "components": {
        "securitySchemes": {
            "token": {"type": "http", "scheme": "bearer", "description": "Needed if the server has tokens."}
        },
        "schemas": {
            "Id": _object(id=_ID),
            "Ids": _object(ids={"type": "array", "items": _ID}),
            "Decoded": _object(
                id=_ID,
                time=_TEXT | {"format": "date-time"},
                unix_ms=_INTEGER,
                worker=_INTEGER,
                sequence=_INTEGER,
                datacenter={"type": ["integer", "null"]},
                gene={"type": ["integer", "null"]},
                fallback={"type": "boolean", "description": "A counter's value, whose fields mean nothing."},
            ),
            "Health": _object(alive={"type": "boolean"}),
            "Readiness": _object(("reason",), ready={"type": "boolean"}, reason=_TEXT),
            "Error": _object(
                error=_TEXT | {"enum": [kind.__name__ for kind in BY_CODE.values()]},
                code=_INTEGER,
                message=_TEXT,
            ),
        },
    },
}
