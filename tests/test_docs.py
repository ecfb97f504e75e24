"""The code in the docs runs, and what they point at exists."""

import dataclasses
import re
import subprocess
import sys

import pytest

from ringid import Settings, SyncSegments
from ringid.errors import BY_CODE
from tests.harness.processes import ROOT, clean_env
from tests.harness.run_page import python_blocks
from tests.harness.servers import NodeServer

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "examples" / "README.md",
    ROOT / "tests" / "README.md",
    *MANUAL,
]


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if any(python_blocks(page))], ids=name)
def test_the_code_on_a_page_runs(page, tmp_path, redis_url):
    env = {"RINGID_URL": redis_url, "RINGID_SEGMENTS_URL": f"sqlite:///{tmp_path}/counters.db"}
    with SyncSegments(env["RINGID_SEGMENTS_URL"]) as segments:
        segments.create("order")
    text, server = page.read_text("utf-8"), NodeServer(tmp_path, env=env)
    if example_servers := re.search(r'(?<=Client\(")tcp://[^"]+', text):
        text = text.replace(example_servers[0], server.start().url)
    (tmp_path / page.name).write_text(text, "utf-8")
    try:
        command = [sys.executable, "-P", ROOT / "tests" / "harness" / "run_page.py", page.name]
        done = subprocess.run(command, cwd=tmp_path, env=clean_env(**env), capture_output=True, text=True)
    finally:
        server.kill()
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_and_named_tests_exist(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert [test for test in re.findall(r"`(test_\w+)`", text) if f"def {test}(" not in tests] == []


def test_every_page_setting_and_error_code_is_listed():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [name(page) for page in MANUAL if f"({name(page)})" not in readme] == []
    settings = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    assert [each.name for each in dataclasses.fields(Settings) if f"| `{each.name}` |" not in settings] == []
    protocol = (ROOT / "docs/reference/protocols.md").read_text("utf-8")
    rows = [f"| {code} | `{kind.__name__}` | {kind.http_status} |" for code, kind in BY_CODE.items()]
    assert [row for row in rows if row not in protocol] == []
