import subprocess
import sys

import pytest

from tests.harness.celery_jobs import run_tasks
from tests.harness.processes import clean_env, free_port
from tests.harness.servers import ringid
from tests.integrations.test_examples import EXAMPLES, check_distinct_strings, place_orders, python
from tests.sync.support import numbers, run_program, states

PATCH = "from gevent import monkey; monkey.patch_all()"
PROJECT = EXAMPLES / "django_orders"


@pytest.mark.parametrize(
    ("store_url", "before"),
    [("sqlite_url", "pass"), ("redis_url", "from ringid import next_id")],
    indirect=["store_url"],
    ids=["patched-first", "imported-first"],
)
def test_every_source_serves_greenlets_and_shows_them_no_loop(
    tmp_path, store_url, segments_url, server, before
):
    program = f"""
        import warnings
        warnings.filterwarnings("ignore", "Monkey-patching ssl")
        {before}
        {PATCH}
        import asyncio, sys
        import gevent, ringid

        client = ringid.SyncClient(sys.argv[1].replace("127.0.0.1", "localhost"))  # a name to look up
        serial = ringid.Serial("N{{n}}")

        def take():
            ids = [ringid.next_id(), ringid.next_ids(20_000)[-1], client.next_id()]
            ids += [ringid.next_id(tag="order"), int(serial.next()[1:])]
            assert asyncio._get_running_loop() is None
            return ids

        for greenlet in [gevent.spawn(take) for _ in range(10)]:
            print(*greenlet.get())
        print(asyncio.run(ringid.anext_ids(20_000))[0])
    """
    env = {"RINGID_URL": store_url, "RINGID_SEGMENTS_URL": segments_url}
    assert ringid("serial", "init", env=env).returncode == 0
    assert len(set(numbers(run_program(tmp_path, program, arguments=[server.url], **env)))) == 51
    assert states(store_url) == {"released"}


@pytest.mark.parametrize("scheme", ["redis", "tcp"])
def test_a_call_that_waits_blocks_only_its_greenlet_and_can_be_killed(tmp_path, scheme):
    program = f"""
        import socket
        import gevent, ringid

        with socket.create_server(("127.0.0.1", 0)) as silent:
            ringid.configure(f"{scheme}://127.0.0.1:{{silent.getsockname()[1]}}", timeout=600)
            call = gevent.spawn(ringid.next_id)
            with silent.accept()[0]:
                gevent.sleep(0.05)
                assert not call.dead
                call.kill()
        print(type(call.value).__name__)
    """
    assert run_program(tmp_path, PATCH, program) == "GreenletExit\n"


@pytest.fixture
def django_env(tmp_path, redis_url):
    (tmp_path / "deployed.py").write_text(f"from orders.settings import *\nRINGID = {{'url': '{redis_url}'}}")
    env = {"DATABASE_FILE": str(tmp_path / "orders.db"), "HOME": str(tmp_path)}
    env |= {"DJANGO_SETTINGS_MODULE": "deployed", "PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "manage.py", "migrate"], cwd=PROJECT, env=clean_env(**env), check=True)
    return env


@pytest.mark.parametrize("option", ["", "--preload --config {}/patch.py"], ids=["plain", "preload"])
def test_django_under_gunicorn(tmp_path, redis_url, django_env, option):
    port, option = free_port(), option.format(tmp_path)
    (tmp_path / "patch.py").write_text(PATCH)  # Django must not be loaded before the patch
    command = f"gunicorn orders.wsgi --bind 127.0.0.1:{port} -k gevent --workers 2 {option}"
    with python(tmp_path, command, PROJECT, **django_env) as server:
        check_distinct_strings(place_orders(port, 24), 24)
    assert "Traceback" not in server.output()
    assert states(redis_url) == {"released"}


def test_django_in_celerys_pool(tmp_path, redis_url, django_env):
    (tmp_path / "jobs.py").write_text(
        "import os\n"
        "from celery import Celery\n"
        "app = Celery(broker=os.environ['BROKER_URL'], backend=os.environ['BROKER_URL'])\n"
        "@app.task\n"
        "def order():\n"
        "    from orders.models import Order\n"
        "    return str(Order.objects.create(item='tea').pk)\n"
    )
    broker = f"{redis_url}/1"
    command = "celery -A jobs worker --pool gevent --concurrency 8"
    command += " --without-mingle --without-gossip --without-heartbeat"
    env = django_env | {"BROKER_URL": broker}
    (tmp_path / "orders").symlink_to(PROJECT / "orders")
    with python(tmp_path, command, tmp_path, **env):
        check_distinct_strings(run_tasks(broker, "jobs.order", [], 24), 24)
    assert states(redis_url) == {"released"}
