"""The examples under their real servers, with leases in a real Redis."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

from ringid import Layout
from tests.harness.celery_jobs import run_tasks
from tests.harness.processes import ROOT, Process, accepts, clean_env, free_port, wait_until
from tests.sync.support import states

EXAMPLES = ROOT / "examples"


def python(folder, words, cwd, **env):
    return Process([sys.executable, "-m", *words.split()], folder / "log", cwd=cwd, env=clean_env(**env))


def place_orders(port, count):
    wait_until(lambda: accepts(port), "the server")
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
        with ThreadPoolExecutor(8) as threads:
            replies = list(threads.map(lambda _: http.post("/orders", json={"item": "tea"}), range(count)))
        assert {reply.status_code for reply in replies} == {201}
        ids = [reply.json()["id"] for reply in replies]
        assert http.get(f"/orders/{ids[0]}").json()["id"] == ids[0]
    return ids


def check_distinct_strings(ids, count):
    assert {type(id) for id in ids} == {str}
    assert len(set(ids)) == count


def workers_of(ids):
    return {Layout.parse("default").decode(id).worker for id in ids}


def test_fastapi_under_uvicorn(tmp_path, redis_url, postgres):
    port, database = free_port(), postgres.url.replace("postgresql", "postgresql+asyncpg")
    command = f"uvicorn fastapi_orders:app --port {port}"
    with python(tmp_path, command, EXAMPLES, RINGID_URL=redis_url, DATABASE_URL=database):
        ids = place_orders(port, 100)
        assert states(redis_url) == {"held"}
    check_distinct_strings(ids, 100)
    assert {str(id) for (id,) in postgres.execute("SELECT id FROM orders")} == set(ids)
    assert states(redis_url) == {"released"}


def test_celery_with_recycled_prefork_workers(tmp_path, redis_url):
    broker = f"{redis_url}/1"
    command = "celery -A celery_orders worker --concurrency 2 --max-tasks-per-child 2"
    command += " --without-mingle --without-gossip --without-heartbeat --loglevel info"
    env = {"RINGID_URL": redis_url, "RINGID_WORKER_POOL": "0-2", "BROKER_URL": broker}
    with python(tmp_path, command, EXAMPLES, **env) as server:
        ids = [id for ids in run_tasks(broker, "celery_orders.number_orders", [100], 9) for id in ids]
    check_distinct_strings(ids, 900)
    children = set(re.findall(r"(ForkPoolWorker-\d+)\] Task .* succeeded", server.output()))
    assert len(children) >= 5  # more than the pool holds, so worker IDs were used again
    assert states(redis_url) == {"released"}
