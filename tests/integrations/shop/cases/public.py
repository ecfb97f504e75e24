import pickle

from django.contrib.auth.models import User
from django.core import serializers
from django.core.exceptions import FieldError
from django.db import models
from django.db.models import F, OuterRef, Subquery, Value, functions
from django.test import TestCase
from django.urls import NoReverseMatch, reverse

from ringid import PublicId

from ..models import INVOICES, RECEIPTS, Invoice, PaidInvoice, Payment, Reminder


class Cases(TestCase):
    def setUp(self):
        self.first = Invoice.objects.create(text="first")
        self.second = Reminder.objects.create(text="second", corrects=self.first)
        id, text = self.first.id, self.first.public_id
        foreign = [PublicId("inv"), PublicId("ord", keys=[bytes(32)]), PublicId("inv", keys=[b"x" * 32])]
        self.junk = [*(codec.encode(id) for codec in foreign), str(id), text[:-1], "inv_" + "0" * 26, "é'%"]

    def texts(self, rows):
        return [row.text for row in rows.order_by("public_id")]

    def test_the_attribute_follows_the_key(self):
        assert Invoice().public_id is None
        assert self.first.public_id == INVOICES.encode(self.first.id)
        assert self.second.public_receipt == RECEIPTS.encode(self.second.receipt)
        self.first.full_clean()
        self.first.refresh_from_db()
        assert "inv_" not in serializers.serialize("json", [self.first])
        with self.assertRaisesMessage(AttributeError, "cannot be set"):
            self.first.public_id = self.second.public_id

    def test_queries_take_it(self):
        text, rows = self.first.public_id, Invoice.objects
        assert rows.get(public_id=text) == rows.get(public_id=text.upper()) == self.first
        assert self.texts(rows.filter(public_id__in=[self.second.public_id, *self.junk])) == ["second"]
        assert self.texts(rows.filter(corrects__public_id=text)) == ["second"]
        assert self.texts(rows.exclude(corrects__public_id=text)) == ["first"]
        assert self.texts(rows.filter(public_id__in=rows.values("corrects__public_id"))) == ["first"]
        assert rows.filter(public_id=text).update(text="changed") == 1
        assert rows.in_bulk([text, *self.junk], field_name="public_id") == {text: self.first}
        assert self.texts(rows.filter(public_id__gt=text)) == ["second"]
        assert self.texts(rows.filter(public_id__lte=text)) == ["changed"]
        for lookup in ("gt", "gte", "lt", "lte"):
            assert not any(rows.filter(**{f"public_id__{lookup}": junk}) for junk in self.junk)
        for lookup in ("startswith", "regex", "lower__exact"):
            with self.assertRaisesMessage(FieldError, "the database holds the integer and not the string"):
                rows.filter(**{f"public_id__{lookup}": "inv_"})

    def test_an_expression_returns_the_string(self):
        rows, text = Invoice.objects.order_by("id"), self.first.public_id
        corrected = rows.filter(pk=OuterRef("corrects")).values("public_id")
        for expression in (
            F("corrects__public_id"),
            corrected,
            Subquery(corrected),
            Subquery(corrected, output_field=models.CharField()),
            Subquery(rows.filter(pk=OuterRef("pk")).annotate(x=Subquery(corrected)).values("x")),
            functions.Coalesce(Subquery(corrected), "corrects__public_id", output_field=models.CharField()),
            models.Case(models.When(text="second", then="corrects__public_id")),
            models.Max("corrects__public_id"),
            models.Window(functions.Lag("public_id"), order_by="public_id"),
        ):
            found = rows.annotate(found=expression)
            assert [row.found for row in found] == [*found.values_list("found", flat=True)] == [None, text]
        totals = {"first": models.Min("public_id"), "count": models.Count("public_id")}
        assert rows.aggregate(**totals) == rows[:5].aggregate(**totals) == {"first": text, "count": 2}
        both = Invoice.objects.values_list("public_id").union(Reminder.objects.values_list("public_id"))
        assert set(both) == {(text,), (self.second.public_id,)}
        pairs = Invoice.objects.values_list("public_id", "public_receipt").filter(text="first")
        assert [*pairs.union(pairs, pairs.none())] == [(text, self.first.public_receipt)]
        whole = Invoice.objects.filter(text="first").union(Invoice.objects.filter(text="first"))
        assert ([*whole], [*whole.values_list("public_id")], whole.count()) == ([self.first], [(text,)], 1)

    def test_an_expression_that_would_work_on_the_integer_is_refused(self):
        rows, text = Invoice.objects.all(), models.TextField()
        for expression in (
            functions.Cast("public_id", text),
            functions.Cast(Subquery(rows.values("public_id")[:1]), text),
            functions.Concat(Value("#"), functions.Cast("public_id", text), output_field=text),
            functions.JSONObject(id="public_id"),
            functions.Coalesce("corrects__public_id", "public_receipt"),
            models.Sum("public_id"),
        ):
            with self.assertRaisesMessage(FieldError, "only as an integer"):
                list(rows.annotate(found=expression))
        for other in (rows.values_list("public_receipt"), Payment.objects.values_list("number")):
            with self.assertRaisesMessage(FieldError, "only as an integer"):
                list(other.union(rows.values_list("public_id")))
        with self.assertRaisesMessage(FieldError, "update() cannot"):
            rows.update(text=F("public_id"))
        with self.assertRaisesMessage(FieldError, "an INSERT cannot"):
            rows.create(text=Subquery(rows.values("public_id")[:1]))

    def test_queries_return_it(self):
        rows = Invoice.objects.order_by("id").values_list("public_id", "corrects__public_id")
        assert list(rows) == [(self.first.public_id, None), (self.second.public_id, self.first.public_id)]
        assert pickle.loads(pickle.dumps(rows.query)).select == rows.query.select
        assert Invoice.objects.only("public_id").get(text="first").public_id == self.first.public_id

    def test_subclasses_and_history_have_it(self):
        for rows in (Reminder.objects, PaidInvoice.objects):
            assert rows.get(public_id=self.second.public_id).text == "second"
            assert rows.get(public_receipt=self.second.public_receipt).public_id == self.second.public_id
        assert Invoice.history.get(public_id=self.first.public_id).public_id == self.first.public_id

    def test_a_malformed_or_foreign_value_finds_nothing(self):
        for value in [*self.junk, "", "\0", self.first.id, 1.5, b"x", {"a": 1}]:
            assert not Invoice.objects.filter(public_id=value)
            assert not Invoice.objects.filter(corrects__public_id=value)
            assert Invoice.objects.exclude(public_id=value).count() == 2

    def test_the_admin_shows_it_and_searches_by_it(self):
        def search(text):
            page = self.client.get("/admin/shop/invoice/", {"q": text})
            return self.texts(page.context["cl"].queryset)

        self.client.force_login(User.objects.create_superuser("root"))
        for page in ("", f"{self.first.id}/change/"):
            self.assertContains(self.client.get(f"/admin/shop/invoice/{page}"), self.first.public_id)
        assert search(f" {self.second.public_id.upper()} ") == ["second"]
        assert search(self.first.public_receipt) == search("fir") == ["first"]
        assert search(self.first.public_id) == ["first", "second"]
        assert [text for text in self.junk if search(text)] == []

    def test_a_url_takes_it(self):
        url = f"/invoices/{self.first.public_id}"
        assert reverse("invoice", args=[self.first.id]) == reverse("invoice", args=[url[10:]]) == url
        assert self.client.get(url).content == b"first"
        assert {self.client.get(f"/invoices/{text}").status_code for text in self.junk} == {404}
        with self.assertRaises(NoReverseMatch):
            reverse("invoice", args=[self.first.public_receipt])
