"""Live holders and silent ones, as readings of the store follow each other."""

import pytest

from ringid.server.http.page.leases import LeaseWatch
from ringid.settings import Settings

NODE = {"datacenter": None, "worker": 0, "holder": "me:1", "state": "ready"}


@pytest.mark.parametrize(
    "readings",  # the time, the checkpoint and the look, with a lease of 60 s
    [
        pytest.param([(0, 52, "held"), (1, 52, "held"), (3, 55, "held")], id="a slow clock"),
        pytest.param([(0, 60, "held"), (10, 60, "held"), (12, 60, "silent")], id="stops while watched"),
        pytest.param([(0, 40, "silent")], id="stopped before the page was opened"),
        pytest.param([(0, 15, "unsure"), (7, 15, "silent")], id="stopped long before"),
        pytest.param([(0, 3, "unsure"), (1, 5, "held"), (2, 5, "held")], id="a new holder asks for little"),
        pytest.param([(0, 60, "held"), (300, 340, "silent")], id="moved while no page was open"),
    ],
)
def test_how_a_holder_looks(readings):
    watch = LeaseWatch(Settings())
    for now_s, checkpoint_s, look in readings:
        worker = {"datacenter": None, "worker": 1, "holder": "other:2", "state": "held"}
        worker["checkpoint_ms"] = 10**12 + 1000 * checkpoint_s
        report = {"now_ms": 10**12 + 1000 * now_s, "lease_ms": 60_000, "workers": [worker]}
        assert watch.arrange(report, NODE, 1000 * now_s).held[0]["look"] == look, now_s


@pytest.mark.parametrize(
    ("is_costly", "readings"),  # the page's time, the store's, and the checkpoint
    [
        pytest.param(False, [(0, 0, 60), (1, 1, 61), (2, 22, 61)], id="the store's clock steps"),
        pytest.param(True, [(0, 0, 60), (15, 15, 60)], id="a store that is renewed seldom"),
    ],
)
def test_a_live_holder_is_not_called_silent(is_costly, readings):
    watch = LeaseWatch(Settings(), is_costly)
    for mono_s, now_s, checkpoint_s in readings:
        worker = NODE | {"worker": 1, "state": "held", "checkpoint_ms": 1000 * checkpoint_s}
        report = {"now_ms": 1000 * now_s, "lease_ms": 60_000, "workers": [worker]}
        assert watch.arrange(report, NODE, 1000 * mono_s).held[0]["look"] == "held"
