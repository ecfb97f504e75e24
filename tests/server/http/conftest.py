import logging
from contextlib import ExitStack

import pytest

from tests.server.http.support import Site


@pytest.fixture
def start(tmp_path, caplog, monkeypatch):
    """Starts a `Site`. A test fails if anything logs an error, but for the alarm of an outage."""
    monkeypatch.setattr("ringid.server.listener.DRAIN_S", 0.01)
    with ExitStack() as stack:

        def start(**options):
            site = Site(tmp_path, **options)
            stack.callback(site.close)
            return site

        yield start
    records = caplog.get_records("call") + caplog.records
    errors = [record.getMessage() for record in records if record.levelno >= logging.ERROR]
    assert [error for error in errors if "has stopped issuing IDs" not in error] == []


@pytest.fixture
def site(start):
    return start(tags={"order": 1})
