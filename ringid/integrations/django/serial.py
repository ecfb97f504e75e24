"""`SerialField`: a document's number, taken in one transaction with the row's INSERT, so that none is lost.

Django opens no transaction for a single INSERT, and tells a field neither of the database nor of a failure.
So the first `SerialField` wraps `QuerySet._insert`, through which both `save` and `bulk_create` go.
"""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from datetime import date, datetime, tzinfo
from itertools import product
from typing import Any

from django.apps import apps
from django.core import checks
from django.db import connections, models, transaction
from django.utils import timezone

from ringid._util.values import MAX_ID
from ringid.counters.pattern import Pattern
from ringid.counters.serial import Serial
from ringid.errors import InvalidId, InvalidRequest
from ringid.integrations.django.fields import IdField

_OPTIONS = {"unique": True, "editable": False, "blank": True}
_django_insert = models.QuerySet._insert


class SerialField(models.CharField):  # type: ignore[misc]
    """The next number of `pattern`, for the date in the field `date_from` or else for today, in `zone`."""

    description = "Serial number"
    non_db_attrs = (*models.CharField.non_db_attrs, "pattern", "date_from", "zone")

    def __init__(
        self, pattern: str, *, date_from: str | None = None, zone: str | tzinfo | None = None, **options: Any
    ) -> None:
        self.pattern, self.date_from, self.zone = pattern, date_from, zone
        self.serial = Serial(pattern, zone or timezone.get_default_timezone())
        longest = len(Pattern(pattern).format(date.max, MAX_ID))
        super().__init__(**_OPTIONS | {"max_length": longest} | options)

    def deconstruct(self) -> tuple[str, str, list[Any], dict[str, Any]]:
        name, path, args, options = super().deconstruct()
        options |= {"unique": self._unique, "editable": self.editable, "blank": self.blank}
        options |= {"date_from": self.date_from, "zone": getattr(self.zone, "key", self.zone)}
        usual = (_OPTIONS | {"date_from": None, "zone": None}).items()
        unusual = dict(each for each in options.items() if each not in usual)
        path = "ringid.integrations.django.SerialField" if type(self) is SerialField else path
        return name, path, args, {"pattern": self.pattern} | unusual

    def contribute_to_class(self, cls: Any, name: str, **options: Any) -> None:
        # A copy of a table's field, such as the one in a history table, only holds that table's numbers.
        self.takes_numbers = not hasattr(self, "model") or self.model._meta.abstract
        super().contribute_to_class(cls, name, **options)
        models.QuerySet._insert = _insert

    def check(self, **options: Any) -> list[Any]:
        found: list[Any] = super().check(**options)
        if not apps.is_installed("ringid.integrations.django"):
            message = "A SerialField needs 'ringid.integrations.django' in INSTALLED_APPS."
            found.append(checks.Error(message, obj=self, id="ringid.E005"))
        dates = [each.name for each in self.model._meta.fields if isinstance(each, models.DateField)]
        if self.takes_numbers and self.date_from not in (None, *dates):
            found.append(checks.Error("date_from must name a date field.", obj=self, id="ringid.E006"))
        return found

    def fill(self, rows: Any, batch_size: int, time_from: str | None) -> None:
        """Number the rows that lack a number, by their dates and then their keys."""
        self._cover(rows.values_list(self.name, flat=True).iterator(), rows.db)
        lacking = rows.filter(models.Q(**{self.name: ""}) | models.Q(**{self.name: None}))
        lacking = lacking.order_by(*filter(None, (time_from or self.date_from, "pk")))
        keys = list(lacking.values_list("pk", flat=True))
        for start in range(0, len(keys), batch_size):
            with transaction.atomic(rows.db):
                for row in lacking.filter(pk__in=keys[start : start + batch_size]).select_for_update():
                    rows.filter(pk=row.pk).update(**{self.name: self._take(row, rows.db)})

    def _take(self, row: Any, using: str) -> str:
        day = None
        if self.date_from:
            source = row._meta.get_field(self.date_from)
            if not isinstance(day := source.value_from_object(row), date | str):
                raise InvalidRequest(f"{self} takes its date from {self.date_from}, which holds none yet")
            if isinstance(day := source.to_python(day), datetime) and timezone.is_naive(day):
                day = day.replace(tzinfo=timezone.get_default_timezone())
        while True:  # a number that was given by hand would fail, be given back, and fail again for ever
            number = self.serial.next(date=day, connection=connections[using])
            if not (self.unique and self.model._base_manager.using(using).filter(**{self.name: number})):
                return number

    def _cover(self, texts: Iterable[str | None], using: str) -> None:
        """Raise the counters to these numbers, which came without them."""
        pattern, highest = Pattern(self.pattern), dict[str, int]()
        for text in filter(None, texts):
            with suppress(InvalidId):
                day, number = pattern.read(text)
                if pattern.format(day, number) == text:
                    highest[pattern.name(day)] = max(number, highest.get(pattern.name(day), 0))
        with transaction.atomic(using, savepoint=False):
            for counter in highest.items():
                apps.get_model("ringid.SerialCounter")(*counter).save_base(raw=True, using=using)


def _insert(rows: Any, objs: Any, fields: Any, *args: Any, **options: Any) -> Any:
    if not (serials := [each for each in fields if isinstance(each, SerialField) and each.takes_numbers]):
        return _django_insert(rows, objs, fields, *args, **options)
    using, is_raw = options.get("using") or rows.db, options.get("raw", False)
    with transaction.atomic(using, savepoint=False):
        if not is_raw:
            for field, row in product((each for each in fields if isinstance(each, IdField)), objs):
                field.pre_save(row, True)  # any wait for the store comes before the counter is locked
            dates = {each.date_from for each in serials}
            fields = [_settled(each, objs) if each.name in dates else each for each in fields]
        for field in serials:
            if is_raw:  # a fixture's rows
                field._cover(map(field.value_from_object, objs), using)
            for row in objs:
                # A number is taken for one INSERT. After a rollback it is another row's.
                taken = vars(row._state).setdefault("taken_numbers", {})
                if field.value_from_object(row) in ("", None, taken.get((using, field.name))):
                    if options.get("on_conflict"):
                        raise InvalidRequest(
                            f"{field} would lose a number at each conflict: give the rows theirs"
                        )
                    taken[using, field.name] = field._take(row, using)
                    setattr(row, field.attname, taken[using, field.name])
        return _django_insert(rows, objs, fields, *args, **options)


def _settled(field: Any, objs: Any) -> Any:
    """A copy that keeps the rows' dates. `auto_now_add` would read the clock again, maybe after midnight."""
    for row in objs:
        setattr(row, field.attname, field.pre_save(row, True))
    settled = copy(field)
    settled.pre_save = lambda row, add: field.value_from_object(row)
    return settled


_insert.alters_data, _insert.queryset_only = True, False  # type: ignore[attr-defined]
