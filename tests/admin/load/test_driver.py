from contextlib import closing

import pytest

from ringid.admin.load.driver import Caller, Driver
from ringid.admin.load.duplicates import Duplicates
from ringid.admin.load.plan import Plan
from ringid.admin.load.report import summarize
from ringid.admin.load.spill import Spill


@pytest.fixture
def driver(tmp_path):
    with closing(Spill(tmp_path / "ids")) as spill:
        yield Driver(Plan(), 0, spill)


@pytest.mark.parametrize(
    ("replies", "disorder"),
    [
        ([0, 2, [3, 5], [range(6, 9), range(9, 20, 4)], 18], None),
        ([5, 5], (5, 5)),
        ([[1, 3, 2]], (3, 2)),
        ([[1, 3], [2, 4]], (3, 2)),
        ([[range(5, 9), range(1, 3)]], (8, 1)),
        ([[range(1, 9)], [range(8, 12)]], (8, 8)),
        ([[range(9, 5, -1)]], (9, 8)),
    ],
)
def test_order_is_checked_within_and_between_replies(driver, replies, disorder):
    caller = Caller()
    for reply in replies:
        driver.note_ids(caller, reply)
    assert (driver.tally.disorders, driver.tally.first_disorder) == (bool(disorder), disorder)


def test_percentiles_are_right_to_three_digits(driver):
    caller, driver.tally.seconds = Caller(), 1
    for us in range(1, 10_001):
        caller.due_ns = 7
        driver.finish(caller, 7 + us * 1000)
    expected = {"p50": 5000, "p90": 9000, "p99": 9900, "p99.9": 9990, "max": 10_000}
    assert summarize(Plan(), [driver.tally], Duplicates()).latency_us == pytest.approx(expected, rel=0.001)
