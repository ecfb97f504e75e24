"""Importing this makes django-filter take a public ID, and no number, for a key that has one."""

from typing import Any

from ringid.errors import InvalidId
from ringid.integrations._extend import extend
from ringid.integrations._extras import require
from ringid.public_id import PublicId

require("django_filters", "filters")

from django import forms  # noqa: E402
from django_filters import filters, filterset, widgets  # noqa: E402

from ringid.integrations.django.apis import codec_of, secret_of  # noqa: E402

__all__ = ["PublicIdFilter"]


class _PublicIdInput(forms.CharField):  # type: ignore[misc]
    def __init__(self, codec: PublicId, **options: Any) -> None:
        self.codec = codec
        super().__init__(**options)

    def clean(self, value: Any) -> int | None:
        try:
            return self.codec.decode(text) if (text := super().clean(value)) else None
        except InvalidId as error:
            raise forms.ValidationError(str(error), code="invalid") from None


class PublicIdFilter(filters.Filter):  # type: ignore[misc]
    """Compares a key, or a reference to one, with the ID in a public ID."""

    field_class = _PublicIdInput

    def __init__(self, codec: PublicId, **options: Any) -> None:
        super().__init__(codec=codec, **options)


class _AnyOf(filters.BaseInFilter, PublicIdFilter):  # type: ignore[misc]
    pass


@extend(filterset.BaseFilterSet)
def filter_for_lookup(usual: Any, cls: type, field: Any, lookup: str) -> Any:
    codec = codec_of(field.model, field) if hasattr(field, "model") else None  # a transform's has none
    if not codec or lookup == "isnull" or not (field.is_relation or secret_of((field.model, field))):
        return usual(cls, field, lookup)
    if lookup == "exact" and (field.many_to_many or field.one_to_many):
        repeated = {"lookup_expr": "in", "widget": widgets.QueryArrayWidget, "distinct": True}
        return _AnyOf, {"codec": codec, **repeated}
    return _AnyOf if lookup in ("in", "range") else PublicIdFilter, {"codec": codec}
