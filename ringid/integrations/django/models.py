"""The table of `Serial`'s counters as a model, so that `dumpdata` carries them. Leases have none."""

from typing import Any

from django.db import models
from django.dispatch import receiver


class SerialCounter(models.Model):  # type: ignore[misc]
    name = models.CharField(primary_key=True, max_length=160)
    last_number = models.BigIntegerField()

    class Meta:
        db_table = "ringid_serial"
        default_permissions = ()


@receiver(models.signals.pre_save, sender=SerialCounter)  # type: ignore[untyped-decorator]
def _never_lower(instance: Any, raw: bool, using: str, **_: Any) -> None:
    rows = SerialCounter.objects.using(using).select_for_update()
    if raw and (held := rows.filter(pk=instance.pk).first()):
        instance.last_number = max(instance.last_number, held.last_number)
