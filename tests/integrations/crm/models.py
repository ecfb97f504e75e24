import os

from django.db import models

from ringid.integrations.django import IdField

CHANGE = os.environ.get("CRM_CHANGE")


class Customer(models.Model):
    if CHANGE == "keys":
        id = IdField()
        old_id = models.BigIntegerField(null=True)
    if CHANGE == "number":
        number = IdField(primary_key=False, unique=True)
    created = models.DateTimeField(null=True)
    was = models.IntegerField()
    friends = models.ManyToManyField("self")


class Member(Customer):
    sponsor = models.ForeignKey("self", models.CASCADE, null=True, related_name="+")


class Regular(Customer):
    class Meta:
        proxy = True


class Order(models.Model):
    if CHANGE == "keys":
        id = IdField()
    created = models.DateTimeField()
    customer = models.ForeignKey(Customer, models.CASCADE)
    customer_was = models.IntegerField()


if os.environ.get("CRM_LOOSE_REFERENCES"):
    import simple_history
    from django.contrib.contenttypes.fields import GenericForeignKey

    simple_history.register(Member)

    class Tag(models.Model):
        kind = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
        key = models.IntegerField()
        target = GenericForeignKey("kind", "key")

    class Note(models.Model):
        kind = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
        key = models.BigIntegerField()
        target = GenericForeignKey("kind", "key")

    simple_history.register(Note)
