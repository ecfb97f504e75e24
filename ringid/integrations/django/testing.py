"""In a test run, leases are in a temporary file. It needs no fence, and holds no database open."""

import os
import shutil
import sys
import tempfile
from functools import cache
from typing import Any

from django.db import connections

import ringid
from ringid.configured import Arguments
from ringid.lifecycle import exits

# This is imported with the app, and so before a test runner has changed any NAME.
_real_names = {alias: each["NAME"] for alias, each in connections.settings.items()}
_is_real: dict[str, bool] = {}  # for each alias, by its latest connection


def is_on() -> bool:
    """A runner's signs are not enough, since people also call `setup_test_environment` on real databases."""
    is_set_up = hasattr(getattr(sys.modules.get("django.test.utils"), "_TestState", None), "saved_data")
    is_pytest = "pytest_django.plugin" in sys.modules
    if _is_real:
        return (is_set_up or is_pytest) and not all(_is_real.values())
    return (is_set_up and "django.test.runner" in sys.modules) or is_pytest  # no database has been opened


def follow(connection: Any, **_: Any) -> None:
    """Close the source when a test run begins or ends, so that the next ID asks where to go."""
    if connection.alias in _real_names:
        was_on, found = is_on(), connection.settings_dict
        _is_real[connection.alias] = found["NAME"] == _real_names[connection.alias] != found["TEST"]["NAME"]
        if was_on != is_on():
            ringid.close()


def arguments() -> Arguments:
    """Not memory://, because test runners fork."""
    url = f"sqlite:///{_folder()}/ringid.db"
    return {"url": url, "segments_url": f"{url}?create=true", "replicas": 0, "worker": "auto", "create": True}


@cache
def _folder() -> str:
    folder, maker = tempfile.mkdtemp(prefix="ringid-"), os.getpid()

    def remove() -> None:
        if os.getpid() == maker:  # a forked worker may end while the others still use it
            ringid.close()
            shutil.rmtree(folder, ignore_errors=True)

    exits.at_exit(remove)
    return folder
