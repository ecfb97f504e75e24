"""An application's tests, with no setting for ringid. Each class may run in a process of its own."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from unittest.mock import patch

from django.db import IntegrityError, transaction
from django.forms import modelform_factory
from django.test import SimpleTestCase, TestCase, TransactionTestCase
from ledger.models import Invoice, Receipt, Refund, Ticket

import ringid

DAY = date(2025, 12, 31)


def invoice(**values):
    return Invoice.objects.create(**{"issued_on": DAY} | values)


class WithoutADatabase(SimpleTestCase):
    def test_ids_neither_wait_nor_run_ahead(self):
        assert ringid.decode(ringid.next_id()).time < datetime.now(UTC) + timedelta(seconds=1)

    def test_tags_need_no_creating(self):
        assert ringid.next_id(tag="ticket") < ringid.next_id(tag="ticket")


class Numbers(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.first = invoice()

    def test_each_year_counts_from_one(self):
        days = [DAY, "2026-01-01", DAY]
        rows = Invoice.objects.bulk_create([Invoice(issued_on=day) for day in days], batch_size=2)
        assert [row.number for row in rows] == ["INV-2025-00002", "INV-2026-00001", "INV-2025-00003"]
        assert Invoice.objects.get(number="INV-2026-00001") == rows[1]

    def test_only_an_insert_takes_a_number(self):
        form = modelform_factory(Invoice, fields="__all__")({"issued_on": DAY, "total": 1})
        assert "number" not in form.fields and form.save(commit=False).number == ""
        self.first.save()
        assert {each.number for each in self.first.history.all()} == {self.first.number} == {"INV-2025-00001"}
        assert form.save().number == "INV-2025-00002"

    def test_a_given_number_is_kept_and_later_passed_over(self):
        assert invoice(number="INV-2025-00003").number == "INV-2025-00003"
        assert [invoice().number, invoice().number] == ["INV-2025-00002", "INV-2025-00004"]
        with self.assertRaises(IntegrityError):
            invoice(number="INV-2025-00004")

    def test_plain_calls_share_the_counter(self):
        assert ringid.Serial("INV-%Y-{n:05}").next(date=DAY) == "INV-2025-00002"

    async def test_awaited_calls_share_the_counter(self):
        assert await ringid.Serial("INV-%Y-{n:05}").anext(date=DAY) == "INV-2025-00002"
        assert (await Invoice.objects.acreate(issued_on=DAY)).number == "INV-2025-00003"

    def test_a_time_is_read_in_the_fields_zone_or_else_the_projects(self):
        row = Receipt.objects.create(paid=datetime(2025, 12, 31, 20, tzinfo=UTC))
        assert (row.number, row.utc_number) == ("R260101-1", "U251231-1")

    def test_a_row_keeps_the_date_of_its_number_if_midnight_passes_meanwhile(self):
        days = (datetime(2025, 1, day, tzinfo=UTC) for day in range(1, 32))
        with patch("django.utils.timezone.now", days.__next__):
            rows = [Ticket.objects.create(), *Ticket.objects.bulk_create([Ticket(), Ticket()])]
        for row in (*rows, *Ticket.objects.all()):
            assert row.number == f"T{row.opened:%Y%m%d}-1"

    def test_what_would_lose_a_number_is_refused(self):
        with self.assertRaisesRegex(ringid.InvalidRequest, "issued_on"), transaction.atomic():
            invoice(issued_on=None)
        with self.assertRaisesRegex(ringid.InvalidRequest, "conflict"), transaction.atomic():
            Invoice.objects.bulk_create([Invoice(issued_on=DAY)], ignore_conflicts=True)


class Rollbacks(TransactionTestCase):
    def test_a_failed_insert_gives_its_number_back_and_a_second_try_takes_its_own(self):
        row = Invoice(issued_on=DAY, total=None)
        with self.assertRaises(IntegrityError):
            row.save()
        assert invoice().number == "INV-2025-00001"
        row.total = 1
        row.save()
        assert row.number == "INV-2025-00002"

    def test_a_rollback_gives_its_number_back(self):
        with suppress(KeyError), transaction.atomic():
            row = invoice()
            raise KeyError
        assert invoice().number == "INV-2025-00001"
        row.save()
        assert Invoice.objects.get(pk=row.pk).number == "INV-2025-00002"

    def test_a_child_that_fails_gives_its_parents_number_back(self):
        paid = datetime(2025, 1, 2, tzinfo=UTC)
        with self.assertRaises(IntegrityError):
            Refund.objects.create(paid=paid, amount=None)
        assert Refund.objects.create(paid=paid, amount=1).number == "R250102-1"
