"""Migration operations that give IDs to existing rows.

Each batch is a transaction, and takes only rows that still lack an ID. So in a migration with
`atomic = False`, a run that was stopped goes on where it left off.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.migrations.operations.base import Operation
from django.utils import timezone

import ringid
from ringid import source
from ringid._util.values import MILLISECOND, show
from ringid.errors import InvalidRequest
from ringid.integrations._genes import checked_gene
from ringid.integrations.django.fields import IdField


class _InBatches(Operation):  # type: ignore[misc]
    atomic = False
    reduces_to_sql = False

    def __init__(self, model_name: str, time_from: str | None, batch_size: int) -> None:
        if not isinstance(batch_size, int) or batch_size < 1:
            raise InvalidRequest(f"batch_size is {show(batch_size)}: expected a whole number of at least 1")
        self.model_name, self.time_from, self.batch_size = model_name, time_from, batch_size

    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        from_state.clear_delayed_apps_cache()  # or some references to the model may be missing
        model = from_state.apps.get_model(app_label, self.model_name)
        if self.allow_migrate_model(schema_editor.connection.alias, model):
            self._run(model._base_manager.using(schema_editor.connection.alias), schema_editor.connection)

    def _run(self, rows: Any, connection: Any) -> None:
        raise NotImplementedError

    def _batches(self, rows: Any, field: Any, **lacking: Any) -> Iterator[list[tuple[int, Any]]]:
        """Lists of a new ID and the present key, for the rows that the filter `lacking` finds."""
        if not isinstance(field, IdField):
            raise InvalidRequest(f"{field} is a {type(field).__name__}: make it an IdField first")
        needed = filter(None, ("pk", self.time_from, field.gene))
        rest = every = rows.filter(**lacking).order_by("pk").only(*needed)
        while batch := list(rest[: self.batch_size]):
            if self.time_from:
                yield list(_ids_at(self.time_from, batch, field, rows).items())
            else:
                yield [(field._new_id(row), row.pk) for row in batch]
            rest = every.filter(pk__gt=batch[-1].pk)


class FillIds(_InBatches):
    """Give an ID to each row in which the `IdField` called `name` is null.

    With `time_from`, the ID is `Layout.id_at` of that field and the row's key, and no store is needed.
    """

    def __init__(
        self, model_name: str, name: str, *, time_from: str | None = None, batch_size: int = 1000
    ) -> None:
        super().__init__(model_name, time_from, batch_size)
        self.name = name

    def describe(self) -> str:
        return f"Fill {self.name} on {self.model_name} with IDs"

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        pass

    def _run(self, rows: Any, connection: Any) -> None:
        field, key = rows.model._meta.get_field(self.name), rows.model._meta.pk
        sql = f"{_update(connection, field, key)} AND {connection.ops.quote_name(field.column)} IS NULL"
        for batch in self._batches(rows, field, **{self.name: None}):
            with transaction.atomic(connection.alias), connection.cursor() as cursor:
                cursor.executemany(sql, [(id, key.get_db_prep_value(pk, connection)) for id, pk in batch])


class ReplaceKeys(_InBatches):
    """Replace a model's auto-increment keys with IDs, in its table and in every foreign key to it.

    `time_from` is as in `FillIds`. `keep_in` names a field that receives the old key.
    """

    reversible = False

    def __init__(
        self,
        model_name: str,
        *,
        time_from: str | None = None,
        keep_in: str | None = None,
        batch_size: int = 1000,
    ) -> None:
        super().__init__(model_name, time_from, batch_size)
        self.keep_in = keep_in

    def describe(self) -> str:
        return f"Replace the keys of {self.model_name} with IDs"

    def _run(self, rows: Any, connection: Any) -> None:
        meta = rows.model._meta
        holders = [each for each in _holders_of(meta.pk) if self.allow_migrate_model(rows.db, each.model)]
        lowest_id = source.settings().layout.fallback_limit
        # MySQL checks a foreign key at each statement, and the others only at the end.
        can_defer = connection.features.can_defer_constraint_checks
        with nullcontext() if can_defer else connection.constraint_checks_disabled():
            for batch in self._batches(rows, meta.pk, pk__lt=lowest_id):
                with transaction.atomic(connection.alias), connection.cursor() as cursor:
                    if self.keep_in:
                        keep = _update(connection, meta.get_field(self.keep_in), meta.pk)
                        cursor.executemany(keep, [(old, old) for _, old in batch])
                    for field in holders:
                        cursor.executemany(_update(connection, field, field), batch)


def _ids_at(time_from: str, batch: list[Any], field: IdField, rows: Any) -> dict[int, Any]:
    """Each row's key, by the ID for its time. A row whose ID is taken moves on to the next tick."""
    layout, keys = source.settings().layout, {}
    tick = layout.tick_ms * MILLISECOND
    waiting = [(row, _with_zone(getattr(row, time_from))) for row in batch]
    while waiting:
        wanted = [(row, _id_at(layout, time, row, field)) for row, time in waiting]
        holding = rows.filter(**{f"{field.name}__in": [id for _, id in wanted]})
        taken, waiting = set(holding.values_list(field.name, flat=True)), []
        for row, id in wanted:
            if id in taken or id in keys:
                waiting.append((row, layout.decode(id).time + tick))
            else:
                keys[id] = row.pk
    return keys


def _id_at(layout: ringid.Layout, time: Any, row: Any, field: IdField) -> int:
    try:
        gene = checked_gene(field.gene, getattr(row, field.gene)) if field.gene else None
        return layout.id_at(time, row.pk, gene)
    except InvalidRequest as error:
        raise InvalidRequest(f"{row._meta.label} with the key {show(row.pk)}: {error}") from None


def _with_zone(time: Any) -> Any:
    """With `USE_TZ = False`, Django keeps local times, which `id_at` would read as UTC."""
    return timezone.make_aware(time) if isinstance(time, datetime) and timezone.is_naive(time) else time


def _holders_of(field: Any) -> Iterator[Any]:
    """The field, the foreign keys to it, and the foreign keys to those."""
    yield field
    for relation in field.model._meta.get_fields(include_parents=False, include_hidden=True):
        is_reverse = relation.auto_created and not relation.concrete and not relation.many_to_many
        if is_reverse and relation.field.concrete and relation.field.target_field == field:
            yield from _holders_of(relation.field)


def _update(connection: Any, field: Any, where: Any) -> str:
    """`bulk_update` cannot change a key."""
    names = (field.model._meta.db_table, field.column, where.column)
    return "UPDATE {} SET {} = %s WHERE {} = %s".format(*map(connection.ops.quote_name, names))
