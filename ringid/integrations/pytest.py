"""Fixtures for an application's own tests: `pytest_plugins = ["ringid.integrations.pytest"]`."""

from collections.abc import Iterator

import pytest

from ringid import configured, source
from ringid.settings import Settings

_IN_MEMORY = {"url": "memory://", "create": True, "replicas": 0, "worker": "auto", "fallback_tag": None}


def _in_memory() -> Iterator[None]:
    """Serve `ringid.next_id()` from memory://, with the application's layout.

    If no `segments_url` is set, counters are in memory too, and each is made on first use.
    Tests share the store, so rows that one leaves behind never collide with another's.
    """
    before = configured.given
    counters = Settings.load_only(("segments_url",), segments_url=before.get("segments_url")).segments_url
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RINGID_FALLBACK_TAG", raising=False)
        source.replace_arguments(before | _IN_MEMORY | {"segments_url": counters or "memory://?create=true"})
        yield
        source.replace_arguments(before)


ringid_memory = pytest.fixture(_in_memory, name="ringid_memory")
ringid_memory_session = pytest.fixture(_in_memory, name="ringid_memory_session", scope="session")
