"""A fixture for an application's own tests: `pytest_plugins = ["ringid.integrations.pytest"]`."""

from collections.abc import Iterator

import pytest

from ringid.sync import default


@pytest.fixture
def ringid_memory(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Serve `ringid.next_id()` from memory://, with the application's layout.

    Tests share the store, so rows that one leaves behind never collide with another's.
    """
    before = default._arguments
    monkeypatch.delenv("RINGID_FALLBACK_TAG", raising=False)
    default._replace(before | {"url": "memory://", "replicas": 0, "worker": "auto", "fallback_tag": None})
    yield
    default._replace(before)
