"""`decode`, `range` and `public`, run in this process."""

import json
import sys
from itertools import pairwise

import pytest

from ringid import Layout, PublicId
from ringid.cli import main

TWEET = "1050118621198921728"


@pytest.fixture
def ringid(monkeypatch, capsys):
    """Runs a command line, and gives its exit code, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ringid", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        (f"decode --namespace js {TWEET}", "--namespace"),
        (f"decode {TWEET} --namespace=js", "--namespace"),
        (f"decode -5 -x {TWEET}", "-x"),
        (f"decode --layuot js53 {TWEET}", "--layuot"),
        ("range --namespace js 2025-01-01 2025-02-01", "--namespace"),
        ("range 2025-01-01 2025-02-01 --namespace js", "--namespace"),
        ("public encode --plian ord 5", "--plian"),
    ],
)
def test_an_unknown_flag_is_named_and_nothing_is_printed(ringid, line, flag):
    code, out, errors = ringid(*line.split())
    assert (code, out, errors.count("\n")) == (2, "", 1)
    assert errors.startswith("ringid: No such option")
    assert flag in errors


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("decode -5", 1, "'-5' is not an ID"),
        (f"decode --layout twitter -{TWEET}", 1, f"'-{TWEET}' is not an ID"),
        ("range -5 2025-01-01", 2, "start is '-5': expected a date"),
        ("range 2025-01-01 -1d", 2, "end is '-1d': expected a date"),
        ("public encode --plain ord -5", 1, "'-5' is not an ID"),
    ],
)
def test_a_negative_number_is_a_bad_value_and_not_a_flag(ringid, line, code, cause):
    done = ringid(*line.split())
    assert done[:2] == (code, "")
    assert cause in done[2]


@pytest.mark.parametrize(
    "stray",
    [
        "redis://app:SECRET@db/0",
        "jdbc:mysql://app:SECRET@db/shop",
        "app:SECRET@tcp(db:3306)/shop",
        "host=db user=app password='a SECRET'",
        "db:6380,password=SECRET,ssl=True",
    ],
)
def test_a_connection_string_in_the_wrong_place_shows_no_password(ringid, stray):
    for line in ([stray], ["doctor", stray], ["decode", stray], ["next", "--namespace", stray]):
        code, out, errors = ringid(*line)
        assert (bool(code), out, errors.count("\n")) == (True, "", 1)
        assert "SECRET" not in errors


def test_decode_reads_each_pasted_form_and_names_what_an_encrypted_id_needs(ringid):
    plain, secret = PublicId("ord").encode(TWEET), PublicId("ord", keys=bytes(32)).encode(TWEET)
    code, out, errors = ringid("decode", "--layout", "twitter", plain, secret, f'{{"id": "{TWEET}"}}')
    assert code == 1
    assert out == f"{TWEET}  2018-10-10T20:19:24.211Z  datacenter=10  worker=27  sequence=0\n" * 2
    assert "RINGID_PUBLIC_KEYS" in errors
    assert "ringid public decode ord " in errors


def test_decode_reads_a_servers_reply_on_one_line_or_indented(ringid):
    for indent in (None, 2):
        lines = json.dumps({"ids": [TWEET, "42"]}, indent=indent).splitlines()
        assert ringid("decode", *lines) == ringid("decode", TWEET, "42")


def test_decode_shows_only_the_fields_that_a_layout_has(ringid):
    out = ringid("decode", "--layout", "mastodon", "103270115826048975")[1]
    assert out == "103270115826048975  2019-12-08T03:48:33.849Z  sequence=40911\n"


@pytest.mark.parametrize(
    ("every", "cuts"),
    [
        ("month", ["2023-12-15", "2024-01-01", "2024-02-01", "2024-03-01", "2024-03-01 12:00"]),
        ("Day", ["2024-02-28", "2024-02-29", "2024-03-01"]),
        ("year", ["2024-01-01", "2025-01-01", "2026-01-01"]),
        ("day", ["2024-01-31T00:00+08:00", "2024-01-31T16:00Z", "2024-02-01T00:00Z"]),
        ("day", ["9999-12-30", "9999-12-31", "9999-12-31 12:00"]),
        ("year", ["9999-01-01", "9999-12-31"]),
        ("month", ["2024-01-01"]),
    ],
)
def test_range_cuts_where_each_period_begins(ringid, every, cuts):
    bounds = [Layout.parse("yitter").id_range(*span) for span in pairwise(cuts)]
    line = ("range", cuts[0], cuts[-1], "--every", every, "--layout", "yitter")
    assert ringid(*line) == (0, "".join(f"{low} {high}\n" for low, high in bounds), "")
    rows = json.loads(ringid(*line, "--json")[1])
    assert [(row["low"], row["high"]) for row in rows] == [(str(low), str(high)) for low, high in bounds]
    assert [Layout.parse("yitter").id_range(row["from"], row["to"]) for row in rows] == bounds


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("range 2025-01-01 2026-01-01 --every week", "'day', 'month', 'year'"),
        ("range 2026-01-01 2025-01-01 --every day", "is before start"),
        ("range 2025-01-01 2026-01-01 --layout seata", "do not sort by time"),
    ],
)
def test_wrong_usage_names_its_cause(ringid, line, cause):
    code, out, errors = ringid(*line.split())
    assert (code, out) == (2, "")
    assert cause in errors
