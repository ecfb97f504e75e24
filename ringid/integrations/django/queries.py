"""Keeps the integer behind a public ID out of a query's results. Importing this changes Django's queries.

The database holds only the integer, and Django picks a result's converter from its outermost expression.
"""

from typing import Any

from django.core.exceptions import FieldError
from django.db import models
from django.db.models import expressions, functions, sql
from django.db.models.sql.compiler import SQLCompiler, SQLInsertCompiler

from ringid.integrations._extend import extend
from ringid.integrations.django.public import PublicIdField

_REVEAL_NONE = (models.Count, models.Exists, models.Lookup, expressions.OrderByList, sql.where.WhereNode)
_PASS_ON = (  # not their subclasses, which may have any SQL
    *(models.Case, models.ExpressionWrapper, models.Max, models.Min, models.Subquery, models.When),
    *(functions.Coalesce, functions.FirstValue, functions.Lag, functions.LastValue, functions.Lead),
    *(expressions.Ref, models.Window, sql.Query),
)


def _public_column(expression: Any) -> Any:
    """The public ID's column whose integer `expression` returns, if there is one."""
    if isinstance(expression, expressions.Col):
        return expression if isinstance(expression.output_field, PublicIdField) else None
    if isinstance(expression, _REVEAL_NONE) or not hasattr(expression, "get_source_expressions"):
        return None
    parts = expression.get_source_expressions()
    if isinstance(expression, sql.Query):
        parts = [*expression.select, *expression.annotation_select.values(), *expression.combined_queries]
    elif isinstance(expression, models.Window):
        parts = [expression.source_expression]
    columns = [column for part in parts if (column := _public_column(part))]
    if columns and (type(expression) not in _PASS_ON or len(set(map(_codec, columns))) > 1):
        raise _refusal(columns[0], type(expression).__name__)
    return columns[0] if columns else None


def _codec(column: Any) -> Any:
    return column and column.output_field.codec


def _refusal(column: Any, user: str) -> FieldError:
    return FieldError(
        f"the database knows {column.output_field.name} only as an integer, so {user} cannot use it: "
        "select it by itself, and do the rest in Python"
    )


def _check_parts(union: Any, columns: list[Any], compiler: Any) -> None:
    """The rows of every part are converted as the first part's are."""
    for part in (each.clone() for each in union.combined_queries):
        if compiler.query.selected is not None and part.selected is None:
            part.set_values(compiler.query.selected)
        selected, *_ = part.get_compiler(connection=compiler.connection).get_select()
        for first, other in zip(columns, (_public_column(each) for each, *_ in selected), strict=False):
            if _codec(first) is not _codec(other):
                raise _refusal(first or other, "a union with other values")
        _check_parts(part, columns, compiler)


@extend(SQLCompiler)
def get_converters(usual: Any, compiler: Any, selected: Any) -> Any:
    selected = list(selected)
    columns = [_public_column(each) for each in selected]
    _check_parts(compiler.query, columns, compiler)
    return usual(compiler, [column or each for column, each in zip(columns, selected, strict=True)])


@extend(sql.UpdateQuery)
def add_update_fields(usual: Any, query: Any, values: Any) -> None:
    usual(query, values)
    for *_, value in query.values:
        if column := _public_column(value):
            raise _refusal(column, "update()")


@extend(SQLInsertCompiler)
def prepare_value(usual: Any, *args: Any) -> Any:
    if column := _public_column(value := usual(*args)):
        raise _refusal(column, "an INSERT")
    return value
