"""Cuts a stretch of time where each day, month or year begins."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

UNITS = ("day", "month", "year")


def periods(start: datetime, end: datetime, unit: str) -> Iterator[tuple[datetime, datetime]]:
    """The calendar is that of `start`'s zone. The first and the last period may be partial."""
    while start < end:
        try:
            stop = min(datetime.combine(_next_first_day(start.date(), unit), time(), start.tzinfo), end)
        except (OverflowError, ValueError):  # nothing begins after the year 9999
            stop = end
        yield start, stop
        start = stop


def _next_first_day(day: date, unit: str) -> date:
    if unit == "day":
        return day + timedelta(days=1)
    if unit == "year" or day.month == 12:
        return date(day.year + 1, 1, 1)
    return date(day.year, day.month + 1, 1)
