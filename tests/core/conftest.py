import sys
from importlib import import_module

import pytest

from ringid.core import ring, ring_py
from tests.harness.processes import MissingProgram


@pytest.fixture
def compiled():
    try:
        return import_module("ringid.core.ring_c")
    except ImportError:
        raise MissingProgram("the compiled ring was not built; scripts/test --full builds it") from None


@pytest.fixture(params=["c", "python", "python without the GIL"])
def rings(request, monkeypatch):
    """The module of each ring in turn. Fillers that the test makes use it too."""
    module = request.getfixturevalue("compiled") if request.param == "c" else ring_py
    if request.param == "python without the GIL":
        monkeypatch.setattr(ring_py, "HAS_GIL", False)
    monkeypatch.setattr(ring, "Ring", module.Ring)
    return module


@pytest.fixture
def rapid_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)
