from django.http import QueryDict
from django.test import TestCase
from django_filters import FilterSet
from django_filters.filterset import filterset_factory

from ringid.integrations.filters import PublicIdFilter

from ..models import INVOICES, Customer, Invoice, Order, Payment


class Payments(FilterSet):
    pays = PublicIdFilter(INVOICES, field_name="invoice")

    class Meta:
        model = Payment
        fields = {"invoice": ["exact", "in", "isnull"], "covers": ["exact"], "invoice__id": ["exact", "gte"]}  # noqa: RUF012


class Cases(TestCase):
    def setUp(self):
        self.other, self.invoice = Invoice.objects.create(), Invoice.objects.create()
        self.payment, self.unrelated = Payment.objects.create(invoice=self.invoice), Payment.objects.create()
        self.payment.covers.add(self.invoice, self.other)

    def test_a_filter_takes_the_public_id_and_refuses_the_number(self):
        for name in ("pays", "invoice", "invoice__in", "covers", "invoice__id", "invoice__id__gte"):
            assert list(Payments(QueryDict(f"{name}=+{self.invoice.public_id.upper()}")).qs) == [self.payment]
            for wrong in (self.invoice.id, self.invoice.public_receipt):
                assert list(Payments(QueryDict(f"{name}={wrong}")).errors) == [name]

    def test_several_values_and_none(self):
        one, other = self.invoice.public_id, self.other.public_id
        for query in (f"invoice__in={other},{one}", f"covers={one}&covers={other}", "invoice__isnull=false"):
            assert list(Payments(QueryDict(query)).qs) == [self.payment]
        assert not Payments(QueryDict(f"invoice={other}")).qs
        assert Payments(QueryDict("invoice=&covers=")).qs.count() == 2

    def test_the_form_shows_no_integer(self):
        assert str(self.invoice.id) not in str(Payments(QueryDict(f"covers={self.invoice.public_id}")).form)

    def test_every_field_of_a_model(self):
        invoices = filterset_factory(Invoice, fields="__all__")
        for name in ("id", "public_id"):
            assert list(invoices({name: self.invoice.public_id}).qs) == [self.invoice]
        order = Order.objects.create(customer=Customer.objects.create())
        by_digits = {"id": str(order.id), "customer": str(order.customer_id)}
        assert list(filterset_factory(Order, fields="__all__")(by_digits).qs) == [order]
