"""It only marks the database as prepared: `preparing.py` makes the tables, and going back drops none."""

from django.db import migrations, models

_COUNTER = migrations.CreateModel(
    "SerialCounter",
    [
        ("name", models.CharField(primary_key=True, serialize=False, max_length=160)),
        ("last_number", models.BigIntegerField()),
    ],
    {"db_table": "ringid_serial", "default_permissions": ()},
)


class Migration(migrations.Migration):  # type: ignore[misc]
    operations = (migrations.SeparateDatabaseAndState(state_operations=[_COUNTER]),)
