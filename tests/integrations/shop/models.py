import os

from django.db import models
from simple_history.models import HistoricalRecords

from ringid import PublicId
from ringid.integrations.django import IdField, IdModel, PublicIdField

INVOICES = PublicId("inv", keys=[bytes(32)])
RECEIPTS = PublicId("rec")


class Customer(models.Model):
    if not os.environ.get("SHOP_BEFORE_RINGID"):
        id = IdField()
    name = models.TextField()


class Member(Customer):
    pass


class Profile(models.Model):
    customer = models.OneToOneField(Customer, models.CASCADE, primary_key=True)


class Label(models.Model):
    pass


class Order(models.Model):
    id = IdField(gene="customer_id")
    receipt = IdField(primary_key=False, unique=True)
    item = models.TextField()
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="orders")
    label = models.ForeignKey(Label, models.CASCADE, null=True, blank=True)
    watchers = models.ManyToManyField(Member, blank=True, related_name="watched")


class Product(IdModel):
    sku = models.CharField(max_length=9, unique=True)
    name = models.TextField()
    batch = IdField(primary_key=False)
    part_of = models.ForeignKey("self", models.CASCADE, null=True)


class Document(IdModel):
    public_id = PublicIdField(INVOICES)

    class Meta:
        abstract = True


class Invoice(Document):
    text = models.TextField(blank=True)
    receipt = IdField(primary_key=False)
    public_receipt = PublicIdField(RECEIPTS, source="receipt")
    corrects = models.ForeignKey("self", models.CASCADE, null=True, blank=True)
    history = HistoricalRecords(history_user_id_field=models.IntegerField(null=True))


class Reminder(Invoice):
    pass


class PaidInvoice(Invoice):
    class Meta:
        proxy = True


class Payment(models.Model):
    number = IdField(primary_key=False)
    id = models.BigAutoField(primary_key=True)  # after an IdField, which Django then asks for first
    code = models.CharField(max_length=9, unique=True, null=True, blank=True)
    note = models.TextField(blank=True)
    order = models.ForeignKey(Order, models.CASCADE, to_field="receipt", null=True, blank=True)
    invoice = models.ForeignKey(Invoice, models.CASCADE, null=True, blank=True)
    covers = models.ManyToManyField(Invoice, blank=True, related_name="covered_by")
