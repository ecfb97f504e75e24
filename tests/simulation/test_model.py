import pytest
from click.testing import CliRunner

from tests.harness.model import __main__ as command
from tests.harness.model import planted
from tests.harness.model.bounds import SMALL
from tests.harness.model.model import Model
from tests.harness.model.search import search


@pytest.mark.parametrize("name", SMALL)
def test_no_order_of_events_breaks_the_rule(name):
    result = search(Model(SMALL[name]))
    assert result.failure is None, result.story
    assert result.states > 1000


@pytest.mark.parametrize("name", planted.CAUGHT_WITHIN)
def test_the_model_check_catches(name):
    assert planted.catch(name).failure


def test_every_mutant_of_the_rule_is_caught_or_has_a_reason():
    assert {*planted.RULE, planted.NO_MAJORITY} == {*planted.CAUGHT_WITHIN, *planted.WHY_NOT}


def test_the_command_prints_the_events_that_broke_the_rule(monkeypatch):
    monkeypatch.setattr(command, "search", lambda model: planted.catch("no-fence"))
    result = CliRunner().invoke(command.main, ["two-faults"])
    assert result.exit_code == 1
    assert "\n  the store is wiped\n" in result.output
