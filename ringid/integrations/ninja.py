"""Importing this makes keys and references strings in django-ninja's `ModelSchema`."""

from typing import Annotated, Any

from ringid.errors import InvalidId
from ringid.integrations._extend import extend
from ringid.integrations._extras import require

require("ninja", "ninja")

from ninja import pagination  # noqa: E402
from ninja.errors import ValidationError  # noqa: E402
from ninja.orm import factory  # noqa: E402
from pydantic import BeforeValidator  # noqa: E402

from ringid.integrations.django.apis import find, holds_ids, secret_of  # noqa: E402
from ringid.integrations.pydantic import Id, Public  # noqa: E402


class _Secret(Public):
    """One schema may serve both ways, so it takes an integer from a row and none from a request."""

    def _read(self, value: Any, info: Any) -> int:
        is_request = info.context and "request" in info.context and "response_status" not in info.context
        return self.codec.decode(value) if is_request else super()._read(value, info)


@extend(factory)
def get_schema_field(usual: Any, field: Any, *, depth: int = 0, **options: Any) -> Any:
    kind, about = usual(field, depth=depth, **options)
    codec = secret_of((field.model, field))
    if (field.is_relation and depth > 0) or not (codec or holds_ids(field)):
        return kind, about
    kind = Annotated[int, _Secret(codec, accept_int=True)] if codec else Id
    if field.many_to_many or field.one_to_many:
        kind = list[Annotated[kind, BeforeValidator(lambda row: getattr(row, "pk", row))]]  # type: ignore[valid-type]
    return kind | None if about.default is None else kind, about


if hasattr(pagination, "CursorPagination"):  # older releases have none

    @extend(pagination.CursorPagination)
    def _get_position(usual: Any, pages: Any, row: Any) -> Any:
        codec = secret_of(find(row._meta.model, pages._order_attribute)) if hasattr(row, "_meta") else None
        return codec.encode(usual(pages, row)) if codec else usual(pages, row)

    @extend(pagination.CursorPagination)
    def _find_position(usual: Any, pages: Any, rows: Any, cursor: Any) -> Any:
        if cursor.p is not None and (codec := secret_of(find(rows.model, pages._order_attribute))):
            try:
                cursor = cursor.model_copy(update={"p": codec.decode(cursor.p)})
            except InvalidId:
                raise ValidationError([{"cursor": "Invalid Cursor"}]) from None
        return usual(pages, rows, cursor)
