"""The Redis protocol's listener beside redis-server, both under redis-benchmark."""

import csv
import subprocess
from functools import partial

from benchmarks.rows import Row, alternate
from benchmarks.servers import PEER, ROUNDS, _cpu_seconds, _on_separate_cores
from tests.harness.processes import program, wait_until
from tests.harness.servers import NodeServer, ringid

CONNECTIONS = 50
# The depth of the pipeline, the requests in a round, and the least share of redis-server's rate.
CASES = ((1, 200_000, 0.7), (16, 1_600_000, 0.3))


def redis_benchmark(port, command, depth, count):
    """Requests a second. redis-benchmark exits with 1 at the first error reply."""
    words = [
        program("redis-benchmark"),
        "--csv",
        "-p",
        port,
        "-c",
        CONNECTIONS,
        "-P",
        depth,
        "-n",
        count,
        *command,
    ]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True, timeout=300)
    return float(list(csv.reader(done.stdout.splitlines()))[-1][1])


def requests(bench):
    """redis-benchmark with 50 connections sends NEXTID or INCR, from one core to servers on another."""

    def measure(server, port, command, depth, count):
        before_s = _cpu_seconds(server)
        rate = redis_benchmark(port, command, depth, count)
        return rate, (_cpu_seconds(server) - before_s) / count * 1e6

    server, rows = NodeServer(bench.folder, "--url", bench.redis.url, resp=True), []
    with server, _on_separate_cores(server, bench.redis):
        wait_until(lambda: ringid("next", "--url", server.url).returncode == 0)
        for depth, count, share in CASES:
            shape = depth, round(bench.seconds(count))
            sides = {
                "ours": partial(measure, server, server.resp_port, ["NEXTID"], *shape),
                "theirs": partial(measure, bench.redis, bench.redis.port, ["INCR", "counter"], *shape),
            }
            got = alternate(sides, bench.rounds(ROUNDS))
            (our_rates, our_costs), (rates, costs) = (
                map(list, zip(*got[side], strict=True)) for side in sides
            )
            work = "`NEXTID`" + f", pipelined {depth} deep" * (depth > 1)
            rows += [
                Row(work, "IDs/s", our_rates, PEER, rates, at_least=share),
                Row(f"{work}: server CPU per ID", "µs", our_costs, PEER, costs, is_detail=True),
            ]
    return rows
