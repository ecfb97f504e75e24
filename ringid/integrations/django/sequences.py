"""On PostgreSQL, a key that becomes an `IdField` keeps its sequence, so that older code can still insert."""

from typing import Any

from django.db import models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from ringid import source
from ringid.integrations._extend import extend
from ringid.integrations.django.fields import IdField


@extend(BaseDatabaseSchemaEditor)
def alter_field(usual: Any, editor: Any, model: Any, old: Any, new: Any, strict: bool = False) -> None:
    is_ours = editor.connection.vendor == "postgresql" and old.primary_key and new.primary_key
    if is_ours and isinstance(old, models.AutoField) and isinstance(new, IdField):
        new = _automatic(new)
    elif is_ours and isinstance(old, IdField) and isinstance(new, models.AutoField):
        if not editor._get_sequence_name(model._meta.db_table, old.column):
            usual(editor, model, old, new, strict)  # adds a sequence that starts at 1
            table, column = editor.quote_name(model._meta.db_table), editor.quote_name(new.column)
            sql = f"SELECT setval(pg_get_serial_sequence(%s, %s), max({column})) FROM {table}"
            lowest_id = source.settings().layout.fallback_limit
            editor.execute(f"{sql} WHERE {column} > 0 AND {column} < %s", [table, new.column, lowest_id])
            return
        old = _automatic(old)
    usual(editor, model, old, new, strict)


def _automatic(key: IdField) -> Any:
    field = models.BigAutoField(primary_key=True, db_column=key.db_column, db_comment=key.db_comment)
    field.set_attributes_from_name(key.name)
    field.model = key.model
    return field
