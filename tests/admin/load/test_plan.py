import pytest

from ringid.admin.load.plan import Plan
from ringid.admin.load.wires import HttpWire
from ringid.errors import ConfigError


def test_a_url_as_people_type_it(monkeypatch):
    monkeypatch.setenv("RINGID_URL", url := " 'HTTPS://a/, https://b:8443/' ")
    plan = Plan.for_url(url, {})
    assert (plan.wire, plan.uses_tls, plan.addresses) == (HttpWire, True, (("a", 443), ("b", 8443)))


@pytest.mark.parametrize(
    ("url", "given", "shape", "words"),
    [
        ("localhost:7070", {}, {}, "expected tcp://"),
        ("http://me:secret@a", {}, {}, "RINGID_TOKEN"),
        ("http://a/v1/id", {}, {}, "http://HOST:PORT"),
        ("tcp://a:99999", {}, {}, "65535"),
        ("http://a", {"token": "secret\r\nX: 1"}, {}, "token is malformed"),
        ("tls://a", {"tls_ca": "/no/such/file"}, {}, "tls_ca"),
        ("tcp://a,b", {}, {"connections": 1}, "--connections is 1: expected 2 to"),
        ("tcp://a", {}, {"connections": 2, "processes": 3}, "--connections is 2: expected 3 to"),
        ("http://a", {}, {"batch": 100_001}, "--batch is 100001: expected 1 to 100,000"),
        ("memory://", {}, {"processes": 2}, "private to a process"),
        ("memory://", {}, {"tag": "order"}, "--segments-url"),
    ],
)
def test_a_wrong_plan_is_refused_without_secrets(url, given, shape, words):
    with pytest.raises(ConfigError, match=words) as caught:
        Plan.for_url(url, given, **shape)
    assert "secret" not in str(caught.value)
