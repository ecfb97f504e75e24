import os

from django.db import models

from ringid.integrations.django import IdField


class Customer(models.Model):
    if not os.environ.get("SHOP_BEFORE_RINGID"):
        id = IdField()
    name = models.TextField()


class Member(Customer):
    pass


class Label(models.Model):
    pass


class Order(models.Model):
    id = IdField(gene="customer_id")
    receipt = IdField(primary_key=False, unique=True)
    item = models.TextField()
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="orders")
    label = models.ForeignKey(Label, models.CASCADE, null=True, blank=True)
    watchers = models.ManyToManyField(Member, blank=True, related_name="watched")
