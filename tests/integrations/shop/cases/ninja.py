from base64 import b64decode, b64encode
from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from django.test import TestCase
from ninja import ModelSchema, NinjaAPI, Schema, Status
from ninja.orm import create_schema
from ninja.pagination import CursorPagination, paginate
from ninja.testing import TestClient

from ringid.integrations.django.apis import load_integrations
from ringid.integrations.pydantic import Id, Public

from ..models import INVOICES, Customer, Invoice, Member, Order, Payment

load_integrations()  # as the app does


class Out(Schema):
    id: Annotated[int, Public(INVOICES, accept_int=True)]
    receipt: Id
    corrects_id: Id | None


class FromModel(ModelSchema):
    id: Id
    corrects_id: Id | None

    class Meta:
        model = Invoice
        fields = ("id", "text")


class OrderOut(ModelSchema):
    class Meta:
        model = Order
        fields = "__all__"


PaymentIn = create_schema(Payment, fields=["invoice", "covers"], name="PaymentIn")
PaymentOut = create_schema(Payment, depth=1, exclude=["order"])
api = NinjaAPI()


@api.get("/orders", response=list[OrderOut])
def orders(request):
    return Order.objects.all()


@api.post("/payments", response={200: PaymentIn, 201: PaymentOut})
def pay(request, body: PaymentIn, status: int = 200):
    payment = Payment.objects.create(invoice_id=body.invoice)
    payment.covers.set(body.covers)
    return Status(status, payment)


@api.get("/cursor", response=list[Out])
@paginate(CursorPagination, page_size=1)
def cursor(request):
    return Invoice.objects.all()


@api.get("/rows/{id}", response=Out)
def row(request, id: Annotated[int, Public(INVOICES)]):
    return Invoice.objects.get(id=id)


@api.get("/built/{id}", response=Out)
def built(request, id: Id):
    return Out.from_orm(Invoice.objects.get(id=id))


@api.get("/pages", response=list[Out])
@paginate
def pages(request):
    return Invoice.objects.order_by("-id")


@api.get("/models/{id}", response=FromModel)
def from_model(request, id: Id):
    return Invoice.objects.get(id=id)


http = TestClient(api)


class Cases(TestCase):
    def setUp(self):
        self.row = Invoice.objects.create(corrects=Invoice.objects.create())

    def test_a_response_has_strings_as_its_schema_says(self):
        row = self.row
        expected = {"id": row.public_id, "receipt": str(row.receipt), "corrects_id": str(row.corrects_id)}
        assert http.get(f"/rows/{row.public_id}").json() == http.get(f"/built/{row.id}").json() == expected
        last, first = http.get("/pages").json()["items"]
        assert (last, first["corrects_id"]) == (expected, None)
        properties = api.get_openapi_schema(path_prefix="")["components"]["schemas"]["Out"]["properties"]
        assert properties["id"]["type"] == properties["receipt"]["type"] == "string"

    def test_a_model_schema_takes_the_types_that_it_declares(self):
        expected = {"id": str(self.row.id), "corrects_id": str(self.row.corrects_id), "text": ""}
        assert http.get(f"/models/{self.row.id}").json() == expected

    def test_a_plain_dump_has_integers(self):
        dump = Out.from_orm(self.row).model_dump()
        assert (dump["id"], dump["receipt"]) == (self.row.id, self.row.receipt)

    def test_a_guessed_number_is_refused(self):
        assert http.get(f"/rows/{self.row.id}").status_code == 422

    def test_a_model_schema_writes_keys_and_references_as_strings(self):
        order, member = Order.objects.create(customer=Customer.objects.create()), Member.objects.create()
        order.watchers.add(member)
        ids = {"id": str(order.id), "receipt": str(order.receipt), "customer": str(order.customer_id)}
        assert http.get("/orders").json() == [
            {**ids, "item": "", "label": None, "watchers": [str(member.id)]}
        ]
        schema = api.get_openapi_schema(path_prefix="")["components"]["schemas"]["OrderOut"]["properties"]
        assert schema["customer"]["type"] == schema["watchers"]["items"]["type"] == "string"

    def test_a_model_schema_neither_shows_nor_takes_the_integer_behind_an_encrypted_id(self):
        row = self.row
        body = {"invoice_id": row.public_id, "covers": [row.public_id]}
        assert http.post("/payments", json=body).json() == {
            "invoice": row.public_id,
            "covers": [row.public_id],
        }
        nested = http.post("/payments?status=201", json=body).content.decode()
        assert row.public_id in nested and str(row.id) not in nested and str(row.corrects_id) not in nested
        for guess in ({"invoice_id": row.id}, {"invoice_id": str(row.id)}, {"covers": [row.id]}):
            assert http.post("/payments", json=body | guess).status_code == 422

    def test_a_cursor_hides_the_integer(self):
        first = http.get("/cursor").json()
        (cursor,) = parse_qs(urlsplit(first["next"]).query)["cursor"]
        assert b"inv_" in b64decode(cursor)
        second = http.get("/cursor", query_params={"cursor": cursor}).json()
        ids = [row["id"] for row in first["results"] + second["results"]]
        assert ids == [self.row.public_id, self.row.corrects.public_id]
        guess = b64encode(b"p=%d" % self.row.id).decode()
        assert http.get("/cursor", query_params={"cursor": guess}).status_code == 422
