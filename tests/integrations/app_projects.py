"""Projects that have ringid's Django app, each in a folder and processes of its own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.harness.databases import NAME, PASSWORD
from tests.harness.processes import clean_env
from tests.sync.support import run_program

DATABASES = ["sqlite", "postgres", "mariadb"]
ENGINES = {"sqlite": "sqlite3", "postgres": "postgresql", "mariadb": "mysql"}

PRELUDE = """
    import asyncio, contextlib, datetime, io, time, django, pytest, ringid
    from django.conf import settings
    from django.core.management import CommandError, call_command
    from django.db import connection, transaction
    from ringid import admin, configured
    django.setup()
    from ledger.models import Invoice

    def manage(*words, **options):
        with contextlib.redirect_stdout(output := io.StringIO()), contextlib.redirect_stderr(output):
            call_command(*words, **options)
        return output.getvalue()

    def invoice(**values):
        return Invoice.objects.create(issued_on="2025-12-31", **values)

    def namespace():
        return asyncio.run(admin.inspect(**configured.arguments()))

    def is_fenced():
        return namespace()["fence_ms"] > time.time() * 1000
"""


def describe(database, request, folder):
    """An entry of `DATABASES` for an empty database, and the URL at which its leases belong."""
    entry = {"ENGINE": f"django.db.backends.{ENGINES[database]}"}
    if database == "sqlite":
        path = folder / "project.db"
        return entry | {"NAME": str(path), "OPTIONS": {"timeout": 60}}, f"sqlite:///{path}-ringid"
    server = request.getfixturevalue(database)
    login = {"NAME": NAME, "USER": NAME, "PASSWORD": PASSWORD, "HOST": "127.0.0.1", "PORT": server.port}
    return entry | login, server.url


class Ledger:
    """A copy of the project `ledger`, into which makemigrations may write."""

    def __init__(self, folder, default, **settings):
        shutil.copytree(Path(__file__).parent / "ledger", folder / "ledger")
        self.folder, self.settings = folder, {"DATABASES": {"default": default}} | settings

    def _env(self, env):
        own = {"DJANGO_SETTINGS_MODULE": "ledger.settings", "LEDGER": json.dumps(self.settings)}
        return own | {"RINGID_TIMEOUT": "60"} | env

    def run(self, *parts, **env):
        return run_program(self.folder, PRELUDE, *parts, **self._env(env))

    def command(self, words, **env):
        """The output of `python -m ...`, which must end well."""
        options = {"cwd": self.folder, "env": clean_env(**self._env(env)), "timeout": 150, "text": True}
        done = subprocess.run([sys.executable, "-m", *words.split()], capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr
