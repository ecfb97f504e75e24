"""The app's system checks."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.core import checks
from django.db import models

from ringid import configured
from ringid._util.urls import scheme_of
from ringid.counters.serial import Serial
from ringid.errors import ConfigError
from ringid.integrations.django.apis import holds_ids
from ringid.settings import Settings
from ringid.stores import open_store


def check_settings(**_: Any) -> Iterator[Any]:
    try:
        if not (settings := Settings.load(**configured.arguments())).names_servers:
            open_store(settings)  # it connects to nothing
    except ConfigError as error:
        yield checks.Error(str(error), id="ringid.E001")


def check_deployment(**_: Any) -> Iterator[Any]:
    for name in () if any(check_settings()) else ("url", "segments_url"):
        if scheme_of(getattr(Settings.load(**configured.arguments()), name) or "") == "memory":
            yield checks.Error(
                f"{name} is memory://, so processes repeat each other's IDs.", id="ringid.E002"
            )


def check_models(**_: Any) -> Iterator[Any]:
    fields = [field for model in apps.get_models() for field in model._meta.get_fields(include_parents=False)]
    has_ids = any(holds_ids(model._meta.pk) for model in apps.get_models())
    for field in fields:
        if isinstance(getattr(getattr(field, "default", None), "__self__", None), Serial):
            message = "A migration cannot hold a Serial as a default, and each empty form would use a number."
            yield checks.Error(message, "Make it a SerialField.", field, "ringid.E003")
        if not (has_ids and hasattr(field, "fk_field")):  # what follows is for a GenericForeignKey
            continue
        column = next((each for each in field.model._meta.fields if each.name == field.fk_field), None)
        if isinstance(column, models.IntegerField) and not isinstance(column, models.BigIntegerField):
            targets = [each.model._meta for each in fields if _generic_table(each) is field.model]
            hint = "Make it a BigIntegerField, or use a model of your own that has one."
            if labels := ", ".join(each.label for each in targets if holds_ids(each.pk)):
                yield checks.Error(f"It is too small for the keys of {labels}.", hint, column, "ringid.E004")
            elif not targets and field.model._meta.app_label != "taggit":  # whose relations are declared
                yield checks.Warning("It is too small for an IdField's keys.", hint, column, "ringid.W001")


def _generic_table(field: Any) -> Any:
    """The model through which a `GenericRelation` or django-taggit's manager leads."""
    return field.related_model if hasattr(field, "object_id_field_name") else getattr(field, "through", None)
