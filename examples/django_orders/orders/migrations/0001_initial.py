# ruff: noqa: RUF012 - as makemigrations writes it
import django.db.models.deletion
from django.db import migrations, models

import ringid.integrations.django


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", ringid.integrations.django.IdField(primary_key=True, serialize=False)),
                (
                    "number",
                    ringid.integrations.django.SerialField(
                        date_from="placed", max_length=28, pattern="ORD-%Y-{n:05}"
                    ),
                ),
                ("placed", models.DateTimeField(auto_now_add=True)),
                ("item", models.TextField()),
                (
                    "replaces",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, to="orders.order"
                    ),
                ),
            ],
        ),
    ]
