"""docs/reference/api.md lists exactly the public names and methods, with their parameters."""

import ast
import inspect
import re

import pytest

import ringid
from tests.harness.processes import ROOT

PAGE = "docs/reference/api.md"
ROW = re.compile(r"^\| `(?:await )?((?:ringid|[A-Z]\w+)\.\w+)(\(.*?\))?` \|", re.MULTILINE)
NAME_ONLY = {"ringid.Settings"}  # its parameters are the settings, whose own page test_docs.py checks
BLOCKING = {"SyncNode": "Node", "SyncClient": "Client", "SyncSegments": "Segments"}


@pytest.fixture
def owners(tmp_path):
    """The package and an unopened instance of each class, since an instance may bind methods of its own."""
    servers, counters = "tcp://127.0.0.1:1", f"sqlite:///{tmp_path}/counters.db"
    layout = ringid.Layout.parse("default")
    instances = [
        ringid.Node("memory://"),
        ringid.SyncNode("memory://"),
        ringid.Client(servers),
        ringid.SyncClient(servers),
        ringid.Segments(counters),
        ringid.SyncSegments(counters),
        ringid.Serial("{n}", segments_url=counters),
        ringid.PublicId("ord"),
        ringid.Settings(),
        layout,
        layout.decode(1 << 60),
    ]
    found = {"ringid": ringid}
    for name in ringid.__all__:
        if inspect.isclass(kind := getattr(ringid, name)) and not is_error(kind):
            found[name] = next((each for each in instances if type(each) is kind), kind)
    return found


def is_error(value):
    return inspect.isclass(value) and issubclass(value, BaseException)


def public_names(owners):
    """Everything that needs a row. Attributes that cannot be called may have one."""
    found = {f"ringid.{name}": getattr(ringid, name) for name in ringid.__all__}
    for title, owner in owners.items():
        if owner is not ringid and title not in BLOCKING:
            members = {name: getattr(owner, name, None) for name in dir(owner) if not name.startswith("_")}
            found |= {f"{title}.{name}": value for name, value in members.items() if callable(value)}
    return found


def parameters(name, value):
    """The parameters as the page writes them, or None where there are none to show."""
    if name in NAME_ONLY or is_error(value):
        return None
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):  # not callable, or compiled without a signature
        return None
    shown = []
    for each in signature.parameters.values():
        plain = each.default is each.empty or isinstance(each.default, int | float | str | None)
        if each.name != "self":
            shown.append(each.replace(annotation=each.empty, default=each.default if plain else ...))
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def names_in(text):
    arguments = ast.parse(f"def f{text}: pass").body[0].args
    every = [
        *arguments.posonlyargs,
        *arguments.args,
        arguments.vararg,
        *arguments.kwonlyargs,
        arguments.kwarg,
    ]
    return [each.arg for each in every if each]


def row(name, value):
    awaited = "await " if inspect.iscoroutinefunction(value) else ""
    summary = (inspect.getdoc(value) or "WHAT IT DOES").splitlines()[0].rstrip(".")
    return f"| `{awaited}{name}{parameters(name, value) or ''}` | {summary} |"


def differences(page, owners):
    listed, public, found = dict(ROW.findall(page)), public_names(owners), []
    for name, value in public.items():
        actual = parameters(name, value)
        if name not in listed:
            found.append(f"add this line:\n{row(name, value)}")
        elif actual and (not listed[name] or names_in(listed[name]) != names_in(actual)):
            found.append(f"replace the line for `{name}{listed[name]}` with:\n{row(name, value)}")
    for name in sorted(listed.keys() - public.keys()):
        title, _, member = name.partition(".")
        if listed[name] or title == "ringid" or title not in owners or not hasattr(owners[title], member):
            found.append(f"remove the line for `{name}{listed[name]}`, which the code does not offer")
    return found


def test_the_reference_and_the_code_agree(owners):
    if found := differences((ROOT / PAGE).read_text("utf-8"), owners):
        pytest.fail("\n".join(f"In {PAGE}, {each}" for each in found), pytrace=False)


def test_a_missing_a_changed_and_an_invented_line_are_each_reported(owners):
    page = "| `Layout.decode(number)` | changed |\n| `Layout.shuffle()` | invented |\n"
    report = "\n".join(differences(page, owners))
    assert "add this line:\n| `await Node.next_ids(count, gene=None)` | " in report
    assert "replace the line for `Layout.decode(number)` with:\n| `Layout.decode(id)` | " in report
    assert "remove the line for `Layout.shuffle()`" in report


@pytest.mark.parametrize("title", BLOCKING)
def test_a_blocking_class_has_the_methods_that_its_row_names(owners, title):
    (line,) = [each for each in (ROOT / PAGE).read_text("utf-8").splitlines() if f"`ringid.{title}(" in each]
    blocking, twin = owners[title], owners[BLOCKING[title]]
    names = {name for name in dir(blocking) if callable(getattr(twin, name, None)) and name[0] != "_"}
    assert set(re.findall(r"`(\w+)`", line.split("|")[3])) == names
    for name in names - {"start", "next_runs"}:  # a node's have options for coroutines alone
        assert parameters(name, getattr(blocking, name)) == parameters(name, getattr(twin, name))
