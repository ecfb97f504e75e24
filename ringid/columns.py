"""Decodes a whole column of IDs with numpy. pandas, polars and Arrow convert their own columns to it."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ringid._util import values
from ringid.errors import InvalidId, InvalidRequest, missing_extra

try:
    import numpy as np
    from numpy.typing import NDArray
except ImportError:
    raise missing_extra("decode_array", "numpy") from None

if TYPE_CHECKING:
    from ringid.layout import Layout


def decode_column(layout: "Layout", column: Any) -> dict[str, NDArray[Any]]:
    ids = _read_column(layout, column)
    found: dict[str, NDArray[Any]] = {"id": ids}
    for name, bits in layout.fields:
        found[name] = ids >> layout.shifts[name]
        found[name] &= (1 << bits) - 1
    ticks = found["time"]
    if len(ids) and (ids.min() < 0 or ids.max() > layout.max_id or ticks.max() > layout.last_tick):
        position = int(((ids < 0) | (ids > layout.max_id) | (ticks > layout.last_tick)).argmax())
        _read_one(layout, position, int(ids[position]))
    ticks *= layout.tick_ms
    ticks += layout.epoch_ms
    return found | {"time": ticks.view("datetime64[ms]"), "fallback": ids < layout.fallback_limit}


def _read_column(layout: "Layout", column: Any) -> NDArray[np.int64]:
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
    return _read_items(layout, array.tolist())


def _read_items(layout: "Layout", items: list[Any]) -> NDArray[np.int64]:
    kinds = set(map(type, items))
    if kinds == {int} or (kinds == {str} and (text := "".join(items)).isascii() and text.isdigit()):
        with suppress(ValueError, OverflowError):  # the slow way then finds the position
            return np.fromiter(map(int, items), np.int64, len(items))
    return np.fromiter((_read_one(layout, *each) for each in enumerate(items)), np.int64, len(items))


def _read_one(layout: "Layout", position: int, item: Any) -> int:
    try:
        return layout.decode(item).id
    except InvalidId as error:
        if values.show(item) in ("None", "nan", "<NA>"):
            raise _null_at(position) from None
        raise InvalidId(f"position {position}: {error}") from None


def _null_at(position: object) -> InvalidId:
    return InvalidId(f"position {position} is null: drop or fill the nulls first")
