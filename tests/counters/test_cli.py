import json
import sys

import pytest

from ringid import cli
from tests.harness.processes import free_port
from tests.harness.servers import ringid


@pytest.fixture
def segment(sqlite, monkeypatch, capsys):
    """Runs `ringid segment ...` in this process, and returns its exit code, stdout and stderr."""
    monkeypatch.setenv("RINGID_SEGMENTS_URL", sqlite.url)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ringid", "segment", *arguments])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or 0, *capsys.readouterr()

    return run


def test_create_next_and_list(segment, sqlite):
    assert segment("list", "--json") == (0, "[]\n", "")
    assert segment("create", "订单", "--start", "9,007,199,254,740,993", "--step", "100")[:2] == (0, "")
    done = ringid("segment", "next", "订单", "-n", "2", "--segments-url", sqlite.url)
    assert (done.returncode, done.stdout, done.stderr) == (0, "9007199254740993\n9007199254740994\n", "")
    assert json.loads(segment("list", "--json")[1]) == [
        {"tag": "订单", "max_id": "9007199254741093", "step": 100, "description": None}
    ]


def test_next_prints_more_than_a_step_and_more_than_a_batch(segment):
    segment("create", "order", "--step", "10")
    assert segment("next", "order", "-n", "25000")[1].split() == list(map(str, range(1, 25_001)))


def test_list_shows_tags_as_text(segment):
    segment("create", "[bold]x\x1b[2J", "--description", "a\nb :smile:")
    assert segment("list")[1].splitlines()[1].split() == [r"[bold]x\x1b[2J", "1", "1000", r"a\nb", ":smile:"]


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["create", "order"], 1, "'order' already exists"),
        (["create", ""], 2, "tag is ''"),
        (["create", "x", "--step", "0"], 2, "at least 1"),
        (["create", "x", "--start", str(2**63)], 2, "start is 9223372036854775808"),
        (["next", "user"], 1, "no counter has the tag 'user'"),
        (["list", "--segments-url", "redis://:hunter2@127.0.0.1"], 2, "expected a URL that starts with"),
        (["list", "--segments-url", "postgres://me:hunter2@127.0.0.1:{port}/db"], 1, "is unavailable"),
    ],
)
def test_a_failure_is_one_line(segment, arguments, code, said):
    segment("create", "order")
    exit_code, out, error = segment(*(word.format(port=free_port()) for word in arguments))
    assert (exit_code, out, error.count("\n")) == (code, "", 1)
    assert said in error
    assert "hunter2" not in error
