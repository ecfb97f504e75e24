"""Prints, as JSON, what the `ringid` on the path offers to Python and to the shell.

Its input is a JSON object of modules, each with the names to look up.
"""

import dataclasses
import inspect
import json
import sys
from importlib import import_module

import click

PROTOCOLS = {"__enter__", "__exit__", "__aenter__", "__aexit__"}

# Arguments for the classes that set attributes in `__init__`. Making one connects to nothing.
EXAMPLES = {
    "Node": "memory://",
    "SyncNode": "memory://",
    "Client": "tcp://127.0.0.1",
    "SyncClient": "tcp://127.0.0.1",
    "Segments": "sqlite:///never-opened.db",
    "SyncSegments": "sqlite:///never-opened.db",
    "PublicId": "ord",
}


def describe_module(path, names):
    module = import_module(path)
    return {name: describe(name, getattr(module, name)) for name in names if hasattr(module, name)}


def describe(name, value):
    if not inspect.isclass(value):
        return describe_call(value)
    own = [kind for kind in value.__mro__ if kind.__module__.partition(".")[0] == "ringid"]
    members = {member for kind in own for member in vars(kind)}
    if dataclasses.is_dataclass(value):
        members |= {field.name for field in dataclasses.fields(value)}
    if name in EXAMPLES:
        members |= set(dir(value(EXAMPLES[name])))
    found = describe_call(value) | {
        "members": {
            member: describe_call(getattr(value, member, None))
            for member in members
            if member[0] != "_" or member in PROTOCOLS
        },
    }
    if issubclass(value, Exception):
        bases = {kind.__name__: True for kind in value.__mro__}
        found |= {"code": value.code, "http_status": value.http_status, "bases": bases}
    return found


def describe_call(value):
    try:
        return {"parameters": parameters_of(value), "is_async": inspect.iscoroutinefunction(value)}
    except (TypeError, ValueError):
        return {}


def parameters_of(function):
    """Without `self`, which is positional-only in a method that is written in C."""
    return [
        {"name": each.name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": plain(each.default)})
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]


def plain(default):
    if default is None or isinstance(default, int | float | str):
        return default
    if callable(default):
        return "<a function>"
    return "<a marker>" if type(default) is object else str(default)


def describe_command(command):
    context = click.Context(command, **command.context_settings)
    found = {"flags": {}, "parameters": [], "commands": {}}
    for each in command.get_params(context):
        default = plain(each.to_info_dict()["default"])
        if isinstance(each, click.Argument):
            kind = "VAR_POSITIONAL" if each.nargs < 0 else "POSITIONAL_ONLY"
            argument = {"name": f"argument {len(found['parameters']) + 1}", "kind": kind}
            found["parameters"].append(argument | ({} if each.required else {"default": default}))
            continue
        flag = {"is_flag": each.is_flag, "default": default}
        flag |= {"variable": each.envvar} if each.envvar else {}
        flag |= {} if each.required else {"is_optional": True}
        found["flags"] |= dict.fromkeys(each.opts + each.secondary_opts, flag)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        found["commands"][name] = describe_command(command.get_command(context, name))
    return found


if __name__ == "__main__":
    import django
    from django.conf import settings

    from ringid.cli import root

    settings.configure()
    django.setup()
    names = json.load(sys.stdin)
    modules = {path: describe_module(path, names[path]) for path in names}
    print(json.dumps({"modules": modules, "cli": describe_command(root)}))
