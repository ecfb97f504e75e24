import signal

import httpx

from tests.harness.processes import free_port, wait_until
from tests.integrations.test_examples import EXAMPLES, python


def test_a_worker_that_starts_while_redis_is_down_stops_no_other(tmp_path, redis_server, redis_url, postgres):
    port, database = free_port(), postgres.url.replace("postgresql", "postgresql+asyncpg")
    command = f"uvicorn fastapi_orders:app --port {port} --workers 2 --timeout-worker-healthcheck 120"
    env = {"RINGID_URL": redis_url, "RINGID_TIMEOUT": "1", "DATABASE_URL": database}
    http = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Connection": "close"}, trust_env=False)

    def wait_for_workers(count):
        wait_until(lambda: server.output().count("Application startup complete") == count, "the workers")

    def order(status):
        reply = http.post("/orders", json={"item": "tea"}, timeout=60)
        assert reply.status_code in (201, 503)
        return reply.status_code == status and reply.json()

    with python(tmp_path, command, EXAMPLES, **env) as server, http:
        wait_for_workers(2)
        id = wait_until(lambda: order(201), "an order")["id"]
        redis_server.kill()
        server.send(signal.SIGTTIN)  # uvicorn starts one more worker, as it does when one has died
        wait_for_workers(3)
        wait_until(lambda: order(503), "a refusal")
        assert http.get(f"/orders/{id}", timeout=60).json()["id"] == id
        redis_server.start()
        wait_until(lambda: order(201), "an order after the outage")
    assert "Traceback" not in server.output()
