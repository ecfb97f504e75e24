import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.harness.simulator.mutate import ROOT
from tests.harness.simulator.store import Link
from tests.harness.simulator.world import simulate

SEEDS_PER_CASE = 40
CASES = 4
FAULTS = {
    "another layout after a flush",
    "blocked loop",
    "claim after a restore",
    "clean restart",
    "close and reopen",
    "crash",
    "deposed primary",
    "delayed reply",
    "delayed request",
    "lease raised",
    "log filter raises",
    "lost reply",
    "lost request",
    "node clock drift",
    "node clock step",
    "old copy restored",
    "partition",
    "pause",
    "repeated request",
    "restored with a hook",
    "restored with a jump",
    "restored with no sign",
    "second loss within a lease",
    "step of every clock",
    "store clock drift",
    "store clock step",
    "store flushed",
    "store outage",
    "store restarted empty",
    "store restarted old",
}


@pytest.mark.parametrize("first_seed", range(0, CASES * SEEDS_PER_CASE, SEEDS_PER_CASE))
def test_no_fault_breaks_a_promise(first_seed):
    faults = Counter()
    for seed in range(first_seed, first_seed + SEEDS_PER_CASE):
        result = simulate(seed)
        if result.failure:
            pytest.fail(result.story(), pytrace=False)
        assert result.totals["IDs"] > 0
        faults.update(result.faults)
    assert set(faults) == FAULTS


def test_a_deposed_primary_repeats_ids_unless_a_write_needs_a_majority(monkeypatch):
    monkeypatch.setattr(Link, "has_majority", lambda link: True)
    assert any(simulate(seed, ["unique"]).failure for seed in [33, *range(200)])


def test_a_wipe_is_mended_when_only_a_node_without_create_had_the_longest_lease():
    result = simulate(550397769)
    assert any("is given the lease" in line for line in result.trace)
    assert result.failure is None


def test_the_python_ring_keeps_every_promise_too():
    """The cases above run on the compiled ring, wherever it is built."""
    program = (
        "from ringid.core.ring import KIND; from tests.harness.simulator.__main__ import run_seeds; "
        "totals, _, failed = run_seeds(range(200, 220)); "
        "print(failed.story() if failed else (KIND, totals['seeds']))"
    )
    env = os.environ | {"RINGID_NO_EXTENSIONS": "1"}
    said = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=env, text=True)
    assert said == "('python', 20)\n", said


def test_a_seed_gives_the_same_run_in_any_process():
    seeds = [1, 2, 3]
    program = (
        "import json; from tests.harness.simulator.world import simulate; "
        f"print(json.dumps([simulate(seed).trace for seed in {seeds}]))"
    )
    env = os.environ | {"PYTHONHASHSEED": "12345", "RINGID_REPLICAS": "not even valid"}
    there = json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=env))
    here = [simulate(seed).trace for seed in reversed(seeds)]
    assert here[::-1] == there
    assert here[0] != here[1]
