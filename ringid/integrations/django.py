"""A primary key for Django: `id = IdField()`. Migrations name this module, so it never moves."""

from typing import Any

import ringid
from ringid.integrations._extras import require
from ringid.integrations._genes import next_id_near

require("django", "django")

from django.db import models  # noqa: E402

__all__ = ["IdField"]

# The ID is taken when the row is saved, so `check`, migrations and empty forms need no store. A default of
# None still counts as a default, without which save() tries UPDATE first and a collision overwrites a row.
_OPTIONS = {"primary_key": True, "editable": False, "blank": True, "default": None}


class IdField(models.BigIntegerField):  # type: ignore[misc]
    """A BIGINT key from `ringid.next_id()`. `gene` names the attribute whose low bits the key shares."""

    description = "Time-ordered 64-bit ID"
    non_db_attrs = (*models.BigIntegerField.non_db_attrs, "gene")

    def __init__(self, *args: Any, gene: str | None = None, **options: Any) -> None:
        self.gene = gene
        super().__init__(*args, **_OPTIONS | options)

    def deconstruct(self) -> tuple[str, str, list[Any], dict[str, Any]]:
        name, path, args, options = super().deconstruct()
        for option, usual in _OPTIONS.items():
            options.pop(option, None)
            if (value := getattr(self, option)) != usual:
                options[option] = value
        options["primary_key"] = self.primary_key  # always shown: Django's autodetector looks for it
        return name, path, args, options | ({"gene": self.gene} if self.gene else {})

    def get_pk_value_on_save(self, instance: Any) -> int:
        instance._state.adding = True  # also for a copy made by `row.pk = None`
        return self._new_id(instance)

    def pre_save(self, model_instance: Any, add: bool) -> Any:
        if add and getattr(model_instance, self.attname) is None:  # with primary_key=False
            setattr(model_instance, self.attname, self._new_id(model_instance))
        return super().pre_save(model_instance, add)

    def _new_id(self, instance: Any) -> int:
        return next_id_near(self.gene, getattr(instance, self.gene)) if self.gene else ringid.next_id()
