"""Reads a whole column of IDs with numpy. pandas, polars and Arrow convert their own columns to it."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ringid._util import values
from ringid.errors import InvalidId, InvalidRequest, missing_extra

try:
    import numpy as np
    from numpy.typing import NDArray
except ImportError:
    raise missing_extra("decode_array", "numpy") from None

ReadId = Callable[[Any], int]  # raises `InvalidId`


def read_column(column: Any, read: ReadId) -> NDArray[np.int64]:
    """`read` is given only what is not plainly an integer, so the caller checks their range."""
    declared = getattr(column, "dtype", getattr(column, "type", None))
    # Left to guess a list's type, numpy would turn True into 1, and large integers into floats.
    array = np.asarray(column, dtype=object if declared is None else None)
    if array.ndim != 1:
        raise InvalidRequest(f"ids is {values.show(column)}: expected one column, or a list")
    if not len(array):
        return np.empty(0, np.int64)
    if np.ma.is_masked(column):
        raise _null_at(column.mask.argmax())
    if array.dtype.kind == "f":
        nulls = np.isnan(array)
        if nulls.any() and not re.search("float|double", str(declared), re.IGNORECASE):
            raise _null_at(nulls.argmax())  # integers with a null reach numpy as floats
        raise InvalidId(
            "the column holds floating-point numbers, which have already lost digits: read it from its "
            "source as text or as 64-bit integers"
            + (f". Position {nulls.argmax()} is null, which may be the cause" if nulls.any() else "")
        )
    if array.dtype.kind == "i" or (array.dtype.kind == "u" and array.max() <= values.MAX_ID):
        return array.astype(np.int64, copy=False)
    if array.dtype.kind not in "uOUT":
        raise InvalidId(f"the column holds {array.dtype}: expected integers or strings of digits")
    return _read_items(array.tolist(), read)


def _read_items(items: list[Any], read: ReadId) -> NDArray[np.int64]:
    kinds = set(map(type, items))
    if kinds == {int} or (kinds == {str} and (text := "".join(items)).isascii() and text.isdigit()):
        with suppress(ValueError, OverflowError):  # the slow way then finds the position
            return np.fromiter(map(int, items), np.int64, len(items))
    return np.fromiter((read_one(*each, read) for each in enumerate(items)), np.int64, len(items))


def read_one(position: int, item: Any, read: ReadId) -> int:
    try:
        return read(item)
    except InvalidId as error:
        if values.show(item) in ("None", "nan", "<NA>"):
            raise _null_at(position) from None
        raise InvalidId(f"position {position}: {error}") from None


def _null_at(position: object) -> InvalidId:
    return InvalidId(f"position {position} is null: drop or fill the nulls first")
