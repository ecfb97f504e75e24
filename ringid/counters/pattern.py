"""The shape of a number that people read out, such as `ORD-%Y%m%d-{n:06}{check}`. No I/O and no clock.

Every part but `{n}` has a fixed width. So a text gives back its date and its number in one way only, and two
counters of one pattern never make the same text. Typed text may lack zeros or separators, and then has
several readings. The one that best fits the typed separators wins, and a tie is refused.
"""

import re
import unicodedata
from datetime import date
from itertools import accumulate, pairwise
from typing import NamedTuple

from ringid._util.values import MAX_ID, show, unquote
from ringid.errors import ConfigError, InvalidId

MAX_PATTERN_LENGTH = 80
MAX_TYPED_LENGTH = 1024
MAX_WIDTH = len(str(MAX_ID))

_DATE_WIDTHS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2}
_ESCAPES = {"%%": "%", "{{": "{", "}}": "}"}
_NUMBER, _CHECK = "{n}", "{check}"
_PART = re.compile(r"%.?|\{\{|\}\}|\{[^{}]*\}|.")

# The quasigroup of Damm's algorithm: the row is the digit so far, and the column is the next digit.
_DAMM = (
    *("0317598642", "7092154863", "4206871359", "1750983426", "6123045978"),
    *("3674209581", "5869720134", "8945362017", "9438617205", "2581436790"),
)


def damm(text: str, check: str = "0") -> str:
    """Damm's digit over the digits of `text`. It is 0 for a text that includes its own."""
    for digit in re.findall("[0-9]", text):
        check = _DAMM[int(check)][int(digit)]
    return check


