"""Public IDs in models, queries and URLs."""

from importlib import import_module
from typing import Any

from django.core.exceptions import EmptyResultSet, FieldError
from django.db import models
from django.db.models import lookups
from django.db.models.expressions import Col

from ringid.integrations._public import NO_ROW, id_to_find
from ringid.public_id import PublicId

# The admin searches with `iexact` and `icontains`. A part of a public ID is no ID, so both need it whole.
_LOOKUPS = {"exact": "exact", "iexact": "exact", "icontains": "exact", "in": "in", "isnull": "isnull"}
_LOOKUPS |= {name: name for name in ("gt", "gte", "lt", "lte")}  # in the order of the IDs, for pages


class PublicIdField(models.CharField):  # type: ignore[misc]
    """The public ID of the field `source`. It has no column, and migrations never see it."""

    description = "Public ID"

    def __init__(self, codec: PublicId, *, source: str = "pk", **options: Any) -> None:
        self.codec, self.source = codec, source
        self._first_model: Any = None
        super().__init__(**options | {"editable": False, "blank": True})

    def get_attname_column(self) -> tuple[str, None]:
        return self.get_attname(), None

    def contribute_to_class(self, cls: Any, name: str, private_only: bool = True) -> None:
        import_module("ringid.integrations.django.queries")  # only a project with public IDs needs it
        super().contribute_to_class(cls, name, private_only=True)
        setattr(cls, name, property(self._read, self._write))
        if not cls._meta.abstract:
            # "pk" keeps its first meaning in a copy of this field, such as the one in a history table.
            self._first_model = self._first_model or cls
            models.signals.class_prepared.connect(self._find_source, sender=cls)

    def _find_source(self, sender: Any, **_: Any) -> None:
        name = self._first_model._meta.pk.name if self.source == "pk" else self.source
        self.source_field = sender._meta.get_field(name)
        self.model = self.source_field.model  # queries then join the table that has the column
        self.null, self.unique = self.source_field.null, self.source_field.unique

    def _read(self, instance: Any) -> str | None:
        return self.from_db_value(getattr(instance, self.source_field.attname))

    def _write(self, instance: Any, value: object) -> None:
        """`full_clean`, and code that copies every field, write back what they have read."""
        if value != self._read(instance):
            raise AttributeError(f"{self.name} follows from {self.source_field.name}, and cannot be set")

    def get_col(self, alias: str, output_field: Any = None) -> Any:
        return Col(alias, self.source_field, self)

    def get_lookup(self, lookup_name: str) -> Any:
        return super().get_lookup(_LOOKUPS[lookup_name]) if lookup_name in _LOOKUPS else None

    def get_transform(self, lookup_name: str) -> Any:
        """Django asks this for every name that is no lookup."""
        raise FieldError(
            f"{self.name}__{lookup_name} cannot work, since the database holds the integer and not the "
            f"string: give a whole public ID to one of {', '.join(_LOOKUPS)}"
        )

    def get_prep_value(self, value: object) -> int | None:
        return id_to_find(self.codec, value)

    def from_db_value(self, value: int | None, *_: Any) -> str | None:
        return None if value is None else self.codec.encode(value)


class _Above:
    """Every row lies above the number that stands for a malformed string, which must find none."""

    def process_rhs(self: Any, *args: Any) -> Any:
        if self.rhs == NO_ROW:
            raise EmptyResultSet
        return super().process_rhs(*args)  # type: ignore[misc]


PublicIdField.register_lookup(type("Above", (_Above, lookups.GreaterThan), {}))
PublicIdField.register_lookup(type("AtOrAbove", (_Above, lookups.GreaterThanOrEqual), {}))


def public_id_converter(codec: PublicId) -> type:
    """A class for `register_converter`. A view gets the ID, and `reverse` takes the ID or the public ID."""

    class PublicIdConverter:
        regex = "[0-9A-Za-z_]+"  # `InvalidId` is a `ValueError`, which Django takes for no match

        def to_python(self, value: str) -> int:
            return codec.decode(value)

        def to_url(self, value: int | str) -> str:
            return codec.encode(codec.decode(value) if isinstance(value, str) else value)

    return PublicIdConverter
