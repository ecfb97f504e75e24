from ringid.core.filler import Filler
from tests.harness.simulator import endurance

# A hundredth of the default layout's ticks. `scripts/simulate --memory` runs the default itself.
LAYOUT = "time=41,worker=10,sequence=12,tick=100ms"


def test_an_hour_at_full_rate_leaves_memory_flat():
    samples = endurance.run_at_full_rate(LAYOUT)
    assert samples[-1].ids >= endurance.HOUR_S * 10 * 4096
    assert endurance.growth(samples) <= endurance.MAX_GROWTH_BLOCKS


def test_keeping_one_object_per_renewal_would_be_noticed(monkeypatch):
    kept, grant = [], Filler.grant
    monkeypatch.setattr(Filler, "grant", lambda *arguments: (kept.append(object()), grant(*arguments)))
    samples = endurance.run_at_full_rate(LAYOUT.replace("100ms", "1s"))
    assert endurance.growth(samples) > endurance.MAX_GROWTH_BLOCKS
