"""uWSGI forks its workers from C, by default without Python's hooks."""

import os
import sys
from pathlib import Path

import httpx
import pytest

from tests.harness.processes import Process, accepts, clean_env, free_port, program, wait_until
from tests.sync.support import leases, numbers

APP = """
import functools, operator, os, threading, ringid

def take():
    return [ringid.next_id(), *ringid.next_ids(9), ringid.next_id(tag="order")]

AT_LOAD = take()

# Without the hooks, CPython hangs a worker that is forked while another thread waits for the GIL, before any
# of ringid's code runs there. So ringid's thread waits at a FIFO, with no bytecode on the way to it.
(parked := threading.Lock()).acquire()
steps = map(operator.call, (parked.release, functools.partial(os.open, "gate", os.O_RDONLY)))
ringid.source._source.counters.inner.session.loop.call_soon_threadsafe(list, steps)
parked.acquire()

def application(environ, start_response):
    start_response("200 OK", [])
    return [" ".join(map(str, [os.getpid(), *(AT_LOAD if environ["QUERY_STRING"] else take())])).encode()]
"""


@pytest.mark.parametrize("option", ["--master", "--py-call-uwsgi-fork-hooks"], ids=["no-hooks", "hooks"])
def test_workers_of_a_master_that_holds_ids_repeat_none(tmp_path, redis_url, segments_url, ring, option):
    (tmp_path / "app.py").write_text(APP)
    os.mkfifo(tmp_path / "gate")
    port = free_port()
    command = [program("uwsgi", Path(sys.executable).parent), "--http-socket", f"127.0.0.1:{port}", option]
    command += ["--master", "--processes", 2, "--enable-threads", "--die-on-term", "--need-app"]
    command += ["--home", sys.prefix, "--wsgi-file", "app.py"]
    env = {"RINGID_URL": redis_url, "RINGID_SEGMENTS_URL": segments_url, "RINGID_MAX_AGE": "60"} | ring
    ids, pids = [], set()
    with (
        Process(command, tmp_path / "log", cwd=tmp_path, env=clean_env(RINGID_TIMEOUT="60", **env)) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):

        def both_have_served():
            pid, *taken = numbers(http.get("/").text)
            pids.add(pid)
            ids.extend(taken)
            return len(pids) == 2

        wait_until(lambda: accepts(port), "the server")
        wait_until(both_have_served, "both workers")
        ids += numbers(http.get("/?at-load").text)[1:]
        os.close(os.open(tmp_path / "gate", os.O_RDWR))
    assert len(ids) == len(set(ids))
    by_pid = {int(each["holder"].rpartition(":")[2]): each["state"] for each in leases(redis_url)}
    assert server.popen.pid not in pids
    assert {by_pid[pid] for pid in pids} == {"released"}
