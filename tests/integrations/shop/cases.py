"""Run by Django's own test runner, on each database."""

from unittest import mock

from django.contrib.auth.models import User
from django.core import serializers
from django.db import IntegrityError
from django.forms import modelform_factory
from django.test import TestCase

from ringid.integrations.drf import IdModelSerializer

from .models import Customer, Label, Member, Order


def serializer_of(model, fields="__all__", **more):
    meta = type("Meta", (), {"model": model, "fields": fields, **more})
    return type("Serializer", (IdModelSerializer,), {"Meta": meta})


class Cases(TestCase):
    def setUp(self):
        self.customer = Customer.objects.create(name="a")

    def test_save_is_one_insert(self):
        customer = Customer(name="b")
        customer.full_clean()
        assert customer.id is None
        with self.assertNumQueries(1):
            customer.save()
        id = customer.id
        customer.save()
        assert Customer.objects.get(name="b").id == id > self.customer.id > 2**53

    def test_a_collision_overwrites_no_row(self):
        with mock.patch("ringid.next_id", return_value=self.customer.id), self.assertRaises(IntegrityError):
            Customer(name="b").save()

    def test_a_copy_is_one_insert(self):
        self.customer.pk = None
        with self.assertNumQueries(1):
            self.customer.save()
        assert Customer.objects.count() == 2

    def test_bulk_create_with_foreign_keys_and_genes(self):
        customers = Customer.objects.bulk_create(Customer() for _ in range(100))
        orders = Order.objects.bulk_create(Order(customer=customer) for customer in customers)
        rows = list(Order.objects.order_by("id").values_list("id", "customer__id", "receipt"))
        assert rows == [(order.id, order.customer.id, order.receipt) for order in orders]
        assert all(id % 16 == customer % 16 and receipt > 2**53 for id, customer, receipt in rows)

    def test_a_dump_loads_again(self):
        (row,) = serializers.deserialize("json", serializers.serialize("json", Customer.objects.all()))
        row.save()
        assert Customer.objects.get().id == self.customer.id

    def test_a_form_has_no_key_and_takes_no_id(self):
        with mock.patch("ringid.next_id", side_effect=AssertionError):
            assert list(modelform_factory(Customer, fields="__all__")().fields) == ["name"]

    def test_the_admin_adds_and_changes_a_row_with_inlines(self):
        self.client.force_login(User.objects.create_superuser("root"))
        assert self.client.get("/admin/shop/customer/add/").status_code == 200
        form = {
            "id": 5,
            "name": "b",
            "orders-TOTAL_FORMS": 1,
            "orders-INITIAL_FORMS": 0,
            "orders-0-item": "tea",
        }
        assert self.client.post("/admin/shop/customer/add/", form).status_code == 302
        order = Order.objects.get(customer__name="b", customer__id__gt=2**53)
        page = f"/admin/shop/customer/{order.customer_id}/change/"
        self.assertContains(self.client.get("/admin/shop/customer/"), page)
        self.assertContains(self.client.get(page), f'name="orders-0-id" value="{order.id}"')
        form |= {"orders-INITIAL_FORMS": 1, "orders-0-id": order.id, "orders-0-item": "milk"}
        assert self.client.post(page, form).status_code == 302
        assert Order.objects.values_list("id", "item").get() == (order.id, "milk")

    def test_drf_writes_keys_and_references_as_strings(self):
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

    def test_drf_reads_strings_and_integers_but_no_floats(self):
        id = self.customer.id
        for given in (id, str(id)):
            serializer = serializer_of(Order)(data={"id": 5, "item": "tea", "customer": given})
            assert serializer.is_valid(), serializer.errors
            assert serializer.save().id > id
        for given in (float(id), True, 2**63, "x", 5):
            serializer = serializer_of(Order)(data={"item": "tea", "customer": given})
            assert not serializer.is_valid() and list(serializer.errors) == ["customer"]
