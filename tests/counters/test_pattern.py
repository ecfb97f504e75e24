import random
import re
from contextlib import suppress
from datetime import date

import pytest

from ringid.counters.pattern import Pattern, damm
from ringid.errors import ConfigError, InvalidId

DAY = date(2026, 12, 27)
ORDERS = Pattern("ORD-%Y%m%d-{n:06}{check}")


def test_damms_digit_of_the_published_example():
    assert (damm("572"), damm("5724")) == ("4", "0")


@pytest.mark.parametrize(
    ("text", "number", "issued", "name"),
    [
        (ORDERS.text, 123, "ORD-20261227-0001235", "ORD-20261227-{n}"),
        ("{n}", 7, "7", "{n}"),
        ("{n:02d}/%y", 1234, "1234/26", "{n}/26"),
        ("%d.%m.%Y %y #{n:03}", 5, "27.12.2026 26 #005", "27.12.2026 26 #{n}"),
        ("发票%m{n:04}号", 2**63 - 1, f"发票12{2**63 - 1}号", "发票12{n}号"),
        ("{{n}}%%Y{n}", 1, "{n}%Y1", "{{n}}%%Y{n}"),
        ("5{n}{check}", 72, "5724", "5{n}"),
        ("{n}{check}24", 5, "5724", "{n}24"),
    ],
)
def test_a_pattern_gives_its_text_and_its_counter_and_reads_the_text_back(text, number, issued, name):
    pattern = Pattern(text)
    assert (pattern.format(DAY, number), pattern.name(DAY)) == (issued, name)
    assert pattern.parse(issued.lower()) == issued


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "ORD",
            "{n}{n}",
            "{n}{check}{check}",
            "%H{n}",
            "%j{n}",
            "%-d{n}",
            "{n}%",
            "{n:6}",
            "{n:x}",
            "{n!r}",
        ),
        *(
            "{n.real}",
            "{}",
            "{n",
            "{n}}",
            "{n:00}",
            "{n:020}",
            "{n}\n",
            "{n}\0",
            "{n}" + "x" * 78,
            None,
            b"{n}",
        ),
    ],
    ids=ascii,
)
def test_a_bad_pattern_is_refused(text):
    with pytest.raises(ConfigError, match=r"^the pattern is .*: expected "):
        Pattern(text)


@pytest.mark.parametrize(
    "typed",
    [
        " ord 20261227 0001235 ",
        "ORD202612270001235",
        "Ord-2026-12-27-000 123 5\r\n",
        '"ORD-20261227-0001235"',
        "\ufeffORD\u201320261227\u2212\xa00001235\u200b",
        "".join(chr(ord(char) + 0xFEE0) for char in "ORD-20261227-0001235"),
    ],
    ids=ascii,
)
def test_parse_forgives_how_it_was_typed(typed):
    assert ORDERS.parse(typed) == "ORD-20261227-0001235"


def test_parse_forgives_the_patterns_own_punctuation_and_no_other():
    assert Pattern("INV/%Y/{n}").parse("inv 2026 15") == "INV/2026/15"
    with pytest.raises(InvalidId):
        Pattern("INV/%Y/{n}").parse("INV/2026/1.5")


@pytest.mark.parametrize(
    ("text", "typed", "said"),
    [
        (ORDERS.text, "ORD-20261227-0001236", "check digit"),
        (ORDERS.text, "INV-20261227-0001235", "form"),
        (ORDERS.text, "ORD-2026127-0001235", "form"),
        ("{n}/%m/%Y", "1032026", "two ways"),
        ("%Y-%m-{n}", "2026125", "two ways"),
        ("INV-%Y-{n}", "INV-2026-15-2", "form"),
        ("{n:04}/%y", "1226", "form"),
        ("{n}/%m/%Y", "10/12/26", "form"),
        (ORDERS.text, "ORD-20261227-0001235" + " " * 2000, "1,024 characters"),
        ("{n}", None, "not text"),
        ("{n}", "9" * 20, "form"),
        ("{n}", "9" * 19, "not a number"),
        ("{n:03}", "000", "not a number"),
        ("{n:03}", "0012", "form"),
        ("%Y/%y-{n}", "2026/25-1", "not a number"),
        ("%y%m%d-{n}", "270229-1", "date"),
        ("%m-{n}", "13-1", "date"),
    ],
)
def test_parse_refuses_what_was_never_issued(text, typed, said):
    with pytest.raises(InvalidId, match=said):
        Pattern(text).parse(typed)


@pytest.mark.parametrize(
    ("text", "typed", "issued"),
    [
        ("{n}/%m/%Y", "10/3/2026", "10/03/2026"),
        ("{n}/%m/%Y", "1 03 2026", "1/03/2026"),
        ("{n:03}/%m", "12/11", "012/11"),
        ("%Y-%m-{n:04}", "2026120001", "2026-12-0001"),
        ("%Y%m%d-{n}", "202612275", "20261227-5"),
        ("%Y-%m-{n}", "2026105", "2026-10-5"),
        ("INV{n:05}", "#inv15.", "INV00015"),
        ("#{n:03}.", "7", "#007."),
        (ORDERS.text, "# ORD-20261227-1235.", "ORD-20261227-0001235"),
        (ORDERS.text, "ORD 2026 12 27 123 5", "ORD-20261227-0001235"),
    ],
)
def test_typed_separators_say_where_fields_end_so_zeros_may_be_dropped(text, typed, issued):
    assert Pattern(text).parse(typed) == issued


@pytest.mark.parametrize(
    "text", ["{n}/%m/%Y", "%d.%m.%y-{n}", "A%m-{check}{n}", "{n:04}/%m/%d", "%y-%m-{n:04}{check}", "%m-7-{n}"]
)
def test_no_way_to_drop_zeros_and_separators_gives_another_number(text):
    pattern, chance = Pattern(text), random.Random(2)
    for _ in range(300):
        day, number = date.fromordinal(chance.randint(730_200, 760_000)), int(10 ** chance.uniform(0, 4))
        issued = pattern.format(day, number)
        assert pattern.parse(issued) == issued
        if "{check}" not in text:
            assert pattern.parse(re.sub(r"\b0+", "", issued) if "%y" not in text else issued) == issued
        typed = re.sub(r"(?<=[-/])0+|[-/.]", lambda part: chance.choice(["", part[0]]), issued)
        with suppress(InvalidId):
            assert pattern.parse(typed) == issued, typed


def test_a_leap_day_needs_no_year():
    assert Pattern("%m%d-{n}").parse("0229 1") == "0229-1"


@pytest.mark.parametrize("text", ["%Y%m%d{n:06}{check}", "%y%m{check}{n:04}7"])
def test_every_wrong_digit_and_every_swap_of_neighbours_is_caught(text):
    pattern, chance = Pattern(text), random.Random(1)
    for _ in range(20):
        good = pattern.format(date.fromordinal(chance.randint(730_200, 760_000)), chance.randint(1, 10**7))
        slips = {good[:at] + digit + good[at + 1 :] for at in range(len(good)) for digit in "0123456789"}
        slips |= {good[:at] + good[at + 1] + good[at] + good[at + 2 :] for at in range(len(good) - 1)}
        assert pattern.parse(good) == good
        for slip in slips - {good}:
            with pytest.raises(InvalidId):
                pattern.parse(slip)
