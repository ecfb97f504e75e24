"""Loads the integration of each API framework that is installed, so that none sends an ID as a number."""

from importlib import import_module
from importlib.util import find_spec

_INTEGRATIONS = {"rest_framework": "drf"}


def load_integrations() -> None:
    for package, name in _INTEGRATIONS.items():
        if find_spec(package):
            import_module(f"ringid.integrations.{name}")
