"""A program or a script that was written against the release finds everything that it names."""

import json
import re

import pytest

from tests.release.compare import breaks, shape
from tests.release.versions import API_PAGE, HERE

# For each setting of the release, a value that is not its default.
VARIABLES = {
    "url": "memory://",
    "namespace": "shop",
    "layout": "twitter",
    "lease": "2m",
    "max_borrow": "3",
    "max_age": "20ms",
    "max_skew": "2",
    "timeout": "9",
    "ring_size": "64",
    "refill_below": "25%",
    "worker_pool": "1-3,7",
    "worker": "7",
    "datacenter": "1",
    "segments_url": "sqlite:///never-opened.db",
    "fallback_tag": "spare",
    "on_clock_step": "refuse",
    "durable": "true",
    "replicas": "1",
    "prefetch": "1",
    "tls_ca": "ca.pem",
    "token": "a-token-for-the-release-tests",
    "create": "false",
}
NEW_DEFAULTS = {"ring_size": 4096, "create": None}  # the changelog gives each change that these tests allow


@pytest.fixture(scope="module")
def surfaces(release, today):
    """Of the release, only what its API page lists."""
    page = (release.folder / API_PAGE).read_text("utf-8")
    names = {"ringid": re.findall(r"^\| `(?:await )?ringid\.(\w+)(?=[(`])", page, re.M)}
    for module, row in re.findall(r"^\| `(ringid\.integrations\.\w+)` \| (.*)", page, re.M):
        names[module] = re.findall(r"`(\w+)", row)
    asked = json.dumps(names)
    before, now = (json.loads(each.run(HERE / "surface.py", input=asked)) for each in (release, today))
    for module in before["modules"].values():
        for name, found in module.items():
            members = found.get("members", {})
            found["members"] = {it: members[it] for it in members if it[0] == "_" or f"{name}.{it}" in page}
            if not found["members"]:
                del found["members"]
    return before, now


def test_the_api_keeps_its_names_and_signatures(surfaces):
    before, now = (surface["modules"] for surface in surfaces)
    assert "IdField" in before["ringid.integrations.django"]
    assert before["ringid"]["SyncNode"]["members"].keys() >= {"next_id", "close", "layout", "__enter__"}
    assert breaks(before, now) == [
        "/ringid/Settings: /ring_size/default: was 1024, and is 4096",
        "/ringid/Settings: /create/default: was True, and is None",
        "/ringid.integrations.pytest/ringid_memory: /monkeypatch: is gone",  # only pytest calls a fixture
    ]


def test_commands_keep_their_flags_and_arguments(surfaces):
    before, now = (surface["cli"] for surface in surfaces)
    assert before["commands"]["serve"]["flags"]["--tcp"]["variable"] == "RINGID_TCP"
    assert breaks(before, now) == ["/commands/serve/flags/--idle-timeout/default: was 300, and is None"]


def test_a_star_import_brings_the_same_names(old, new):
    assert set(old("ringid.__all__")) <= set(new("ringid.__all__"))


def test_settings_keep_their_defaults_and_variables(old, new):
    assert set(old("[field.name for field in dataclasses.fields(ringid.Settings)]")) == set(VARIABLES)
    read = """
        import os
        os.environ.update(variables)
        settings = ringid.Settings.load()
        {name: getattr(settings, name) for name in names} | {"layout": str(settings.layout)}
    """
    for variables in ({}, {f"RINGID_{name.upper()}": value for name, value in VARIABLES.items()}):
        given = {"variables": variables, "names": list(VARIABLES)}
        assert new(read, **given) == old(read, **given) | ({} if variables else NEW_DEFAULTS)


def test_status_keeps_its_keys(old, new, tmp_path):
    look = """
        async def look():
            async with ringid.Node("memory://", timeout=60) as node, ringid.Segments(url, timeout=60) as rows:
                await rows.create("orders")
                await rows.next_id("orders")
                await node.next_id()
                return {"node": node.status(), "segments": rows.status()}
        asyncio.run(look())
    """
    before, now = old(look, url=f"sqlite:///{tmp_path}/a.db"), new(look, url=f"sqlite:///{tmp_path}/b.db")
    assert breaks(shape(before), shape(now)) == []
