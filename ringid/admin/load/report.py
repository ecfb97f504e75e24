"""The drivers' tallies as one report, and its verdict."""

from bisect import bisect_left
from collections import Counter
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import Any

from ringid._util.values import printable
from ringid.admin.load.driver import Tally
from ringid.admin.load.duplicates import Duplicates
from ringid.admin.load.plan import Plan
from ringid.errors import RingIdError

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}


@dataclass(frozen=True)
class Report:
    seconds: float
    ids: int
    ids_per_second: float
    requests: int
    requests_per_second: float
    unsent: int
    connections: int
    connections_served: int
    driver_cpu: float  # the busiest process's share of a core
    latency_us: dict[str, float]
    errors: dict[str, int]
    error_messages: dict[str, str]
    duplicates: int
    duplicate_examples: list[str]
    disorders: int
    disorder_example: list[str]

    def failure(self) -> str | None:
        causes = []
        if self.duplicates:
            causes.append(f"duplicates: {self.duplicates:,}, such as {', '.join(self.duplicate_examples)}")
        if self.disorders:
            causes.append(f"out of order: {self.disorders:,}, such as {' then '.join(self.disorder_example)}")
        if not self.ids:
            causes += ["no ID came", *self.error_messages.values()]
        return "; ".join(causes) or None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"failure": self.failure()}

    def as_text(self) -> str:
        latencies = "  ".join(f"{name} {us:,.1f}" for name, us in self.latency_us.items())
        rows = [
            ("IDs", f"{self.ids:,} in {self.seconds:.2f} s, {self.ids_per_second:,.0f} a second"),
            ("requests", f"{self.requests:,}, {self.requests_per_second:,.0f} a second"),
            *([("unsent", f"{self.unsent:,} were due but not sent by the end")] if self.unsent else []),
            ("latency, us", latencies or "none"),
            ("connections", f"{self.connections_served:,} of {self.connections:,} served"),
            ("driver", f"{self.driver_cpu:.0%} of a core in its busiest process"),
            ("errors", f"{sum(self.errors.values()):,}"),
            *(("", f"{n:,} {name}: {self.error_messages[name]}") for name, n in self.errors.items()),
            ("duplicates", f"{self.duplicates:,}"),
            ("out of order", f"{self.disorders:,}"),
        ]
        return "\n".join(f"{name:<14}{printable(text)}" for name, text in rows)


def summarize(plan: Plan, tallies: list[Tally], duplicates: Duplicates) -> Report:
    ids, requests = sum(tally.ids for tally in tallies), sum(tally.requests for tally in tallies)
    if duplicates.checked != ids:
        raise RingIdError(f"{ids:,} IDs came, but the spill files hold {duplicates.checked:,}")
    counts = sum((Counter(tally.latencies_ns) for tally in tallies), Counter[int]())
    took_ns = sorted(counts)
    within = list(accumulate(counts[each] for each in took_ns))
    seconds = max(tally.seconds for tally in tallies)
    disorder = next((tally.first_disorder for tally in tallies if tally.first_disorder), ())
    return Report(
        seconds=seconds,
        ids=ids,
        ids_per_second=ids / seconds,
        requests=requests,
        requests_per_second=requests / seconds,
        unsent=sum(tally.unsent for tally in tallies),
        connections=plan.connections,
        connections_served=sum(tally.served for tally in tallies),
        driver_cpu=max(tally.cpu_seconds / tally.seconds for tally in tallies),
        latency_us={
            name: took_ns[bisect_left(within, within[-1] * at / 100)] / 1000
            for name, at in PERCENTILES.items()
            if within
        },
        errors=dict(sum((tally.errors for tally in tallies), Counter[str]()).most_common()),
        error_messages={name: text for tally in tallies for name, text in tally.messages.items()},
        duplicates=duplicates.count,
        duplicate_examples=list(map(str, duplicates.examples)),
        disorders=sum(tally.disorders for tally in tallies),
        disorder_example=list(map(str, disorder)),
    )
