"""A row of the results, its verdict, and the table that the rows make."""

from dataclasses import dataclass
from statistics import median, quantiles

HEADINGS = ("Work", "Measured", "Peer", "Ratio", "Target", "Result")


@dataclass(frozen=True)
class Row:
    """`ours` and `theirs` hold a figure for each round. With a peer, the bounds apply to the ratio."""

    work: str
    unit: str
    ours: list
    peer: str | None = None
    theirs: list | None = None
    at_least: float | None = None
    at_most: float | None = None
    is_detail: bool = False  # printed, but left out of the manual

    @property
    def ratios(self):
        """Round by round, since a shared machine's speed drifts by more than the contenders differ."""
        pairs = zip(self.ours, self.theirs, strict=True)
        return [ours / theirs for ours, theirs in pairs] if min(self.theirs) > 0 else [float("nan")]

    @property
    def score(self):
        """What the target judges."""
        return median(self.ratios if self.peer else self.ours)

    @property
    def is_met(self):
        """None for a row without a target."""
        if self.at_least is not None:
            return self.score >= self.at_least
        return None if self.at_most is None else self.score <= self.at_most

    def cells(self):
        word, bound = ("at most", self.at_most) if self.at_least is None else ("at least", self.at_least)
        target = (
            "" if bound is None else f"{word} " + (f"{bound:.3g}" if self.peer else amount(bound, self.unit))
        )
        return (
            self.work,
            with_spread(self.ours, self.unit),
            f"{self.peer}: {with_spread(self.theirs, self.unit)}" if self.peer else "",
            f"{self.score:.3g}{spread(self.ratios)}" if self.peer else "",
            target,
            {True: "met", False: "**missed**", None: ""}[self.is_met],
        )


def amount(value, unit):
    if value >= 1e6:
        return f"{value / 1e6:.4g}M {unit}"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def spread(samples):
    """Half the distance between the quartiles, as a share of the median."""
    if len(samples) < 2 or not (middle := median(samples)):
        return ""
    low, _, high = quantiles(samples, method="inclusive")
    return f" ±{(high - low) / 2 / middle:.0%}"


def with_spread(samples, unit):
    return amount(median(samples), unit) + spread(samples)


def table(headings, lines):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *lines))


def results(rows):
    judged = [row.is_met for row in rows if row.is_met is not None]
    return f"{table(HEADINGS, [row.cells() for row in rows])}\n\nTargets met: {sum(judged)} of {len(judged)}."


def figures(rows):
    """The table for the manual, without the details and the project's own targets."""

    def cells(row):
        work, measured, _, ratio, *_ = row.cells()
        return (
            (work, amount(median(row.ours), row.unit), row.peer, ratio)
            if row.peer
            else (work, measured, "", "")
        )

    return table(HEADINGS[:4], [cells(row) for row in rows if not row.is_detail])


def in_turns(names, rounds):
    """Each name once a round. The order reverses every round, so that none always goes first."""
    for number in range(rounds):
        yield from reversed(list(names)) if number % 2 else names


def alternate(contenders, rounds):
    """From a function for each name, to the list of what it returned."""
    samples = {name: [] for name in contenders}
    for name in in_turns(contenders, rounds):
        samples[name].append(contenders[name]())
    return samples
