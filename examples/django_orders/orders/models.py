from django.db import models

from ringid.integrations.django import IdField


class Order(models.Model):
    id = IdField()
    item = models.TextField()
    replaces = models.ForeignKey("self", models.PROTECT, null=True, blank=True)
