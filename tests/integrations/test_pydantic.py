import json
from typing import Annotated

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ringid import PublicId
from ringid.integrations.pydantic import Id, Public

ID = 1234567890123456789
CODEC = PublicId("ord", keys=[bytes(32)])
TEXT = CODEC.encode(ID)


class Row(BaseModel):
    id: Id
    parent: Id | None = None
    counts: dict[Id, int] = Field(default_factory=dict)


class Request(BaseModel):
    order: Annotated[int, Public(CODEC)]


class Response(BaseModel):
    order: Annotated[int, Public(CODEC, accept_int=True)]


app = FastAPI()


@app.post("/rows/{id}")
def echo_row(id: Id, row: Row) -> Row:
    return Row(id=id, parent=row.id)


@app.post("/orders/{order}", response_model=Response)
def echo_order(order: Annotated[int, Public(CODEC)], body: Request):
    assert order == body.order == ID
    return {"order": order}


@pytest.mark.parametrize("given", [ID, str(ID)])
def test_an_id_is_an_int_in_python_and_a_string_in_json(given):
    row = Row(id=given, counts={given: 1})
    assert row.model_dump() == {"id": ID, "parent": None, "counts": {ID: 1}}
    assert json.loads(row.model_dump_json()) == {"id": str(ID), "parent": None, "counts": {str(ID): 1}}
    assert Row.model_validate_json(row.model_dump_json(), strict=True) == row
    assert Row.model_validate_json(json.dumps({"id": given})).id == ID


@pytest.mark.parametrize(
    "value", [float(ID), 1.0, "1.0", "1.2e18", True, -1, 2**63, str(2**63), "", None, [1]]
)
def test_what_is_no_id_is_refused(value):
    with pytest.raises(ValidationError):
        Row(id=value)
    with pytest.raises(ValidationError):
        Row.model_validate_json(json.dumps({"id": value}))


def test_constraints_apply_to_the_number():
    with pytest.raises(ValidationError, match="greater than 5"):
        TypeAdapter(Annotated[Id, Field(gt=5)]).validate_python("5")


def test_fastapi_reads_and_writes_strings():
    http = TestClient(app)
    assert http.post(f"/rows/{ID}", json={"id": 5}).json() == {"id": str(ID), "parent": "5", "counts": {}}
    assert http.post(f"/rows/{2**63}", json={"id": 5}).status_code == 422
    assert http.post("/rows/1", json={"id": 5.0}).status_code == 422
    assert http.post(f"/orders/{TEXT}", json={"order": TEXT.upper()}).json() == {"order": TEXT}


@pytest.mark.parametrize("guess", [ID, str(ID), PublicId("ord").encode(ID)])
def test_a_caller_cannot_go_round_the_encryption(guess):
    http = TestClient(app)
    assert http.post(f"/orders/{TEXT}", json={"order": guess}).status_code == 422
    assert http.post(f"/orders/{guess}", json={"order": TEXT}).status_code == 422
    with pytest.raises(ValidationError):
        Response.model_validate_json(json.dumps({"order": guess}))


def test_openapi_says_string():
    document = app.openapi()
    schemas = [path["post"]["parameters"][0]["schema"] for path in document["paths"].values()]
    for name, model in document["components"]["schemas"].items():
        if name.startswith(("Row", "Request", "Response")):
            schemas.append(model["properties"].get("id") or model["properties"]["order"])
    assert len(schemas) >= 5
    assert {schema["type"] for schema in schemas} == {"string"}
