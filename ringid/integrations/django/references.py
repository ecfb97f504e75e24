"""Finds the columns that hold a model's keys, for a migration that changes them."""

from collections.abc import Callable, Iterator
from typing import Any

from django.apps import apps
from django.db import connections


def references_to(key: Any, alias: str, is_here: Callable[[str, Any], bool]) -> list[tuple[Any, str]]:
    """Each field that holds `key`, and SQL to add to a WHERE clause if only some of its rows do.

    A migration's models show no generic relations and no histories, so today's models are asked for those.
    """
    linked = list(_linked_to(key))
    then = {model._meta.label_lower: model for model in key.model._meta.apps.get_models()}
    keyed = {label for label, model in then.items() if model._meta.pk in linked}  # also subclasses, proxies
    found = [(field, "") for field in linked if is_here(alias, field.model)]
    for today in apps.get_models():
        if not (model := then.get(today._meta.label_lower)) or not is_here(alias, model):
            continue
        fields = {field.name: field for field in model._meta.local_concrete_fields}
        tracked = getattr(today, "tracked_fields", ())  # django-simple-history's
        if key.name in fields and str(key) in map(str, tracked):
            found.append((fields[key.name], ""))
        for kind, name in _generic_keys(getattr(today, "instance_type", today)):  # a history's own model
            is_held = name in fields and hasattr(today, kind)
            if is_held and (condition := _rows_about(keyed, today._meta.get_field(kind), alias)):
                found.append((fields[name], condition))
    return found


def _linked_to(field: Any) -> Iterator[Any]:
    """The field, the foreign keys to it, and the foreign keys to those."""
    yield field
    for relation in field.model._meta.get_fields(include_parents=False, include_hidden=True):
        is_reverse = relation.auto_created and not relation.concrete and not relation.many_to_many
        if is_reverse and relation.field.concrete and relation.field.target_field == field:
            yield from _linked_to(relation.field)


def _generic_keys(model: Any) -> list[tuple[str, str]]:
    """The names of a content type's field, and of the key that goes with it."""
    if model._meta.label == "admin.LogEntry":
        return [("content_type", "object_id")]
    return [
        (each.ct_field, each.fk_field) for each in model._meta.private_fields if hasattr(each, "fk_field")
    ]


def _rows_about(labels: set[str], kind: Any, alias: str) -> str | None:
    rows = kind.model._base_manager.using(alias).order_by()
    used = rows.values_list(kind.attname, f"{kind.name}__app_label", f"{kind.name}__model").distinct()
    ids = ", ".join(f"{id:d}" for id, app, model in used if f"{app}.{model}" in labels)
    return f"AND {connections[alias].ops.quote_name(kind.column)} IN ({ids})" if ids else None
