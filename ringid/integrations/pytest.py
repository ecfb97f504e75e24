"""A fixture for an application's own tests: `pytest_plugins = ["ringid.integrations.pytest"]`."""

from collections.abc import Iterator

import pytest

from ringid import configured, source
from ringid.settings import Settings


@pytest.fixture
def ringid_memory(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Serve `ringid.next_id()` from memory://, with the application's layout.

    If no `segments_url` is set, counters are in memory too, and each is made on first use.
    Tests share the store, so rows that one leaves behind never collide with another's.
    """
    before = configured.given
    monkeypatch.delenv("RINGID_FALLBACK_TAG", raising=False)
    counters = Settings.load_only(("segments_url",), segments_url=before.get("segments_url")).segments_url
    in_memory = {"url": "memory://", "segments_url": counters or "memory://?create=true"}
    source.replace_arguments(before | in_memory | {"replicas": 0, "worker": "auto", "fallback_tag": None})
    yield
    source.replace_arguments(before)
