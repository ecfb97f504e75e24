"""The recorder's samples as shapes, on a canvas of 100 by 100 whose right edge is now."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ringid.server.http.page import words
from ringid.server.http.page.recorder import SPAN_S, Recorder
from ringid.server.http.page.verdict import Level


@dataclass(frozen=True)
class Line:
    name: str
    latest: str
    highest: str
    points: str


@dataclass(frozen=True)
class Charts:
    span_s: int
    lines: list[Line]
    bands: list[tuple[Level, float, float]]  # the left edge and the width of each stretch that was not good


def draw(recorder: Recorder, node: dict[str, Any] | None) -> Charts:
    """A young server's few samples are spread over fewer minutes."""
    samples = [each for each in recorder.samples if recorder.now_mono - each.at_mono <= SPAN_S]
    span_s = 60 * max(1, math.ceil((recorder.now_mono - samples[0].at_mono) / 60))
    xs = [round(100 - 100 * (recorder.now_mono - each.at_mono) / span_s, 1) for each in samples]

    def line(name: str, values: list[float], latest: float, word: Callable[[float], str]) -> Line:
        highest = max(*values, latest)
        top = max(1, highest)  # so that a few milliseconds do not look like a mountain
        points = (f"{x},{100 - 100 * value / top:.0f}" for x, value in zip(xs, values, strict=True))
        return Line(name, word(latest), word(highest), " ".join(points))

    rates = [each.ids_per_second for each in samples]
    lines = [line("IDs a second", rates, rates[-1], words.rate)]
    if node:  # its own figures are newer than the last sample, and are those of the top line
        left, borrowed = [each.seconds_left for each in samples], [each.borrowed_seconds for each in samples]
        lines.append(line("Seconds left", left, node["lease_left_seconds"], words.duration))
        lines.append(line("Time borrowed", borrowed, node["borrowed_seconds"], words.duration))
    bands = []
    for level, run in groupby(range(1, len(samples)), lambda index: samples[index].level):
        if level != "good":
            indexes = list(run)
            edge = xs[indexes[0] - 1]
            bands.append((level, edge, round(xs[indexes[-1]] - edge, 1)))
    return Charts(span_s, lines, bands)
