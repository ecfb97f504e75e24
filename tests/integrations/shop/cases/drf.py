import copy
from base64 import b64decode, b64encode
from urllib.parse import parse_qs, urlsplit

from django.test import TestCase
from rest_framework import generics, pagination, serializers, viewsets
from rest_framework.test import APIRequestFactory

from ringid.integrations.drf import IdModelSerializer, IdStringField, PublicIdStringField

from ..models import INVOICES, Customer, Invoice, Label, Member, Order, Payment, Profile, Reminder


def serializer_of(model, fields="__all__", base=IdModelSerializer, declared=(), **more):
    meta = type("Meta", (), {"model": model, "fields": fields, **more})
    return type("Serializer", (base,), {"Meta": meta, **dict(declared)})


class Cases(TestCase):
    def setUp(self):
        self.customer = Customer.objects.create(name="a")

    def test_it_writes_keys_and_references_as_strings(self):
        member, label = Member.objects.create(name="m"), Label.objects.create()
        order = Order.objects.create(customer=self.customer, item="tea", label=label)
        order.watchers.add(member)
        id, customer = str(order.id), str(self.customer.id)
        assert serializer_of(Order)(order).data == {
            "id": id,
            "receipt": str(order.receipt),
            "item": "tea",
            "customer": customer,
            "label": label.id,
            "watchers": [str(member.id)],
        }
        assert serializer_of(Order, ["pk", "customer_id"])(order).data == {"pk": id, "customer_id": customer}
        assert serializer_of(Customer, ["orders"])(self.customer).data == {"orders": [id]}
        nested = serializer_of(Customer, ["orders"], depth=2)(self.customer).data["orders"][0]
        assert (nested["id"], nested["watchers"][0]["id"]) == (id, str(member.id))

    def test_it_reads_strings_and_integers_but_no_floats(self):
        id = self.customer.id
        for given in (id, str(id)):
            serializer = serializer_of(Order)(data={"id": 5, "item": "tea", "customer": given})
            assert serializer.is_valid(), serializer.errors
            assert serializer.save().id > id
        for given in (float(id), True, 2**63, "x", 5):
            serializer = serializer_of(Order)(data={"item": "tea", "customer": given})
            assert not serializer.is_valid() and list(serializer.errors) == ["customer"]

    def test_a_one_to_one_key_is_a_string(self):
        id = str(self.customer.id)
        serializer = serializer_of(Profile)(data={"customer": id})
        assert serializer.is_valid(), serializer.errors
        profile = serializer.save()
        assert serializer.data == {"customer": id}
        assert serializer_of(Profile, ["customer_id"])(profile).data == {"customer_id": id}
        assert not serializer_of(Profile)(data={"customer": id}).is_valid()  # it has one already

    def test_a_reference_is_a_public_id_where_the_model_has_one(self):
        first = Invoice.objects.create()
        kind = serializer_of(Reminder, ["public_id", "corrects", "corrects_id"])
        serializer = kind(data={"public_id": first.public_id, "corrects": first.public_id.upper()})
        assert serializer.is_valid(), serializer.errors
        second = serializer.save()
        public = {"public_id": second.public_id, "corrects": first.public_id, "corrects_id": first.public_id}
        assert serializer.data == public and second.id > first.id
        for given in (first.id, str(first.id), first.public_receipt, [1], INVOICES.encode(987654321)):
            serializer = kind(data={"corrects": given})
            assert not serializer.is_valid() and list(serializer.errors) == ["corrects"]
        assert "987654321" not in str(serializer.errors)

    def test_a_reference_can_be_digits_all_the_same(self):
        second = Invoice.objects.create(corrects=Invoice.objects.create())
        kind = serializer_of(Invoice, ["corrects"], extra_kwargs={"corrects": {"pk_field": IdStringField()}})
        assert kind(second).data == {"corrects": str(second.corrects_id)}

    def test_a_declared_field_survives_the_copy_that_each_serializer_makes(self):
        assert copy.deepcopy(PublicIdStringField(INVOICES)).run_validation(INVOICES.encode(5)) == 5

    def test_a_view_finds_a_row_by_its_public_id(self):
        invoice = Invoice.objects.create()
        options = {"queryset": Invoice.objects.all(), "serializer_class": serializer_of(Invoice)}
        view = viewsets.ModelViewSet.as_view({"get": "retrieve"}, lookup_field="public_id", **options)
        request = APIRequestFactory().get("/")
        assert view(request, public_id=invoice.public_id).data["public_id"] == invoice.public_id
        assert view(request, public_id=str(invoice.id)).status_code == 404

    def test_a_plain_serializer_and_declared_relations_write_strings_too(self):
        order = Order.objects.create(customer=self.customer)
        plain = serializer_of(Order, base=serializers.ModelSerializer, depth=1)(order).data
        assert plain == serializer_of(Order, depth=1)(order).data and plain["id"] == str(order.id)
        declared = {
            "customer": serializers.PrimaryKeyRelatedField(read_only=True),
            "buyer": serializers.ReadOnlyField(source="customer.id"),
        }
        kind = serializer_of(Order, list(declared), serializers.ModelSerializer, declared)
        assert kind(order).data == dict.fromkeys(declared, str(self.customer.id))

    def test_a_reference_to_another_field_is_a_string(self):
        order = Order.objects.create(customer=self.customer)
        kind, receipt = serializer_of(Payment, ["order", "order_id"]), str(order.receipt)
        serializer = kind(data={"order": receipt})
        assert serializer.is_valid() and serializer.save().order == order
        assert serializer.data == {"order": receipt, "order_id": receipt}
        assert kind(Payment()).data == {"order": None, "order_id": None}
        assert not kind(data={"order": float(receipt)}).is_valid()

    def test_the_integer_behind_an_encrypted_id_goes_out_only_where_it_is_named(self):
        first = Invoice.objects.create()
        second = Reminder.objects.create(corrects=first)
        payment = Payment.objects.create(invoice=second)
        payment.covers.add(first)
        for serializer in (
            serializer_of(Reminder)(second),
            serializer_of(Reminder, base=serializers.ModelSerializer)(second),
            serializer_of(Reminder, None, exclude=["text"])(second),
            serializer_of(Reminder, None, exclude=["id"])(second),
            serializer_of(Payment)(payment),
            serializer_of(Payment, depth=2)(payment),
        ):
            shown = str(
                [serializer.data, *(getattr(each, "choices", "") for each in serializer.fields.values())]
            )
            assert first.public_id in shown and second.public_id in shown
            assert str(first.id) not in shown and str(second.id) not in shown
        assert serializer_of(Invoice)(first).data["receipt"] == str(first.receipt)  # its codec has no key
        assert serializer_of(Invoice, ["id"])(first).data == {"id": str(first.id)}

        class Plain(serializers.Serializer):
            key = serializers.PrimaryKeyRelatedField(queryset=Invoice.objects.all())
            label = serializers.StringRelatedField()

        assert set(Plain({"key": first, "label": first}).data.values()) == {first.public_id}

    def test_a_cursor_hides_the_integer_and_leads_through_every_page(self):
        rows = [Invoice.objects.create() for _ in range(5)]
        for ordering in ("id", "-pk", "public_id", "-public_id"):
            pages = type("Pages", (pagination.CursorPagination,), {"ordering": ordering, "page_size": 2})
            options = {"serializer_class": serializer_of(Invoice), "pagination_class": pages}
            view = generics.ListAPIView.as_view(queryset=Invoice.objects.all(), **options)
            url, seen = "/", []
            while url:
                page = view(APIRequestFactory().get(url)).data
                seen += [row["public_id"] for row in page["results"]]
                if url := page["next"]:
                    assert b64decode(parse_qs(urlsplit(url).query)["cursor"][0]).decode() == f"p={seen[-1]}"
            assert seen == [row.public_id for row in rows][:: -1 if "-" in ordering else 1]
            before = view(APIRequestFactory().get(page["previous"])).data["results"]
            assert [row["public_id"] for row in before] == seen[2:4]
            guess = view(APIRequestFactory().get("/", {"cursor": b64encode(b"p=%d" % rows[2].id)}))
            assert not guess.data.get("results")
