from django.db import models

from ringid.integrations.django import IdModel, SerialField


class Order(IdModel):
    number = SerialField("ORD-%Y-{n:05}", date_from="placed")
    placed = models.DateTimeField(auto_now_add=True)
    item = models.TextField()
    replaces = models.ForeignKey("self", models.PROTECT, null=True, blank=True)
