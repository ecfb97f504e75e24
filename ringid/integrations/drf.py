"""Importing this makes keys and references strings in the serializers of Django REST framework.

The integer behind an encrypted public ID then goes out only where a serializer names it.
"""

from typing import Any

from ringid._util.values import read_id
from ringid.errors import InvalidId
from ringid.integrations._extend import extend
from ringid.integrations._extras import require
from ringid.public_id import PublicId

require("rest_framework", "drf")

from rest_framework import serializers  # noqa: E402
from rest_framework.exceptions import NotFound  # noqa: E402
from rest_framework.pagination import CursorPagination  # noqa: E402

from ringid.integrations.django import IdField  # noqa: E402
from ringid.integrations.django.apis import Found, codec_of, find, holds_ids, secret_of  # noqa: E402

__all__ = ["IdModelSerializer", "IdStringField", "PublicIdStringField"]


class IdStringField(serializers.CharField):  # type: ignore[misc]
    """An `int` in Python and a string in JSON. It accepts a string or an integer."""

    def __init__(self, *, min_value: object = None, max_value: object = None, **options: Any) -> None:
        super().__init__(**options)  # DRF passes a BIGINT's bounds, which every ID keeps to

    def to_internal_value(self, data: object) -> int:
        try:
            return read_id(data)
        except InvalidId as error:
            raise serializers.ValidationError(str(error), code="invalid") from None


class PublicIdStringField(serializers.CharField):  # type: ignore[misc]
    """An `int` in Python and a public ID in JSON. It accepts no number, which a caller could guess."""

    def __init__(self, codec: PublicId, **options: Any) -> None:
        self.codec = codec
        super().__init__(**options)

    def to_internal_value(self, data: Any) -> int:
        try:
            return self.codec.decode(data)
        except InvalidId as error:
            raise serializers.ValidationError(str(error), code="invalid") from None

    def to_representation(self, value: int) -> str:
        return self.codec.encode(value)


class IdModelSerializer(serializers.ModelSerializer):  # type: ignore[misc]
    """A `ModelSerializer` whose import makes sure that this module is loaded."""


serializers.ModelSerializer.serializer_field_mapping[IdField] = IdStringField


def get_fields(usual: Any, serializer: Any) -> Any:
    fields, meta = usual(serializer), getattr(serializer, "Meta", None)
    model = serializer.Meta.model if isinstance(serializer, serializers.ModelSerializer) else None
    lists_fields = isinstance(getattr(meta, "fields", None), list | tuple)
    for name, field in list(fields.items()):
        found, is_declared = model and find(model, field.source or name), name in serializer._declared_fields
        if isinstance(relation := getattr(field, "child_relation", field), serializers.RelatedField):
            _refer_by_string(relation, found, is_declared)
        elif found and type(field) is serializers.ReadOnlyField:  # as for a name such as `user_id`
            fields[name] = _string_for(found, is_declared, **field._kwargs | {"read_only": True}) or field
        elif found and not (lists_fields or is_declared or found[1].is_relation) and secret_of(found):
            del fields[name]
    return fields


extend(serializers.Serializer)(get_fields)
extend(serializers.ModelSerializer)(get_fields)


def _string_for(found: Found, wants_digits: bool, **options: Any) -> Any:
    if found and not wants_digits and (codec := codec_of(*found)):
        return PublicIdStringField(codec, **options)
    return IdStringField(**options) if found and holds_ids(found[1]) else None


def _refer_by_string(relation: Any, found: Found, is_declared: bool) -> None:
    if not (model := getattr(relation.queryset, "model", None) or (found and found[1].related_model)):
        return
    key = find(model, getattr(relation, "slug_field", "pk"))
    if isinstance(relation, serializers.PrimaryKeyRelatedField) and relation.pk_field is None:
        string = relation.pk_field = _string_for(found or key, False)
    elif type(relation) is serializers.SlugRelatedField and (string := _string_for(key, is_declared)):
        read, write = relation.to_internal_value, relation.to_representation
        relation.to_internal_value = lambda data: read(string.to_internal_value(data))
        relation.to_representation = lambda row: (id := write(row)) and string.to_representation(id)
    else:
        return
    if isinstance(string, PublicIdStringField) and "{" in relation.error_messages["does_not_exist"]:
        relation.error_messages["does_not_exist"] = "No object has this ID."  # DRF's shows the number


@extend(CursorPagination)
def paginate_queryset(usual: Any, pages: Any, queryset: Any, *args: Any, **options: Any) -> Any:
    pages._ringid_model = queryset.model
    return usual(pages, queryset, *args, **options)


def _convert(pages: Any, cursor: Any, method: str) -> Any:
    """A cursor shows the value by which the rows are ordered."""
    model = getattr(pages, "_ringid_model", None)
    if model and cursor and cursor.position is not None:
        codec = secret_of(find(model, pages.ordering[0].lstrip("-")))
        return cursor._replace(position=str(getattr(codec, method)(cursor.position))) if codec else cursor
    return cursor


@extend(CursorPagination)
def encode_cursor(usual: Any, pages: Any, cursor: Any) -> Any:
    return usual(pages, _convert(pages, cursor, "encode"))


@extend(CursorPagination)
def decode_cursor(usual: Any, pages: Any, request: Any) -> Any:
    try:
        return _convert(pages, usual(pages, request), "decode")
    except InvalidId:
        raise NotFound(pages.invalid_cursor_message) from None
