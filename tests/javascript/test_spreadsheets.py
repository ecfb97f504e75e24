"""Like JavaScript, these keep numbers as doubles. Public IDs pass through them whole."""

import io

import openpyxl
import pandas as pd

from ringid import PublicId

IDS = range(1234567890123456789, 1234567890123456889)
CODECS = (PublicId("ord"), PublicId("ord", keys=[bytes(32)]), PublicId("e1"))


def rows():
    return [[id, *(codec.encode(id) for codec in CODECS)] for id in IDS]


def check(numbers, *columns):
    assert [int(number) for number in numbers] != list(IDS)
    for codec, column in zip(CODECS, columns, strict=True):
        assert [codec.decode(text) for text in column] == list(IDS)


def test_pandas_reads_a_csv_with_a_blank_row():
    text = "".join(",".join(map(str, row)) + "\n" for row in rows()) + ",,,\n"
    frame = pd.read_csv(io.StringIO(text), header=None).dropna()
    check(*(frame[column] for column in frame))


def test_openpyxl_writes_and_reads_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in rows():
        book.active.append(row)
    book.save(tmp_path / "ids.xlsx")
    check(*zip(*openpyxl.load_workbook(tmp_path / "ids.xlsx").active.values, strict=True))