class _Reading(NamedTuple):
    fields: dict[str, str]
    day: date | None
    strays: int  # typed separators where the pattern has none
    is_plain: bool  # one that assumes both dropped zeros and a dropped separator only casts doubt on others


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        if not isinstance(text, str) or len(text) > MAX_PATTERN_LENGTH or not text.isprintable():
            raise self._wrong(f"up to {MAX_PATTERN_LENGTH} printable characters")
        self._width = 1
        self._parts = [self._read(part) for part in _PART.findall(text)]
        if self._parts.count(_NUMBER) != 1 or self._parts.count(_CHECK) > 1:
            raise self._wrong("one {n}, as in ORD-%Y%m%d-{n:06}, and at most one {check}")
        literals = _fold("".join(_ESCAPES.get(part, part) for part in self._parts if not _is_field(part)))
        self._punctuation = {char for char in literals if unicodedata.category(char).startswith("P")}

    def name(self, day: date) -> str:
        """The name of that day's counter: the text around the number, with `{n}` in its place."""
        fields = _date_fields(day) | {_CHECK: ""}
        return "".join(fields.get(part, part) for part in self._parts)

    def format(self, day: date, number: int) -> str:
        return self._fill(_date_fields(day) | {_NUMBER: f"{number:0{self._width}}"})

    def parse(self, typed: object) -> str:
        return self.format(*self.read(typed))

    def read(self, typed: object) -> tuple[date, int]:
        """A day of the counter that issued `typed`, and its number."""
        if not isinstance(typed, str) or len(typed) > MAX_TYPED_LENGTH:
            raise InvalidId(f"{show(typed)} is not text of at most {MAX_TYPED_LENGTH:,} characters")
        groups = self._groups(_fold(unquote(typed)).removeprefix("#").removesuffix("."))
        tried = (self._divide(groups, {"%m": month, "%d": day}) for month in (2, 1) for day in (2, 1))
        readings = sorted(filter(None, tried), key=lambda each: (not each.day, each.strays))
        if not any(each.is_plain for each in readings):
            raise InvalidId(f"{show(typed)} does not have the form {show(self.text)}")
        best = readings[0]
        if not best.day:
            raise InvalidId(f"{show(typed)} holds a date that does not exist")
        if not best.is_plain or any(
            each.day and each.strays == best.strays and each != best for each in readings
        ):
            raise InvalidId(f"{show(typed)} can be read in two ways: type it as {show(self.text)} has it")
        number = int(best.fields[_NUMBER])
        issued = _date_fields(best.day) | {_NUMBER: f"{number:0{self._width}}"}
        if _CHECK in best.fields and damm(self._fill(best.fields | issued)) != "0":
            raise InvalidId(f"{show(typed)} fails its check digit: a digit is wrong, or two are swapped")
        agrees = all(issued.get(part, digits).endswith(digits) for part, digits in best.fields.items())
        if not (agrees and 1 <= number <= MAX_ID):
            raise InvalidId(f"{show(typed)} is not a number that {show(self.text)} gives")
        return best.day, number

    def _divide(self, groups: list[str], widths: dict[str, int]) -> _Reading | None:
        """The reading in which the month and the day have these widths, and the number has the rest."""
        bare, cuts = "".join(groups), set(accumulate(map(len, groups)))
        literals = {part: "".join(self._groups(_fold(_ESCAPES.get(part, part)))) for part in self._parts}
        full = {part: len(text) for part, text in literals.items()} | _DATE_WIDTHS | {_CHECK: 1}
        sizes = full | widths
        sizes[_NUMBER] = len(bare) - sum(sizes[part] for part in self._parts if part != _NUMBER)
        full[_NUMBER] = self._width
        spans = list(pairwise(accumulate((sizes[part] for part in self._parts), initial=0)))
        separators = {start for start, end in spans if start == end}
        edges = {at for run in re.finditer("[0-9]+", bare) for at in run.span()}
        may_group = sizes[_NUMBER] == self._width or _CHECK in self._parts
        fields: dict[str, str] = {}
        loose: set[int] = set()  # the ends of fields that lack their zeros, where nothing typed shows them
        for part, after, (start, end) in zip(self._parts, [*self._parts[1:], ""], spans, strict=True):
            text = bare[start:end]
            if not _is_field(part):
                if text != literals[part]:
                    return None
                continue
            if not re.fullmatch(f"[0-9]{{1,{MAX_WIDTH}}}", text) or fields.setdefault(part, text) != text:
                return None
            if cuts.intersection(range(start + 1, end)) and not (part == _NUMBER and may_group):
                return None
            if len(text) < full[part]:
                loose |= {start, end + (after == _CHECK)} - cuts - edges
        is_long = sizes[_NUMBER] > self._width
        if loose - separators or (is_long and (fields[_NUMBER][0] == "0" or (loose and self._width > 1))):
            return None
        return _Reading(fields, _day_of(fields), len(cuts - separators - edges), not loose)

    def _wrong(self, expected: str) -> ConfigError:
        return ConfigError(f"the pattern is {show(self.text)}: expected {expected}")

    def _read(self, part: str) -> str:
        if padded := re.fullmatch(r"\{n:0([0-9]+)d?\}", part):
            self._width = int(padded[1])
            if not 1 <= self._width <= MAX_WIDTH:
                raise self._wrong(f"a width from 1 to {MAX_WIDTH}")
            return _NUMBER
        if part[0] in "%{}" and not _is_field(part) and part not in _ESCAPES:
            raise self._wrong(f"%Y, %y, %m, %d, {{n}}, {{n:06}} or {{check}}, not {show(part)}")
        return part

    def _fill(self, fields: dict[str, str]) -> str:
        """Without a value for `{check}`, it gets the one with which the whole text passes Damm's test."""
        values = _ESCAPES | {_CHECK: "\0"} | fields
        before, gap, after = "".join(values.get(part, part) for part in self._parts).partition("\0")
        if not gap:
            return before
        so_far = damm(before)
        return before + next(check for check in "0123456789" if damm(check + after, so_far) == "0") + after

    def _groups(self, text: str) -> list[str]:
        """`text` without invisible marks, split at spaces, dashes and the pattern's punctuation."""
        separators = {*self._punctuation, "\N{MINUS SIGN}"}
        return "".join(
            " " if char in separators or unicodedata.category(char) == "Pd" else char
            for char in text
            if unicodedata.category(char) != "Cf"
        ).split()


def _day_of(fields: dict[str, str]) -> date | None:
    year = fields.get("%Y") or "20" + fields.get("%y", "00")  # 2000 has a 29 February
    try:
        return date(int(year), int(fields.get("%m", 1)), int(fields.get("%d", 1)))
    except ValueError:
        return None


def _is_field(part: str) -> bool:
    return part in (*_DATE_WIDTHS, _NUMBER, _CHECK)


def _date_fields(day: date) -> dict[str, str]:
    return {
        "%Y": f"{day.year:04}",
        "%y": f"{day.year % 100:02}",
        "%m": f"{day.month:02}",
        "%d": f"{day.day:02}",
    }


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKD", text).casefold()
