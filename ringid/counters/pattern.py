"""The shape of a number that people read out, such as `ORD-%Y%m%d-{n:06}{check}`. No I/O and no clock.

Every part but `{n}` has a fixed width. So a text gives back its date and its number in one way only, and two
counters of one pattern never make the same text.
"""

import re
import unicodedata
from datetime import date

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
        self._shape = re.compile("".join(map(self._shape_of, self._parts)))

    def name(self, day: date) -> str:
        """The name of that day's counter: the text around the number, with `{n}` in its place."""
        fields = _date_fields(day) | {_CHECK: ""}
        return "".join(fields.get(part, part) for part in self._parts)

    def format(self, day: date, number: int) -> str:
        return self._fill(_date_fields(day) | {_NUMBER: f"{number:0{self._width}}"})

    def parse(self, typed: object) -> str:
        is_text = isinstance(typed, str) and len(typed) <= MAX_TYPED_LENGTH
        bare = self._squeeze(unquote(str(typed))) if is_text else ""
        if not (match := self._shape.fullmatch(bare)):
            raise InvalidId(f"{show(typed)} does not have the form {show(self.text)}")
        found = dict(zip(filter(_is_field, self._parts), match.groups(), strict=True))
        if _CHECK in found and damm(self._fill(found)) != "0":
            raise InvalidId(f"{show(typed)} fails its check digit: a digit is wrong, or two are swapped")
        year = found.get("%Y") or "20" + found.get("%y", "00")  # 2000 has a 29 February
        try:
            day = date(int(year), int(found.get("%m", 1)), int(found.get("%d", 1)))
        except ValueError:
            raise InvalidId(f"{show(typed)} holds a date that does not exist") from None
        number = int(found[_NUMBER])
        if not 1 <= number <= MAX_ID or self._squeeze(issued := self.format(day, number)) != bare:
            raise InvalidId(f"{show(typed)} is not a number that {show(self.text)} gives")
        return issued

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

    def _shape_of(self, part: str) -> str:
        if part == _NUMBER:
            return f"([0-9]{{{self._width},{MAX_WIDTH}}})"
        if _is_field(part):
            return f"([0-9]{{{_DATE_WIDTHS.get(part, 1)}}})"
        return re.escape(self._squeeze(_ESCAPES.get(part, part)))

    def _squeeze(self, text: str) -> str:
        """`text` without its letter case, spaces, dashes, invisible marks and the pattern's punctuation."""
        return "".join(
            char
            for char in _fold(text)
            if not (char.isspace() or char in self._punctuation or char == "\N{MINUS SIGN}")
            and unicodedata.category(char) not in ("Pd", "Cf")
        )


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
