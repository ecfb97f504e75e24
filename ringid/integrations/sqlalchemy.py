"""A key column for SQLAlchemy 2, sync and async: `id: Mapped[int] = id_column()`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import ringid
from ringid._util.values import show
from ringid.errors import InvalidRequest
from ringid.integrations._extras import require
from ringid.integrations._genes import checked_gene
from ringid.integrations._public import id_to_find
from ringid.public_id import PublicId

require("sqlalchemy", "sqlalchemy")

from sqlalchemy import BigInteger, Boolean, ColumnDefault, Insert, TypeDecorator, event, util  # noqa: E402
from sqlalchemy.ext.compiler import compiles  # noqa: E402
from sqlalchemy.ext.hybrid import hybrid_property  # noqa: E402
from sqlalchemy.orm import MappedColumn, Mapper, mapped_column  # noqa: E402
from sqlalchemy.sql import expression, functions  # noqa: E402

if find_spec("alembic"):  # even if it is not imported yet: a program may load its models first
    import_module("ringid.integrations._alembic")

__all__ = ["id_column", "public_id_property"]

_await = getattr(util, "await_", None) or util.await_only  # its name before SQLAlchemy 2.1
_column_keys: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()  # by table, then by attribute


def id_column(name: str | None = None, *, gene: str | None = None, **options: Any) -> MappedColumn[int]:
    """A BIGINT primary key that `ringid.next_id()` fills on insert. `options` go to `mapped_column`.

    `gene` names the attribute or column whose low bits the key shares.
    """
    usual: dict[str, Any] = {"primary_key": True, "autoincrement": False}
    # A plain type: Alembic would render one of our own without its import. The default goes by position,
    # since SQLAlchemy 2.1 refuses `insert_default` beside a dataclass's `default=None`.
    return mapped_column(ColumnDefault(_id_maker(gene)), name=name, type_=BigInteger, **usual | options)


def _id_maker(gene: str | None) -> Any:
    def new_id(context: Any) -> int | None:
        if context is None:  # an admin's form asks. With no row there is no gene, so the insert must fill it
            return None if gene else ringid.next_id()
        _refuse_from_select(context)
        key = None if gene is None else checked_gene(gene, _value_in_row(context, gene))
        # An async engine runs this in a greenlet, from which it can await.
        return _await(ringid.anext_id(key)) if context.dialect.is_async else ringid.next_id(key)

    return new_id


def _refuse_from_select(context: Any) -> None:
    compiled, column = context.compiled, context.current_column
    for each in (compiled.statement, *(cte.element for cte in compiled.ctes or ())):
        if isinstance(each, Insert) and each.select is not None and each.table.c.contains_column(column):
            raise InvalidRequest(
                f"insert().from_select() takes one value of {show(column.name)} for all its rows, so they "
                "would share an ID: select that column too, or fetch the rows and insert them as a list"
            )


@event.listens_for(Mapper, "after_mapper_constructed")
def _note_attributes(mapper: Any, _: type) -> None:
    """An insert knows only its table, whose columns may be named otherwise."""
    keys = {name: column.key for name, column in mapper.columns.items()}
    _column_keys.setdefault(mapper.local_table, {}).update(keys)


def _value_in_row(context: Any, name: str) -> Any:
    column = context.current_column
    if name not in (table := getattr(column, "original", column).table).c:
        name = _column_keys.get(table, {}).get(name, name)
    try:
        return context.get_current_parameters().get(name)
    except KeyError:  # SQLAlchemy loses its way in `insert(Model).values([...])`, which numbers the names
        row = column.index + 1 if hasattr(column, "original") else 0
        return context.current_parameters.get(f"{name}_m{row}")


def public_id_property(codec: PublicId, *, source: str = "id") -> hybrid_property[str | None]:
    """The public ID of the attribute `source`, on a row and in a query. It has no column."""
    kind = _PublicIdType(codec)

    def public_id(row: Any) -> str | None:
        return kind.process_result_value(getattr(row, source), None)

    def in_query(model: Any) -> Any:
        return _PublicColumn(getattr(model, source), kind).label(attribute.__name__)

    attribute = _NamedHybrid(public_id, expr=in_query)
    return attribute


class _NamedHybrid(hybrid_property[str | None]):
    """A hybrid takes its function's name, and this one its attribute's."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.__name__ = name


class _PublicIdType(TypeDecorator[str]):
    impl = BigInteger
    cache_ok = True

    def __init__(self, codec: PublicId) -> None:
        super().__init__()
        self.codec = codec

    def process_bind_param(self, value: str | None, dialect: object) -> int | None:
        return id_to_find(self.codec, value)

    def process_result_value(self, value: int | None, dialect: object) -> str | None:
        return None if value is None else self.codec.encode(value)


class _PublicColumn(expression.TypeCoerce[str]):
    inherit_cache = True


@compiles(_PublicColumn)
def _refuse_the_integer(element: Any, compiler: Any, **options: Any) -> Any:
    """A result becomes a string only if its column has the type, in each part of a union."""
    for query in (level["selectable"] for level in compiler.stack):
        parts = [getattr(each, "selected_columns", ()) for each in getattr(query, "selects", [query])]
        for columns in zip(*parts, strict=False):
            codecs = {_codec_of(column) for column in columns}
            if any(map(_reads_public_id, columns)) and (None in codecs or len(codecs) > 1):
                raise InvalidRequest(
                    "the database knows a public ID only as an integer, which this query would return: "
                    "select it by itself, and do the rest in Python"
                )
    return compiler.visit_type_coerce(element, **options)


def _codec_of(column: Any) -> PublicId | None:
    kind = getattr(column, "type", None)
    kind = getattr(kind, "item_type", kind)  # of `array_agg`
    return kind.codec if isinstance(kind, _PublicIdType) else None


def _reads_public_id(part: Any) -> bool:
    if _codec_of(part):
        return True
    is_condition = isinstance(getattr(part, "type", None), Boolean)
    if is_condition or isinstance(part, functions.count | expression.ScalarSelect):
        return False
    children = [part.element] if isinstance(part, expression.Over) else part.get_children()
    return any(map(_reads_public_id, children))
