"""A real Redis, and a real `ringid serve`."""

import asyncio
import subprocess
import sys
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.harness.processes import REDIS_SERVER, Process, accepts, clean_env, free_port, program

RINGID = [sys.executable, "-m", "ringid"]


class RedisServer(Process):
    """`REDIS_SERVER` in the environment names another build, such as valkey-server."""

    def __init__(self, folder, *options, port=None):
        self.port = port or free_port()
        self.folder = Path(folder) / f"redis-{self.port}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}"
        command = [program(REDIS_SERVER), "--port", self.port]
        command += ["--bind", "127.0.0.1", "--save", "", "--dir", self.folder, *options]
        super().__init__(command, self.folder / "log")

    def is_ready(self):
        return accepts(self.port)

    def client(self, **options):
        options = {"decode_responses": True, "socket_timeout": 10, "retry": Retry(NoBackoff(), 0)} | options
        return redis.Redis("127.0.0.1", self.port, **options)

    def call(self, *command):
        with self.client() as client:
            return client.execute_command(*command)

    def __exit__(self, *_):
        self.kill()


class NodeServer(Process):
    """`ringid serve` with `flags`. It counts as started once it listens, ready or not."""

    def __init__(self, folder, *flags, http=False, resp=False, env=None):
        self.port = free_port()
        self.url = f"tcp://127.0.0.1:{self.port}"
        self.http_port = free_port() if http else None
        self.http_url = f"http://127.0.0.1:{self.http_port}" if http else None
        self.resp_port = free_port() if resp else None
        command = [*RINGID, "serve", "--tcp", f"127.0.0.1:{self.port}", *flags]
        command += ["--http", f"127.0.0.1:{self.http_port}"] if http else []
        command += ["--resp", f"127.0.0.1:{self.resp_port}"] if resp else []
        super().__init__(command, Path(folder) / f"node-{self.port}.log", env=clean_env(**env or {}))

    def is_ready(self):
        return all(map(accepts, filter(None, (self.port, self.http_port, self.resp_port))))


def ringid(*arguments, env=None, **options):
    """Run the command line to its end."""
    command = [*RINGID, *map(str, arguments)]
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    return subprocess.run(command, env=clean_env(**env or {}), **options)


def init(url, **settings):
    """Prepare a new namespace without a fence. Blocking; safe inside a running loop."""
    from concurrent.futures import ThreadPoolExecutor

    from ringid import Unavailable, admin

    def attempt():
        return asyncio.run(admin.init(url, assume_new=True, **{"timeout": 60} | settings))

    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(attempt).result()
        except Unavailable:  # a stall of a second between its read and its write voids the write
            thread.submit(attempt).result()
