from django.db import models
from simple_history.models import HistoricalRecords

from ringid.integrations.django import IdModel, SerialField


class Invoice(IdModel):
    number = SerialField("INV-%Y-{n:05}", date_from="issued_on")
    issued_on = models.DateField(null=True)
    total = models.PositiveIntegerField(default=0)
    history = HistoricalRecords(history_user_id_field=models.IntegerField(null=True))


class Ticket(models.Model):
    number = SerialField("T%Y%m%d-{n}", date_from="opened", zone="UTC")
    opened = models.DateTimeField(auto_now_add=True)


class Numbered(models.Model):
    number = SerialField("R%y%m%d-{n}", date_from="paid")
    utc_number = SerialField("U%y%m%d-{n}", date_from="paid", zone="UTC")
    paid = models.DateTimeField()

    class Meta:
        abstract = True


class Receipt(Numbered):
    pass


class Refund(Receipt):
    amount = models.PositiveIntegerField()
