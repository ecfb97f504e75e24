"""The services of docker-compose.yml as processes, on free loopback ports and in a temporary folder."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress

import click
import yaml

from tests.harness.processes import ROOT, Process, clean_env, free_port, wait_until
from tests.harness.servers import RINGID, RedisServer


def read_services():
    return yaml.safe_load((ROOT / "docker-compose.yml").read_text("utf-8"))["services"]


def start_node(name, service, folder, env, stack):
    """Start it, wait for its health check, and return its TCP, HTTP and RESP addresses."""
    tcp, http, resp = (f"127.0.0.1:{free_port()}" for _ in range(3))
    places = {"0.0.0.0:7070": tcp, "0.0.0.0:8080": http, "0.0.0.0:7379": resp}
    command = [*RINGID, *(places.get(word, word) for word in service["command"])]
    stack.enter_context(Process(command, f"{folder}/{name}.log", env=env))
    check = [
        sys.executable,
        *(word.replace("127.0.0.1:8080", http) for word in service["healthcheck"]["test"][2:]),
    ]
    wait_until(lambda: subprocess.run(check, capture_output=True).returncode == 0, f"{name} to be ready", 60)
    return tcp, http, resp


@click.command()
@click.option(
    "--quick", is_flag=True, help="Give init --assume-new, rather than wait a minute for its fence."
)
@click.option("--seconds", default=3600.0, show_default=True, help="Stop after this long, or at Ctrl-C.")
@click.argument("command", nargs=-1)
def main(quick, seconds, command):
    """Run Redis, init and three nodes. With `-- COMMAND`, run that with RINGID_URL set to them, and stop.

    If RINGID_TOKEN is set, the nodes ask for that token. On loopback they need none.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    services = read_services()
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder, *services.pop("redis")["command"][1:]))
        env = clean_env(**services["init"]["environment"] | {"RINGID_URL": redis.url})
        assert env.pop("RINGID_TOKENS").startswith("${RINGID_TOKEN:?")
        callers = {}
        if token := os.environ.get("RINGID_TOKEN"):
            env["RINGID_TOKENS"] = callers["RINGID_TOKEN"] = token
        subprocess.run(
            [*RINGID, *services.pop("init")["command"], *["--assume-new"] * quick], env=env, check=True
        )
        nodes = [start_node(name, service, folder, env, stack) for name, service in services.items()]
        url = "tcp://" + ",".join(tcp for tcp, _, _ in nodes)
        pages = " ".join(f"http://{http}/" for _, http, _ in nodes)
        resp_urls = " ".join(f"redis://{resp}" for _, _, resp in nodes)
        click.echo(f"store   {redis.url}\nnodes   {url}\nresp    {resp_urls}\nstatus  {pages}", err=True)
        if command:
            sys.exit(
                subprocess.run(command, env=clean_env(RINGID_URL=url, **callers), timeout=seconds).returncode
            )
        time.sleep(seconds)


if __name__ == "__main__":
    main()
