"""Django's app and fields. Migrations name this package and its modules, so they never move."""

from functools import cache
from typing import Any

from ringid.integrations._extras import require

require("django", "django")

from django.db.models import Model  # noqa: E402 - `models` is this app's own module

from ringid.integrations.django import sequences as sequences  # noqa: E402 - it extends migrations
from ringid.integrations.django.fields import IdField  # noqa: E402
from ringid.integrations.django.operations import FillIds, ReplaceKeys  # noqa: E402
from ringid.integrations.django.public import PublicIdField, public_id_converter  # noqa: E402
from ringid.integrations.django.serial import SerialField  # noqa: E402

__all__ = ["FillIds", "IdField", "PublicIdField", "ReplaceKeys", "SerialField", "public_id_converter"]


@cache
def __getattr__(name: str) -> Any:
    """Makes `IdModel` on first use: no model can be defined until Django has loaded its apps."""
    if name != "IdModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    class IdModel(Model):  # type: ignore[misc]
        """An abstract model whose key is an `IdField`."""

        id = IdField()

        class Meta:
            abstract = True

    return IdModel
