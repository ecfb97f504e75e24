import os

import pytest
from hypothesis import settings

from tests.harness.processes import MissingProgram
from tests.harness.servers import RedisServer, init

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing program skips its tests. In CI nothing may be skipped."""
    report = yield
    if os.environ.get("CI"):
        if report.skipped:
            report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    elif call.excinfo and call.excinfo.errisinstance(MissingProgram):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, str(call.excinfo.value))
    return report


@pytest.fixture(autouse=True)
def no_ringid_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("RINGID_"):
            monkeypatch.delenv(name)


@pytest.fixture
def redis_server(tmp_path):
    """An empty Redis of this test's own."""
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """A Redis whose default namespace is prepared, with the default layout."""
    init(redis_server.url)
    return redis_server.url
