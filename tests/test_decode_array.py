import random
import sys

import numpy
import pandas
import polars
import pyarrow
import pytest

from ringid import ConfigError, InvalidId, InvalidRequest, Layout
from ringid.layout import PRESETS

DEFAULT = Layout.parse("default")
IDS = [2**62 + 1, 5, 2**63 - 1]
COLUMNS = {
    "list": list,
    "numpy": lambda items: numpy.array(items, object if None in items else None),
    "pandas": lambda items: pandas.Series(pandas.array(items), index=range(7, 7 + len(items))),
    "pandas objects": lambda items: pandas.Series(items, dtype=object),
    "pandas on Arrow": lambda items: pandas.Series(pandas.arrays.ArrowExtensionArray(pyarrow.array(items))),
    "polars": polars.Series,
    "Arrow": pyarrow.array,
    "Arrow in chunks": lambda items: pyarrow.chunked_array([pyarrow.array(items)[:1], items[1:]]),
}
each_column = pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
each_kind = pytest.mark.parametrize("kind", [int, str])


@pytest.mark.parametrize(
    "spec", [*PRESETS, "time=41,worker=8,sequence=10,gene=4", "time=60,worker=1,sequence=2,tick=1s"]
)
def test_the_arrays_agree_with_decode(spec):
    layout, rng = Layout.parse(spec), random.Random(1)
    ids = [0, max(layout.fallback_limit - 1, 0), layout.fallback_limit, layout.max_id]
    ids += [rng.randint(0, layout.max_id) for _ in range(200)]
    arrays = layout.decode_array(numpy.array(ids))
    assert arrays["time"].dtype == "datetime64[ms]"
    for position, id in enumerate(ids):
        found = layout.decode(id)
        expected = {name: value for name, value in vars(found).items() if value is not None}
        expected["time"] = found.time.replace(tzinfo=None)
        assert {name: array[position].item() for name, array in arrays.items()} == expected


@each_column
@each_kind
def test_every_kind_of_column_keeps_its_digits(column, kind):
    assert DEFAULT.decode_array(column([kind(id) for id in IDS]))["id"].tolist() == IDS


@each_column
@each_kind
def test_a_null_is_named_by_its_position(column, kind):
    with pytest.raises(InvalidId, match="position 2 is null"):
        DEFAULT.decode_array(column([kind(IDS[0]), kind(5), None, kind(6)]))


@each_column
@pytest.mark.parametrize(
    "items", [[5, 6, -1], ["5", "6", "x"], ["5", "6", ""], ["5", "6", "9" * 19]], ids=str
)
def test_a_bad_value_is_named_by_its_position(column, items):
    with pytest.raises(InvalidId, match=f"position 2: {items[2]!r} is not an ID"):
        DEFAULT.decode_array(column(items))


@each_column
@pytest.mark.parametrize("items", [[5.0, 6.0], [5.0, 6.0, None]], ids=str)
def test_floats_have_lost_digits(column, items):
    with pytest.raises(InvalidId, match="lost digits"):
        DEFAULT.decode_array(column(items))


@pytest.mark.parametrize(
    ("spec", "ids", "cause"),
    [
        ("default", numpy.array([5, 2**63], "uint64"), "position 1: 9223372036854775808 is not"),
        ("default", [5, 2**64], "position 1"),
        ("default", [5, True], "position 1: True"),
        ("default", ["5", "\u0661"], "position 1"),
        ("default", numpy.ma.array([5, 6], mask=[False, True]), "position 1 is null"),
        ("default", numpy.array([True]), "holds bool"),
        ("default", numpy.array([5], "datetime64[ns]"), "holds datetime64"),
        ("js53", numpy.array([5, 2**53]), "position 1: .* largest ID"),
        ("worker=1,time=60,sequence=2", numpy.array([5, 2**62 - 1]), "position 1: .* 9999"),
    ],
)
def test_what_is_no_column_of_ids(spec, ids, cause):
    with pytest.raises(InvalidId, match=cause):
        Layout.parse(spec).decode_array(ids)


@pytest.mark.parametrize("ids", [5, "5", pandas.DataFrame({"id": [5]}), [[5], [6]]], ids=type)
def test_only_one_column_is_taken(ids):
    with pytest.raises(InvalidRequest, match="one column"):
        DEFAULT.decode_array(ids)


def test_narrow_empty_and_untidy_columns():
    assert DEFAULT.decode_array(numpy.array([200], "uint8"))["sequence"].tolist() == [200]
    assert DEFAULT.decode_array(numpy.array([]))["time"].shape == (0,)
    assert DEFAULT.decode_array([" 5 ", '"6"', 7, "1,000"])["id"].tolist() == [5, 6, 7, 1000]


def test_the_callers_array_is_left_as_it_was():
    ids = numpy.array(IDS)
    DEFAULT.decode_array(ids)
    assert ids.tolist() == IDS


def test_without_numpy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    monkeypatch.delitem(sys.modules, "ringid.columns", raising=False)
    with pytest.raises(ConfigError, match=r"ringid\[numpy\]"):
        DEFAULT.decode_array([5])
