"""Migration operations that give IDs to existing rows.

Each batch is a transaction, and takes only rows that still lack an ID. So in a migration with
`atomic = False`, a run that was stopped goes on where it left off.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from typing import Any

from django.db import DataError, models, transaction
from django.db.backends.utils import strip_quotes, truncate_name
from django.db.migrations.operations.base import Operation
from django.db.models.expressions import RawSQL
from django.utils import timezone

import ringid
from ringid import source
from ringid._util.values import MILLISECOND, show
from ringid.errors import InvalidRequest
from ringid.integrations.django.fields import IdField
from ringid.integrations.django.references import references_to
from ringid.integrations.django.serial import SerialField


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
        rest = every = rows.filter(**lacking).order_by("pk").values_list(*needed, named=True)
        while batch := list(rest[: self.batch_size]):
            if self.time_from:
                yield list(_ids_at(self.time_from, batch, field, rows).items())
            else:
                yield [(ringid.next_id(field._gene_of(row)), row.pk) for row in batch]
            rest = every.filter(pk__gt=batch[-1].pk)


class FillIds(_InBatches):
    """Give an ID to each row in which the `IdField` called `name` is null, or a `SerialField`'s number.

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
        if isinstance(field, SerialField):
            return field.fill(rows, self.batch_size, self.time_from)
        (table, column), key_column = _names(connection, field), connection.ops.quote_name(key.column)
        sql = f"UPDATE {table} SET {column} = %s WHERE {key_column} = %s AND {column} IS NULL"
        _analyse(connection, field)
        for batch in self._batches(rows, field, **{self.name: None}):
            with transaction.atomic(connection.alias), connection.cursor() as cursor:
                cursor.executemany(sql, [(id, key.get_db_prep_value(pk, connection)) for id, pk in batch])


class ReplaceKeys(_InBatches):
    """Replace a model's auto-increment keys with IDs, in its table and in every reference to it.

    The table `<table>_old_keys` keeps each `old_key` with its `id`. `keep_in` names a field that also
    receives the old key. `time_from` is as in `FillIds`.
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
        meta, quote = rows.model._meta, connection.ops.quote_name
        name = truncate_name(f"{strip_quotes(meta.db_table)}_old_keys", connection.ops.max_name_length())
        old_keys, lowest_id = quote(name), source.settings().layout.fallback_limit
        references = references_to(meta.pk, rows.db, self.allow_migrate_model) if rows.exists() else []
        keep = meta.get_field(self.keep_in) if self.keep_in else None
        # MySQL checks a foreign key at each statement, and the others only at the end.
        can_defer = connection.features.can_defer_constraint_checks
        with (
            nullcontext() if can_defer else connection.constraint_checks_disabled(),
            connection.cursor() as db,
        ):
            db.execute(f"CREATE TABLE IF NOT EXISTS {old_keys} (old_key bigint PRIMARY KEY, id bigint)")
            for field, _ in references:
                _analyse(connection, field)
            for batch in self._batches(rows, meta.pk, pk__lt=lowest_id):
                keys = [key for _, key in batch]
                with transaction.atomic(rows.db):
                    pairs = ", ".join(f"({key:d}, {id:d})" for id, key in batch)
                    db.execute(f"INSERT INTO {old_keys} VALUES {pairs}")
                    for field, condition in references:
                        _replace(db, field, condition, keys, old_keys, keep if field == meta.pk else None)


def _names(connection: Any, field: Any) -> list[str]:
    return [connection.ops.quote_name(name) for name in (field.model._meta.db_table, field.column)]


def _analyse(connection: Any, field: Any) -> None:
    """PostgreSQL knows nothing of a new or widened column, and would read the whole table for each batch."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE {} ({})".format(*_names(connection, field)))


def _replace(cursor: Any, field: Any, condition: str, keys: list[int], old_keys: str, keep: Any) -> None:
    """One UPDATE that puts its ID in place of each of these keys, and the key in the field `keep`."""
    table, column = _names(cursor.db, field)
    is_text = isinstance(field, models.CharField | models.TextField)
    listed = ", ".join(f"'{key:d}'" if is_text else f"{key:d}" for key in keys)
    number = f"CAST({table}.{column} AS {models.BigIntegerField().cast_db_type(cursor.db)})"
    id = f"SELECT id FROM {old_keys} WHERE old_key = {number}"
    changes = f"{column} = ({id})"
    if keep:  # first, since MySQL assigns from left to right
        changes = f"{cursor.db.ops.quote_name(keep.column)} = {column}, {changes}"
    try:
        cursor.execute(f"UPDATE {table} SET {changes} WHERE {column} IN ({listed}) {condition}")
    except DataError as error:
        raise InvalidRequest(f"{field} cannot hold an ID: widen its column, and migrate again") from error


def _ids_at(time_from: str, batch: list[Any], field: IdField, rows: Any) -> dict[int, Any]:
    """Each row's key, by the ID for its time. A row whose ID is taken moves on to the next tick."""
    layout, keys = source.settings().layout, {}
    tick = layout.tick_ms * MILLISECOND
    waiting = [(row, _with_zone(getattr(row, time_from))) for row in batch]
    while waiting:
        wanted = [(row, _id_at(layout, time, row, field)) for row, time in waiting]
        listed = RawSQL(", ".join(f"{id:d}" for _, id in wanted), ())  # Django is slow over each parameter
        holding = rows.filter(**{f"{field.name}__in": listed})
        taken, waiting = set(holding.values_list(field.name, flat=True)), []
        for row, id in wanted:
            if id in taken or id in keys:
                waiting.append((row, layout.decode(id).time + tick))
            else:
                keys[id] = row.pk
    return keys


def _id_at(layout: ringid.Layout, time: Any, row: Any, field: IdField) -> int:
    try:
        return layout.id_at(time, row.pk, field._gene_of(row))
    except InvalidRequest as error:
        raise InvalidRequest(f"{field.model._meta.label} with the key {show(row.pk)}: {error}") from None


def _with_zone(time: Any) -> Any:
    """With `USE_TZ = False`, Django keeps local times, which `id_at` would read as UTC."""
    return timezone.make_aware(time) if isinstance(time, datetime) and timezone.is_naive(time) else time
