import asyncio
import logging

import pytest
from click.testing import CliRunner

from ringid import Client, ConfigError, InvalidRequest, Segments, Unavailable
from ringid.cli import serve as serve_module
from tests.harness.patience import with_growing_timeout
from tests.harness.processes import wait_until
from tests.harness.servers import NodeServer, RedisServer, ringid


@with_growing_timeout
async def test_serve_stays_up_while_the_store_is_down_and_recovers(tmp_path, timeout):
    store = RedisServer(tmp_path)
    with NodeServer(tmp_path, "--url", store.url) as node:
        wait_until(lambda: "waiting for a lease" in node.output(), "the first attempt to fail")
        async with Client(node.url, timeout=timeout) as hasty:
            with pytest.raises(Unavailable, match=f"no lease: {store.url} is unavailable"):
                await hasty.next_id()
        async with Client(node.url, timeout=60) as client:
            assert not (await client.status())["ready"]
            with store:
                async with asyncio.timeout(60):
                    while not (await client.status())["ready"]:
                        await asyncio.sleep(0.05)
                assert await client.next_id()
    assert node.output().count("waiting for a lease") == 1


def test_serve_ends_on_a_namespace_with_another_layout(redis_url):
    done = ringid("serve", "--url", redis_url, "--layout", "js53", "--tcp", "0")
    assert done.returncode == 1
    assert "the namespace has the layout time=41,worker=10" in done.stderr.splitlines()[-1]


def test_a_port_in_use_is_one_line_and_leaves_no_lease(tmp_path, redis_url):
    with NodeServer(tmp_path, "--url", "memory://") as node:
        done = ringid("serve", "--url", redis_url, "--tcp", node.port)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"ringid: cannot listen on 127.0.0.1:{node.port}")
    assert "0 held" in ringid("inspect", "--url", redis_url).stdout


async def test_serve_with_segments_alone(tmp_path):
    async with Segments(url := f"sqlite:///{tmp_path}/counters.db") as segments:
        await segments.create("订单", start=500)
    with NodeServer(tmp_path, "--segments-url", url) as node:
        assert ringid("next", "--url", node.url, "--tag", "订单", "-n", "2").stdout == "500\n501\n"
        async with Client(node.url) as client:
            with pytest.raises(InvalidRequest, match="only segment counters"):
                await client.next_id()


@pytest.fixture
def prepare(monkeypatch):
    """Runs the command up to where it would listen, and gives its service or its error."""
    monkeypatch.setattr(serve_module, "_serve", lambda service, *_: service)
    monkeypatch.setattr(serve_module, "run", (services := []).append)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    monkeypatch.setattr(serve_module.log, "setLevel", lambda _: None)

    def prepare(flags, **env):
        done = CliRunner().invoke(serve_module.serve, f"--url memory:// {flags}", env=env)
        return done.exception or services.pop()

    return prepare


def test_a_server_is_open_to_others_only_if_that_is_meant(prepare):
    token = "0123456789abcdef"
    for flags, env in [
        ("--tcp 0.0.0.0", {}),
        ("--http [::]", {"RINGID_NO_AUTH": "false"}),
        ("--resp ids.example", {}),
        ("", {"RINGID_TOKEN": token}),
        ("", {"RINGID_TOKEN_FILE": "tokens"}),
    ]:
        refusal = prepare(flags, **env)
        assert isinstance(refusal, ConfigError) and "set RINGID_TOKENS" in str(refusal)
        assert token not in str(refusal)
        assert prepare(f"{flags} --no-auth", **env).no_auth
        assert prepare(flags, **env | {"RINGID_NO_AUTH": "true"}).no_auth
        assert prepare(flags, **env, RINGID_TOKENS=token).tokens
    assert not prepare("--tcp localhost").no_auth


def test_a_tokens_file_has_a_limit(prepare, tmp_path):
    (tmp_path / "tokens").write_text("0123456789abcdef\n" * 70_000)
    assert "is over 1,048,576 bytes" in str(prepare(f"--tokens-file '{tmp_path / 'tokens'}'"))


def test_tokens_files_may_be_joined_whichever_editor_wrote_them(prepare, tmp_path):
    tokens = [f"{number}" * 16 for number in range(3)]
    (tmp_path / "tokens").write_bytes("\ufeff{}\r\n\ufeff{}\r{}".format(*tokens).encode())
    service = prepare(f"--tokens-file '{tmp_path / 'tokens'}'")
    assert [service.tokens.permit(token).tags for token in tokens] == [None] * 3


def test_the_default_layout_can_be_chosen(prepare):
    services = prepare(""), prepare("--layout default"), prepare("", RINGID_LAYOUT="default")
    assert [service.has_chosen_layout for service in services] == [False, True, True]
