import dataclasses
import re

import pytest
from click.testing import CliRunner

from tests.harness.simulator import __main__ as command
from tests.harness.simulator import mutate
from tests.harness.simulator.world import simulate


def test_a_timed_run_reports_seeds_faults_and_ids():
    result = CliRunner().invoke(command.main, ["--seconds", "0", "--seed", "7"])
    assert result.exit_code == 0
    assert re.search(r"[1-9][0-9,]*  IDs\n.*[1-9][0-9,]*    crash\n", result.stdout, re.DOTALL)
    assert result.stdout.endswith("seeds 7 to 16 passed every check\n")


def test_a_failure_prints_its_seed_and_trace(monkeypatch):
    failed = dataclasses.replace(simulate(3), failure=("unique", "twice"))
    monkeypatch.setattr(command, "simulate", lambda seed: failed)
    result = CliRunner().invoke(command.main, ["--seed", "3"])
    assert result.exit_code == 1
    assert "\n".join(failed.trace) in result.stdout
    assert "seed 3 broke 'unique'. Replay: scripts/simulate --seed 3" in result.stdout


@pytest.mark.parametrize("arguments", ["--seconds 1 --minutes 1", "--jobs 0", "--memory --seed 1"])
def test_wrong_usage(arguments):
    assert CliRunner().invoke(command.main, arguments).exit_code == 2


def test_mutate_fails_when_a_mutant_survives(monkeypatch):
    monkeypatch.setattr(mutate, "catch", lambda mutant, seeds: None)
    result = CliRunner().invoke(mutate.main, ["no-fence"])
    assert result.exit_code == 1
    assert "SURVIVED" in result.stdout
