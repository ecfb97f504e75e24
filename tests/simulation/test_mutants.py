import pytest

from tests.harness.simulator.mutants import MUTANTS
from tests.harness.simulator.mutate import MutationError, catch, patched_source
from tests.harness.simulator.referee import CHECKS

COMMON = [mutant for mutant in MUTANTS if not mutant.is_rare]


@pytest.mark.parametrize("mutant", COMMON, ids=lambda mutant: mutant.name)
def test_the_simulator_catches(mutant):
    found = catch(mutant, seeds=300)
    assert found, f"{mutant.name} survived"
    assert any(f"BROKEN {mutant.check}" in line for line in found["trace"])


def test_every_check_is_shown_to_fail():
    assert {mutant.check for mutant in COMMON} == set(CHECKS)


def test_every_mutant_applies():
    for mutant in MUTANTS:
        compile(patched_source(mutant), mutant.name, "exec")


def test_a_patch_that_no_longer_applies_is_an_error():
    with pytest.raises(MutationError, match="no longer applies"):
        catch(MUTANTS[0]._replace(old="text that ringid does not have"))


def test_a_harmless_change_survives():
    assert catch(MUTANTS[0]._replace(new=MUTANTS[0].old), seeds=2) is None
