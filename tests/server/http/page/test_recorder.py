"""The events and the samples, on an injected clock, from a real node's status with parts of it replaced."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from ringid import Node
from ringid.server.http.page import charts, recorder
from ringid.server.service import Service


@pytest.fixture
async def past():
    async with Node("memory://", timeout=60) as node:
        status, now = await Service(node.settings, node).status(), [0]
    service = SimpleNamespace(status=AsyncMock(return_value=status), settings=node.settings)
    past = recorder.Recorder(service, lambda: now[0])

    def after(seconds, segments=None, **changes):
        now[0] += seconds
        status["segments"] = segments
        status["node"] |= changes
        return past.note(status)

    past.after, past.errors, past.node = after, status["errors"], status["node"]
    after(0)
    return past


def texts(past):
    """Oldest first, without the server's start."""
    return [(event.text, event.times) for event in reversed(past.events)][1:]


def test_a_new_cause_is_an_event_but_a_new_figure_in_it_is_not(past):
    for failures, cause in enumerate(["held until 10:00", "held until 10:03", "out of memory"], 1):
        past.after(1, state="degraded", cause=cause, renewal_failures=failures)
    past.after(1, state="ready", cause=None, renewal_failures=4)
    assert [text[:22] for text, _ in texts(past)] == [
        "Degraded: Held until 1",
        "Degraded: Out of memor",
        "Ready: the store has g",
    ]


def test_what_is_over_between_two_looks_is_counted_and_callers_mistakes_are_not(past):
    past.errors |= {"UnknownTag": 9, "Unavailable": 2}
    past.after(1, renewal_failures=1)
    past.after(5, renewal_failures=3)
    past.after(recorder.REPEAT_S, renewal_failures=4)
    assert [(text.split()[-1], times) for text, times in texts(past)] == [
        ("Unavailable.", 2),
        ("succeeded.", 3),
        ("succeeded.", 1),
    ]


@pytest.mark.parametrize(
    ("change", "state"),
    [({"clock_in_doubt": True}, "Ready, clock in doubt"), ({"skew_seconds": -9}, "Ready, clock skewed")],
)
def test_a_doubtful_clock_is_not_green(past, change, state):
    verdict = past.after(1, **change)
    assert (verdict.top.level, verdict.state) == ("warn", state)
    verdict = past.after(1, state="degraded", cause="down")
    assert verdict.state == "Degraded" and not any("Ready" in each.state for each in verdict.concerns)


def test_a_start_is_red_only_once_an_attempt_has_failed(past):
    verdict = past.after(1, state="starting", cause="behind the fence", fence_ms=2**42)
    assert (verdict.top.level, verdict.state) == ("starting", "Starting")
    assert past.after(1, cause="refused", renewal_failures=1).top.level == "bad"
    assert [event.level for event in past.events if "Starting" in event.text] == ["bad", "starting"]


async def test_many_tags_are_looked_at_less_often(past, monkeypatch):
    past.after(1, [{"tag": str(number), "state": "ready", "issued": 0} for number in range(20_000)])
    monkeypatch.setattr(asyncio, "sleep", sleep := AsyncMock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        await past._look_on()
    sleep.assert_awaited_once_with(20)


def test_a_failing_counter_lasts_as_long_as_its_rate_allows(past):
    for issued in (0, 100, 200):
        held = {"tag": "order", "state": "degraded", "error": "down", "issued": issued, "left": 1000 - issued}
        verdict = past.after(1, [held, held | {"tag": "user"}])
    assert verdict.outlook == "800 IDs left for 'order', about 8 s at this rate"
    assert texts(past) == [("Counter failing: Cannot fetch for 'order' and 1 more: down.", 1)]
    assert past.samples[-1].ids_per_second == 200


def test_the_charts_follow_the_samples(past):
    past.after(150, issued=1500, lease_left_seconds=30, borrowed_seconds=4, state="degraded", cause="down")
    past.after(150, issued=4500, lease_left_seconds=60, borrowed_seconds=2, state="ready")
    drawn = charts.draw(past, past.node)
    rate, left, borrowed = drawn.lines
    assert (rate.latest, rate.points) == ("20", "0.0,100 50.0,50 100.0,0")
    assert (left.latest, borrowed.latest, borrowed.highest) == ("60 s", "2 s", "4 s")
    assert (drawn.span_s, drawn.bands) == (300, [("warn", 0, 50)])


def test_flapping_is_bounded_and_frequent_looks_keep_the_span(past):
    for look in range(2000):
        past.after(0.5, state="degraded" if look % 2 else "ready", cause="down")
    assert len(past.events) == recorder.MAX_EVENTS
    assert past.samples[-1].at_mono - past.samples[0].at_mono == recorder.SPAN_S
