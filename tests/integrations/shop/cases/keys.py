from contextlib import contextmanager, nullcontext
from unittest import mock

import django
from django.contrib.auth.models import User
from django.core import serializers
from django.db import IntegrityError, connection, transaction
from django.forms import modelform_factory
from django.test import TestCase
from simple_history.utils import bulk_create_with_history

import ringid

from ..models import Customer, Invoice, Member, Order, Payment, Product


@contextmanager
def as_on_mysql():
    """MySQL has no RETURNING."""
    without = {"can_return_columns_from_insert": False, "can_return_rows_from_bulk_insert": False}
    with (
        mock.patch.multiple(type(connection.features), **without),
        mock.patch.dict(vars(connection.features), without),
        mock.patch.dict(vars(Product._meta)) as cached,
    ):
        cached.pop("db_returning_fields", None)
        yield


def upsert(*products):
    by = {"unique_fields": ["sku"]} if connection.features.supports_update_conflicts_with_target else {}
    return Product.objects.bulk_create(products, update_conflicts=True, update_fields=["name"], **by)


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

    def test_a_collision_overwrites_no_row_even_when_the_save_is_tried_again(self):
        for row in (Customer(name="b"), Member(name="b")):
            with mock.patch("ringid.next_id", return_value=self.customer.id):
                for _ in range(2):
                    with self.assertRaises(IntegrityError), transaction.atomic():
                        row.save()
            row.save()
        assert list(Customer.objects.order_by("id").values_list("name", flat=True)) == ["a", "b", "b"]

    def test_a_saved_row_keeps_its_key_when_it_is_added_again(self):
        id = self.customer.id
        Customer.objects.all().delete()
        self.customer._state.adding = True  # as before it is copied to another database
        self.customer.save()
        assert Customer.objects.get().id == id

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

    def test_an_upsert_leaves_each_object_with_its_rows_ids(self):
        old = Product.objects.create(sku="a")
        again, new = upsert(Product(sku="a", name="tea"), Product(sku="b"))
        assert (again.id, again.batch) == (old.id, old.batch)
        rows = list(Product.objects.order_by("id").values_list("id", "batch", "name"))
        assert rows == [(old.id, old.batch, "tea"), (new.id, new.batch, "")]
        Product.objects.create(sku="c", part_of=again)
        connection.check_constraints()

    def test_ignoring_conflicts_leaves_no_object_with_an_id_that_no_row_has(self):
        old = Product.objects.create(sku="a")
        products = [Product(sku="a"), Product(sku="b"), Product(id=old.id, sku="c")]
        again, new, keyed = Product.objects.bulk_create(products, ignore_conflicts=True)
        assert (again.id, again.batch, new.id, keyed.batch) == (None, None, None, old.batch)
        assert Product.objects.get(sku="b").id > old.id
        with self.assertRaisesMessage(ValueError, "unsaved related object"):
            Product.objects.bulk_create([Product(sku="d", part_of=again)])

    def test_a_database_that_returns_nothing(self):
        with as_on_mysql():
            saved = Product.objects.create(sku="a")
            (listed,) = Product.objects.bulk_create([Product(sku="b")])
            (again,) = upsert(Product(sku="a"))
        rows = list(Product.objects.order_by("id").values_list("id", "batch"))
        assert rows == [(saved.id, saved.batch), (listed.id, listed.batch)]
        assert again.id is None

    def test_an_automatic_key_comes_back_whatever_the_default_database_can_do(self):
        assert Payment._meta.db_returning_fields  # settled while the database still returns columns
        with nullcontext() if connection.vendor == "postgresql" else as_on_mysql():  # it has no `lastrowid`
            saved = Payment.objects.create(code="a")
        assert Payment.objects.values_list("pk", "number").get() == (saved.pk, saved.number)
        by = {"unique_fields": ["code"]} if connection.features.supports_update_conflicts_with_target else {}
        again = Payment(code="a")
        Payment.objects.bulk_create([again], update_conflicts=True, update_fields=["note"], **by)
        assert (again.pk, again.number) == (saved.pk, saved.number)

    def test_a_row_refers_to_an_earlier_one_of_the_same_bulk_create(self):
        key = ringid.next_id if django.VERSION >= (6,) else lambda: None
        whole = Product(id=key(), sku="a")
        part = Product(id=key(), sku="b", part_of=whole)
        Product.objects.bulk_create([whole, part, Product(sku="c", part_of=part)])
        assert Product.objects.get(part_of__part_of=whole).sku == "c"

    def test_a_fixtures_row_without_a_key_gets_one(self):
        (row,) = serializers.deserialize("python", [{"model": "shop.customer", "fields": {"name": "b"}}])
        row.save()
        assert Customer.objects.get(name="b").id == row.object.id > self.customer.id

    def test_history_reverts_a_changed_row_and_restores_a_deleted_one(self):
        (invoice,) = bulk_create_with_history([Invoice(text="first")], Invoice)
        first = invoice.history.get()
        for old in (first.instance, first.history_object, invoice.history.most_recent()):
            Invoice.objects.update(text="second")
            old.save()
            assert Invoice.objects.values_list("id", "text").get() == (invoice.id, "first")
        Invoice.objects.all().delete()
        first.instance.save()
        assert Invoice.objects.values_list("id", "receipt").get() == (invoice.id, invoice.receipt)

    def test_the_admin_reverts_a_row(self):
        self.client.force_login(User.objects.create_superuser("root"))
        invoice = Invoice.objects.create(text="first")
        Invoice.objects.update(text="second")
        page = f"/admin/shop/invoice/{invoice.id}/history/{invoice.history.get().pk}/"
        assert self.client.post(page, {"text": "first"}).status_code == 302
        assert Invoice.objects.values_list("id", "text").get() == (invoice.id, "first")
