import pytest

from ringid._util.values import read_time


@pytest.mark.parametrize("rest", ["-9:30", "-09:30", "-14:00", "-21:30:00", "-08:00:00"])
def test_a_time_of_day_after_a_dash_is_not_taken_for_a_zone(rest):
    with pytest.raises(ValueError, match="a date or time such as"):
        read_time(f"2026-01-05{rest}")


@pytest.mark.parametrize("zone", ["-05:00", "-12:00", " -03:30"])
def test_a_date_may_have_a_zone_in_the_west(zone):
    assert read_time(f"2026-01-05{zone}").isoformat() == f"2026-01-05T00:00:00{zone.strip()}"
