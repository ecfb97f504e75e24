"""The key field. Like an automatic key, it is empty until the row's INSERT is built.

Django tries an UPDATE first only for a row that has a key, so a new ID never overwrites a row, while a row
that is given an old key is restored. `bulk_create` likewise reads keys back only for rows that had none.
"""

from typing import Any, Self

from django.db import models
from django.db.models.constants import OnConflict

import ringid
from ringid.integrations._genes import checked_gene

# A default of None keeps makemigrations from asking for one value to put in every row.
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
        path = "ringid.integrations.django.IdField" if type(self) is IdField else path
        return name, path, args, options | ({"gene": self.gene} if self.gene else {})

    @property
    def db_returning(self) -> bool:
        """MySQL returns only an automatic key, and only if no other field asks before it."""
        key = self.model._meta.pk
        return not (isinstance(key, models.AutoField) and self < key)

    def has_default(self) -> bool:
        """If the key had one, Django would INSERT even a row that was given its old key."""
        return bool(super().has_default()) and not (self.primary_key and self.default is None)

    def get_pk_value_on_save(self, instance: Any) -> None:
        instance._state.adding = True  # also for a copy made by `row.pk = None`
        instance._state.awaits_key = self
        # A row may refer to an earlier one of the same `bulk_create`. Django 6 refuses that before it asks.
        for other in instance._state.fields_cache.values():
            if other is not None and getattr(other._state, "awaits_key", None) is self and other.pk is None:
                self._fill(other)

    def pre_save(self, model_instance: Any, add: bool) -> Any:
        if add and self.primary_key:
            model_instance._state.awaits_key = None
        if add and getattr(model_instance, self.attname) is None:
            self._fill(model_instance)
        if add and self._is_unsaved_in(model_instance):
            return _NewId(self, model_instance)
        return super().pre_save(model_instance, add)

    def _gene_of(self, row: Any) -> int | None:
        return checked_gene(self.gene, getattr(row, self.gene)) if self.gene else None

    def _fill(self, instance: Any) -> None:
        id = ringid.next_id(self._gene_of(instance))
        setattr(instance, self.attname, id)
        instance._state.new_ids = getattr(instance._state, "new_ids", {}) | {self.attname: id}

    def _is_unsaved_in(self, instance: Any) -> bool:
        """Whether the instance holds an ID that this field took, and that no row is known to have."""
        id = getattr(instance._state, "new_ids", {}).get(self.attname)
        return instance._state.adding and id is not None and id == getattr(instance, self.attname)


class _NewId(int):
    """An ID on its way into an INSERT. It acts as an expression, because those are shown the query."""

    contains_aggregate = contains_column_references = contains_over_clause = False
    field: IdField
    instance: Any

    def __new__(cls, field: IdField, instance: Any) -> Self:
        id = super().__new__(cls, getattr(instance, field.attname))
        id.field, id.instance = field, instance
        return id

    def resolve_expression(self, query: Any, *args: Any, **options: Any) -> Self:
        """On a conflict no row gets this ID, so the instance must have its value from the database."""
        if getattr(query, "on_conflict", None):
            only_key_returns = query.on_conflict is OnConflict.UPDATE and not self.field.db_returning
            if self.field.primary_key or (self.instance.pk is None and not only_key_returns):
                setattr(self.instance, self.field.attname, None)
            else:
                delattr(self.instance, self.field.attname)  # deferred: it is loaded when it is read
        return self


def _before_save(instance: Any, raw: bool, **_: Any) -> None:
    if not (raw or hasattr(instance._state, "new_ids")):
        return
    for field in instance._meta.concrete_fields:
        if isinstance(field, IdField) and field.primary_key:
            if field._is_unsaved_in(instance):  # its INSERT failed, perhaps because another row has this key
                setattr(instance, field.attname, None)
            if raw and instance.pk is None:  # a fixture's row, for which Django skips `pre_save`
                field._fill(instance)


def _after_save(instance: Any, **_: Any) -> None:
    vars(instance._state).pop("new_ids", None)


models.signals.pre_save.connect(_before_save)
models.signals.post_save.connect(_after_save)
