"""What the integrations with API frameworks share: which fields hold IDs, and which codec writes them."""

from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.db import models

from ringid.integrations._extend import extend
from ringid.integrations.django.fields import IdField
from ringid.integrations.django.public import PublicIdField
from ringid.public_id import PublicId

Found = tuple[Any, Any] | None  # a model, and one of its fields
# A build tool's package is also called `ninja`.
_INTEGRATIONS = {"rest_framework": "drf", "django_filters": "filters", "ninja.orm": "ninja"}


def load_integrations() -> None:
    """For each framework that is installed, so that none sends an ID as a number."""
    for module, name in _INTEGRATIONS.items():
        if find_spec(module.partition(".")[0]) and find_spec(module):
            import_module(f"ringid.integrations.{name}")


@lru_cache(4096)  # every serializer asks, for each of its fields
def find(model: Any, path: str) -> Found:
    """The field behind an attribute such as `pk`, `order_set`, `user_id` or `user.id`."""
    name, _, rest = path.replace("__", ".").partition(".")
    meta = model._meta
    known = {each.get_accessor_name(): each for each in meta.related_objects} | {"pk": meta.pk}
    for each in (*meta.concrete_fields, *meta.many_to_many):
        known[each.name] = known[each.attname] = each
    if not (field := known.get(name)) or (rest and not field.related_model):
        return None
    return find(field.related_model, rest) if rest else (model, field)


def _keys_from(model: Any, field: Any) -> list[tuple[Any, Any]]:
    """The field, the key that it refers to, and so on, each with its model."""
    if not (related := field.related_model):
        return [(model, field)]
    key = field.target_field if isinstance(field, models.ForeignKey) else related._meta.pk
    return [(model, field), *_keys_from(related, key)]


def holds_ids(field: Any) -> bool:
    return isinstance(_keys_from(None, field)[-1][1], IdField)


def codec_of(model: Any, field: Any) -> PublicId | None:
    """The codec of the public ID that stands for a field's value. A reference prefers its target's."""
    own, *targets = _keys_from(model, field)
    for owner, key in (*targets, own):
        same = (key, owner._meta.pk) if getattr(key, "primary_key", False) else (key,)  # a parent's key
        for each in owner._meta.private_fields:
            if isinstance(each, PublicIdField) and each.source_field in same:
                return each.codec
    return None


def secret_of(found: Found) -> PublicId | None:
    """The field's codec, if it encrypts."""
    return codec if found and (codec := codec_of(*found)) and codec._ciphers else None


@extend(models.Model)
def __str__(usual: Any, row: Any) -> Any:
    """Django's own shows the key, and ends up in labels and in `StringRelatedField`."""
    codec = isinstance(row.pk, int) and secret_of(find(row._meta.model, "pk"))
    return codec.encode(row.pk) if codec else usual(row)
