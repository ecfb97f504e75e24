"""The Django example, from `migrate` to gunicorn, with no setting for ringid."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ringid import Layout
from tests.harness import posix
from tests.harness.processes import accepts, clean_env, free_port, wait_until
from tests.integrations.app_projects import DATABASES, describe
from tests.integrations.test_examples import EXAMPLES, check_distinct_strings, python, workers_of
from tests.sync.support import leases, states

PROJECT = EXAMPLES / "django_orders"
SETTINGS = """
import pymysql, sys
from django.db.models.signals import post_save
from orders.settings import *

pymysql.install_as_MySQLdb()
sys.modules.update(ninja=None, django_filters=None, drf_spectacular=None)  # slow to import
DATABASES = {{"default": {default} | {{"ATOMIC_REQUESTS": True}}}}

def refuse_after_the_insert(instance, **_):
    if getattr(instance, "item", None) == "nothing":
        from rest_framework.exceptions import ValidationError
        raise ValidationError("sold out")

post_save.connect(refuse_after_the_insert)
"""
HOOKS = """
def when_ready(server):
    import orders.urls, ringid
    ringid.next_id()  # the workers are forked from a process that holds a lease
"""


@posix.only  # for gunicorn
@pytest.mark.parametrize("database", DATABASES)
def test_four_workers_repeat_no_id_and_rollbacks_leave_no_gap(database, request, tmp_path):
    default, url = describe(database, request, tmp_path)
    (tmp_path / "deployed.py").write_text(SETTINGS.format(default=default))
    (tmp_path / "hooks.py").write_text(HOOKS)
    env = {"DJANGO_SETTINGS_MODULE": "deployed", "PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)}
    for words in ("makemigrations --check", "migrate") if database == "sqlite" else ("migrate",):
        subprocess.run(
            [sys.executable, "manage.py", *words.split()], cwd=PROJECT, env=clean_env(**env), check=True
        )

    port, items = free_port(), ["nothing"] * 4 + ["tea", "tea", "nothing"] * 12
    command = f"gunicorn orders.wsgi --bind 127.0.0.1:{port} --workers 4 --preload --max-requests 9"
    with python(tmp_path, f"{command} --config {tmp_path}/hooks.py", PROJECT, **env) as server:
        wait_until(lambda: accepts(port), "the server")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
            with ThreadPoolExecutor(8) as threads:
                replies = list(threads.map(lambda item: http.post("/orders", json={"item": item}), items))
            orders = http.get("/orders").json()
        (master,) = (each for each in leases(url) if each["holder"].endswith(f":{server.popen.pid}"))
    assert "Traceback" not in server.output()
    assert [reply.status_code for reply in replies] == [201 if item == "tea" else 400 for item in items]
    assert sorted(int(order["number"][-5:]) for order in orders) == list(range(1, 25))

    check_distinct_strings(ids := [order["id"] for order in orders], 24)
    assert Layout.parse("default").decode(max(map(int, ids))).time.timestamp() < time.time()  # no fence
    assert master["state"] == "held" and master["worker"] not in workers_of(ids)
    assert server.output().count("Booting worker") > 4
    assert states(url) == {"released"}
