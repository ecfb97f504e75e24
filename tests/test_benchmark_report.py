"""The parts of the benchmark that need no peer."""

import pytest

from benchmarks import page
from benchmarks.rows import Row, alternate, figures, results


def test_rows_are_judged_round_by_round_and_misses_stay_in():
    rows = [
        Row("calls", "IDs/s", [1e6, 6e6, 7e6], "peer", [0.25e6, 3e6, 2e6], at_least=3.5),
        Row("cost", "µs", [4.5], "peer", [2], at_most=2),
        Row("errors", "errors", [1], at_most=0, is_detail=True),
        Row("context", "ms", [1234]),
    ]
    assert results(rows).splitlines()[2:] == [
        "| calls | 6M IDs/s ±25% | peer: 2M IDs/s ±34% | 3.5 ±14% | at least 3.5 | met |",
        "| cost | 4.5 µs | peer: 2 µs | 2.25 | at most 2 | **missed** |",
        "| errors | 1 errors |  |  | at most 0 errors | **missed** |",
        "| context | 1,234 ms |  |  |  |  |",
        "",
        "Targets met: 1 of 3.",
    ]
    assert figures(rows).splitlines()[2:] == [
        "| calls | 6M IDs/s | peer | 3.5 ±14% |",
        "| cost | 4.5 µs | peer | 2.25 |",
        "| context | 1,234 ms |  |  |",
    ]


def test_no_contender_always_goes_first():
    turns = iter(range(6))
    assert alternate(dict.fromkeys("ab", turns.__next__), 3) == {"a": [0, 3, 4], "b": [1, 2, 5]}


@pytest.mark.parametrize("name", ["results", "index study"])
def test_results_replace_the_last_ones_and_leave_the_prose(tmp_path, name):
    before, after = page.around_results(page.PAGE, name)
    (copy := tmp_path / "page.md").write_text(f"{before}old{after}", "utf-8")
    page.write_results(copy, "new", name)
    assert copy.read_text("utf-8") == f"{before}\nnew\n{after}"


def test_a_page_without_markers_is_left_alone(tmp_path):
    opening, _ = page.markers("results")
    (path := tmp_path / "page.md").write_text(opening)
    with pytest.raises(SystemExit, match="no place for results"):
        page.write_results(path, "new")
    assert path.read_text() == opening
