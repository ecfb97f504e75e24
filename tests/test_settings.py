import dataclasses
import pickle
from datetime import timedelta

import pytest

import ringid
from ringid import ConfigError, Settings
from ringid._util.urls import redact
from ringid.cli.serve import serve
from ringid.errors import BY_CODE
from tests.harness import posix


def test_an_argument_beats_a_variable_and_an_empty_variable_is_unset(monkeypatch):
    monkeypatch.setenv("RINGID_LEASE", "2m")
    monkeypatch.setenv("RINGID_MAX_BORROW", "1")
    monkeypatch.setenv("RINGID_TIMEOUT", " ")
    monkeypatch.setenv("RINGID_DURABLE", "true")
    settings = Settings.load(max_borrow=0, durable=False)
    assert (settings.lease, settings.max_borrow, settings.timeout, settings.durable) == (120, 0, 5, False)


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("max_age", "500MS", 0.5),
        ("max_age", " .25 s", 0.25),
        ("lease", '"1.5 minutes"', 90),
        ("lease", timedelta(hours=1), 3600),
        ("ring_size", "1,024", 1024),
        ("refill_below", "25%", 0.25),
        ("worker_pool", "3 - 5, 9,", (3, 4, 5, 9)),
        ("worker_pool", range(2), (0, 1)),
        ("worker_pool", 7, (7,)),
        ("worker", " Hash", "hash"),
        ("worker", "07", 7),
        ("on_clock_step", "REFUSE", "refuse"),
        ("durable", "Yes", True),
        ("url", " REDIS://Host \r", "redis://Host"),
    ],
)
def test_values_as_people_type_them(name, typed, meant):
    assert getattr(Settings.load(**{name: typed}), name) == meant


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"lease": 0.5}, "lease is 0.5: expected 1 to 3,600 seconds"),
        ({"lease": "soon"}, "lease is 'soon': expected seconds"),
        ({"timeout": float("nan")}, "timeout is nan"),
        ({"max_borrow": True}, "max_borrow is True"),
        ({"ring_size": 1000}, "power of two"),
        ({"refill_below": 1}, "below 1"),
        ({"worker": -1}, "worker is -1: this layout allows 0 to 1023"),
        ({"worker": 1024}, "worker is 1024"),
        ({"worker": 3, "worker_pool": "5-9"}, "in worker_pool"),
        ({"worker_pool": "1000-1024"}, "allows 0 to 1023"),
        ({"worker_pool": "9-5"}, "ranges such as"),
        ({"worker_pool": "0-999999999999"}, "up to 65,536"),
        ({"datacenter": 1}, "no such field"),
        ({"datacenter": 32, "layout": "twitter"}, "0 to 31"),
        ({"namespace": "a b"}, "letters, digits"),
        ({"fallback_tag": "x"}, "needs segments_url"),
        ({"max_borow": 1}, "try max_borrow"),
        ({"url": "localhost:6379"}, "'localhost:6379': expected a URL that starts with redis://"),
    ],
)
def test_a_wrong_value_is_named_with_what_is_allowed(given, message):
    with pytest.raises(ConfigError) as caught:
        Settings.load(**given)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("RINGID_ULR", "URL"),
        ("RINGID_LAYUOT", "LAYOUT"),
        ("RINGID_WORKERPOOL", "WORKER_POOL"),
        pytest.param("ringid_url", "URL", marks=posix.only),
    ],
)
def test_a_misspelt_variable_is_named_once(monkeypatch, caplog, typed, meant):
    monkeypatch.setenv(typed, "hunter2")
    Settings.load()
    Settings.load()
    assert caplog.messages == [f"the variable '{typed}' is ignored: did you mean RINGID_{meant}?"]


def test_the_variables_of_commands_and_of_kubernetes_are_no_typos(monkeypatch, caplog):
    of_serve = [option.envvar for option in serve.params if option.envvar]
    others = ["PUBLIC_KEYS", "DEV_PYTHON", "PORT", "SERVICE_HOST", "SERVICE_PORT", "PORT_7070_TCP"]
    for name in of_serve + [f"RINGID_{name}" for name in others]:
        monkeypatch.setenv(name, "")
    Settings.load()
    assert of_serve
    assert caplog.messages == []


def test_the_default_pool_is_all_or_the_first_1024():
    assert Settings(layout="js53").pool == tuple(range(32))
    assert Settings(layout="sonyflake").pool == tuple(range(1024))


def test_settings_are_frozen_and_show_no_secret():
    settings = Settings(url="redis://:hunter2@host", token="hunter2", segments_url="mysql://u:hunter2@h/d")
    assert "hunter2" not in repr(settings)
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.lease = 1


@pytest.mark.parametrize(
    "url",
    [
        "redis://user:hunter2@host:6379/0",
        "redis://:a@b/c#d?hunter2@host",
        "redis://:hunter2",
        "redis:/user:hunter2@host",
        "user:hunter2@host",
        "unix:///run/redis.sock?db=1&password=a@hunter2",
        "redis+sentinel://h:1/s?sentinel_password=hunter2",
        "host:6380,password=hunter2,ssl=True",
        "redis://host:6380,password=hunter2,ssl=True",
        "redis://[::1]:6380,password=hunter2",
        "tcp://host:7070,token=a,hunter2:x",
        "redis://host -a hunter2",
        "redis://host?auth=hunter2",
        "redis://host?db=1&%70assword=hunter2",
        "redis://hunter2=@host",
        "redis://hunter2;a=b@host",
        "redis://user@host:hunter2",
        "host=db user=app password=hunter2",
        "postgresql://host=db user=app password = hunter2",
        "postgresql://user:hunter2/x@host/db",
        "postgresql://user:hunter2#x@host/db",
        "postgresql://user:[hunter2]@host:x/db",
        "mysql://user:hunter2/db",
        "Server=db;Uid=app;Pwd=hunter2;",
        "jdbc:mysql://db/app?user=app&password=hunter2",
        '{"username": "app", "password": "hunter2"}',
        "hunter2",
        pytest.param("redis://hunter2" + "x" * 70_000 + "@host", id="long"),
    ],
)
def test_no_url_shows_its_password(url):
    assert "hunter2" not in redact(url)
    for make in (ringid.Node, ringid.Client, ringid.Segments):
        try:
            make(url)
        except ConfigError as error:
            assert "hunter2" not in str(error)


@pytest.mark.parametrize("text", ["redis://:hunter2@host", "host=db password=hunter2"])
@pytest.mark.parametrize("name", ["namespace", "layout", "lease"])
def test_a_password_in_the_wrong_setting_is_not_shown(name, text):
    with pytest.raises(ConfigError) as caught:
        Settings.load(**{name: text})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["redis://a:1/0", "tcp://a:1, b:2", "sqlite:////x/y.db", "redis://[::1]:6379"]
)
def test_a_url_without_secrets_is_shown_whole(url):
    assert redact(url) == url


def test_the_library_has_no_default_store():
    with pytest.raises(ConfigError, match="RINGID_URL"):
        ringid.Node()


@pytest.mark.parametrize("kind", BY_CODE.values())
def test_errors_pickle(kind):
    copy = pickle.loads(pickle.dumps(kind("why")))
    assert (type(copy), str(copy)) == (getattr(ringid, kind.__name__), "why")
