"""`ringid serve` beside redis-server, both under the driver of `ringid load`."""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median

import psutil

from benchmarks import http_rate
from benchmarks.rows import Row, alternate
from ringid._util.files import allow_open_files
from ringid.admin.load.plan import Plan
from ringid.admin.load.processes import run_load
from ringid.admin.load.wires import RpcWire, Wire
from ringid.cli.common import run

ROUNDS = 7
PEER = "redis-server"
MIB = 2**20


class IncrWire(Wire):
    max_batch = 1

    def __init__(self, *_):
        self._unparsed = b""

    def request(self):
        return b"*2\r\n$4\r\nINCR\r\n$7\r\ncounter\r\n"

    def feed(self, data):
        self._unparsed += data
        if not self._unparsed.endswith(b"\r\n"):
            return None
        line, self._unparsed = self._unparsed, b""
        return int(line[1:])


def _cpu_seconds(server):
    times = psutil.Process(server.popen.pid).cpu_times()
    return times.user + times.system


def _resident_mib(server):
    return psutil.Process(server.popen.pid).memory_info().rss / MIB


def _load(server, wire, **shape):
    report = run_load(Plan(wire=wire, addresses=(("127.0.0.1", server.port),), **shape), run)
    if report.failure():
        raise RuntimeError(f"the load on port {server.port} failed:\n{report.as_text()}")
    return report


@contextmanager
def _on_separate_cores(*servers):
    """Linux likes to wake a server on its caller's core, where the driver's polling would hold it up."""
    cores = os.sched_getaffinity(0)
    with ExitStack() as undo:
        for pid, core in [(0, min(cores)), *((server.popen.pid, max(cores)) for server in servers)]:
            os.sched_setaffinity(pid, {core})
            undo.callback(os.sched_setaffinity, pid, cores)
        yield


def requests(bench):
    """The driver of `ringid load` sends next_id or INCR on 50 connections, from one core to servers on
    another. Flat out, it gives the top rate, which the driver may limit, and the server's user and system
    time per request. For latency both servers get half of ringid's top rate, counted from the intended send
    time."""

    def flat_out(server, wire):
        before_s = _cpu_seconds(server)
        report = _load(server, wire, duration_s=bench.seconds(2))
        return report.ids_per_second, (_cpu_seconds(server) - before_s) / report.ids * 1e6

    def paced(server, wire):
        report = _load(server, wire, duration_s=bench.seconds(3), rate=rate)
        if report.errors:
            raise RuntimeError(f"errors would pass for quick replies:\n{report.as_text()}")
        return report.latency_us

    def both(measure):
        sides = {"ours": partial(measure, server, RpcWire), "theirs": partial(measure, bench.redis, IncrWire)}
        return alternate(sides, bench.rounds(ROUNDS))

    def row(work, unit, got, key, **target):
        ours, theirs = ([figures[key] for figures in got[side]] for side in ("ours", "theirs"))
        return Row(work, unit, ours, PEER, theirs, **target)

    with bench.server() as server, _on_separate_cores(server, bench.redis):
        top = both(flat_out)
        top_rate = row("Top rate over TCP", "IDs/s", top, 0)
        rate = round(median(top_rate.ours) / 2)
        latencies = both(paced)
    return [
        top_rate,
        row("Server CPU per request", "µs", top, 1, at_most=1.5),
        row(f"Latency at {rate:,} requests/s, p50", "µs", latencies, "p50", is_detail=True),
        row(f"Latency at {rate:,} requests/s, p99.9", "µs", latencies, "p99.9", at_most=2),
    ]


def connections(bench):
    """A fresh server for each count, flat out for 3 s. Memory is the highest resident size seen."""

    def measure(count):
        with bench.server() as server, ThreadPoolExecutor(1) as thread:
            load = thread.submit(_load, server, RpcWire, connections=count, duration_s=bench.seconds(3))
            most_mib = _resident_mib(server)
            while not wait([load], timeout=0.05).done:
                most_mib = max(most_mib, _resident_mib(server))
            return load.result(), most_mib

    allow_open_files(65_536)
    got, rows = {count: measure(count) for count in (1000, 5000, 10_000)}, []
    for count in (1000, 10_000):
        (report, mib), work = got[count], f"{count:,} connections"
        rows += [
            Row(
                f"{work}: served", "connections", [report.connections_served], at_least=count, is_detail=True
            ),
            Row(f"{work}: errors", "errors", [sum(report.errors.values())], at_most=0, is_detail=True),
            Row(f"{work}: server memory", "MiB", [mib], at_most=200, is_detail=count == 1000),
        ]

    def slope(fewer, more):
        return [(got[more][1] - got[fewer][1]) * 1024 / (more - fewer)]

    work = "Memory per connection, from 5,000 to 10,000"
    return [
        *rows,
        Row(
            work,
            "KiB",
            slope(5000, 10_000),
            "from 1,000 to 5,000",
            slope(1000, 5000),
            at_most=1.5,
            is_detail=True,
        ),
    ]


def idle(bench):
    """`ringid serve` on Redis, over 15 s without a request."""

    with bench.server() as server:
        time.sleep(1)
        before_s, seconds = _cpu_seconds(server), bench.seconds(15)
        time.sleep(seconds)
        percent, mib = 100 * (_cpu_seconds(server) - before_s) / seconds, _resident_mib(server)
    return [
        Row("An idle server: CPU", "% of a core", [percent], at_most=0.5, is_detail=True),
        Row("An idle server: memory", "MiB", [mib], at_most=60),
    ]


def http(bench):
    """wrk with 50 connections against /v1/id, /v1/ids and a constant reply on the same HTTP stack."""

    got = http_rate.measure(bench.rounds(5), 1 if bench.is_short else 2)
    return [
        Row("HTTP `/v1/id`", "requests/s", got["id"], "a constant reply", got["constant"], at_least=0.85),
        Row("HTTP `/v1/ids?count=1000`", "IDs/s", got["ids"], at_least=1_000_000),
    ]
