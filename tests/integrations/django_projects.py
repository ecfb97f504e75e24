"""Django keeps its settings per process, so the projects in this folder run in processes of their own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from tests.harness.processes import clean_env
from tests.integrations.app_projects import describe

PRELUDE = """
    import contextlib, sys, django, pymysql, ringid
    from django.core.management import call_command
    pymysql.install_as_MySQLdb()
    django.setup()

    def run_cases(*modules):
        with contextlib.redirect_stderr(sys.stdout), contextlib.suppress(SystemExit):
            call_command("test", *modules, interactive=False)
"""


def copy_project(name, database, request, folder, prelude="", timeout=150):
    """Returns a function that runs a program in the copy, into which makemigrations may write."""
    settings, _ = describe(database, request, folder)
    shutil.copytree(Path(__file__).parent / name, folder / name)
    env = {"DJANGO_SETTINGS_MODULE": f"{name}.settings", "PROJECT_DATABASE": json.dumps(settings)}
    env["RINGID_TIMEOUT"] = "60"

    def run(*parts, **more):
        (folder / "program.py").write_text("\n".join(map(dedent, [PRELUDE, prelude, *parts])))
        options = {"cwd": folder, "env": clean_env(**env, **more), "timeout": timeout}
        done = subprocess.run([sys.executable, "program.py"], capture_output=True, text=True, **options)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run
