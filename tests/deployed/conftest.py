import logging

import pytest

from tests.harness.topologies import Certificates


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture(autouse=True)
def no_password_is_logged(caplog):
    caplog.set_level(logging.DEBUG, "ringid")
    yield
    assert not [record for record in caplog.get_records("call") if "hunter" in caplog.handler.format(record)]
