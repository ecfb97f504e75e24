from textwrap import dedent

from tests.sync.support import run_program


def test_the_fixture_serves_only_the_tests_that_ask_for_it(tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["ringid.integrations.pytest"]')
    tests = """
        import os, pytest, ringid
        from freezegun import freeze_time
        from ringid.counters.serial import Serial

        ringid.configure("sqlite:///" + os.path.abspath("real.db"), layout="js53")
        seen = []

        @pytest.mark.parametrize("again", range(3))
        @freeze_time("2001-01-01")
        def test_with(ringid_memory, again):
            seen.extend([ringid.next_id(), *ringid.next_ids(999)])
            assert len(set(seen)) == len(seen) and max(seen) < 2**53
            assert not os.path.exists("real.db")

        counted = []

        @pytest.mark.parametrize("again", range(2))
        def test_counters(ringid_memory, again):
            counted.extend([ringid.next_id(tag="order"), *ringid.next_ids(2, tag="order")])
            assert counted[:3] == [1, 2, 3] and len(set(counted)) == len(counted)
            assert Serial("A-{n}").next() == f"A-{again + 1}"

        @pytest.fixture
        def own_counters(monkeypatch):
            monkeypatch.setenv("RINGID_SEGMENTS_URL", "sqlite:///counters.db")

        def test_the_applications_own_counters(own_counters, ringid_memory):
            with pytest.raises(ringid.UnknownTag):
                ringid.next_id(tag="order")

        def test_without():
            with pytest.raises(ringid.ConfigError, match="segments_url is not set"):
                ringid.next_id(tag="order")
            assert ringid.next_id() < 2**53
            assert os.path.exists("real.db")
    """
    (tmp_path / "test_app.py").write_text(dedent(tests))
    output = run_program(tmp_path, "import pytest; pytest.main(['-q'])", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "7 passed" in output, output


def test_the_twin_serves_fixtures_of_wider_scope_even_if_nodes_may_not_create(tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["ringid.integrations.pytest"]')
    tests = """
        import pytest, ringid

        @pytest.fixture(scope="module")
        def first(ringid_memory_session):
            return ringid.next_id()

        def test_both(first, ringid_memory):
            assert ringid.next_id() > first

        def test_after_the_narrower_one(first):
            assert ringid.next_id() > first
    """
    (tmp_path / "test_app.py").write_text(dedent(tests))
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "RINGID_CREATE": "false"}
    output = run_program(tmp_path, "import pytest; pytest.main(['-q'])", **env)
    assert "2 passed" in output, output
