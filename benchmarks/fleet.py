"""What leases cost a SQL database, and a new process that uses one, beside the last release."""

import os
import resource
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.release import PEER
from benchmarks.rows import Row, alternate
from tests.harness.databases import MariaDbServer, PostgresServer
from tests.harness.processes import ROOT, clean_env
from tests.harness.servers import init
from tests.release.versions import Version, extract_release

NODES = Path(__file__).with_name("fleet_nodes.py")
WINDOW_S = 27  # whole renewals of either release


def _versions(bench):
    if not (folder := bench.folder / "release").exists():
        extract_release(folder).compile_ring()
    return {"ours": Version(ROOT), "theirs": Version(folder)}


def _cpu_s(pid):
    """Of a process, of its children that have ended, and of those that live."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # it has just ended
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(_cpu_s, children))


def _a_minute(bench, server, meter, count, version):
    server.execute("DROP TABLE IF EXISTS ringid_lease, ringid_history")
    init(server.owner_url)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(version.command(NODES, server.owner_url, count), env=clean_env(), **pipes) as nodes:
        try:
            nodes.stdout.readline()
            time.sleep(1)
            before = meter()
            time.sleep(seconds := bench.seconds(WINDOW_S))
            used = meter() - before
            if nodes.poll() is not None:
                raise RuntimeError("the nodes have failed")
        finally:
            nodes.kill()
    return used * 60 / seconds


def _rows(bench, server, what, unit, meter):
    for count in (20, 200):
        sides = {
            side: partial(_a_minute, bench, server, meter, count, each)
            for side, each in _versions(bench).items()
        }
        got = alternate(sides, 1)
        yield Row(f"{what}, with {count} nodes", unit, got["ours"], PEER, got["theirs"], at_most=1 / 3)


def cost(bench):
    """Nodes with the default settings in one process, each taking 10 IDs a second, for 27 s after all have
    started. The server allows 100 connections."""

    with PostgresServer(bench.folder) as server:
        rows = list(_rows(bench, server, "PostgreSQL's CPU", "s a minute", partial(_cpu_s, server.popen.pid)))
    with MariaDbServer(bench.folder, "--max-connections=100", "--log-bin=log", "--server-id=1") as server:

        def log_kb():
            return sum(row[1] for row in server.execute("SHOW BINARY LOGS")) / 1000

        return [*rows, *_rows(bench, server, "MariaDB's binary log", "kB a minute", log_kb)]


def startup(bench):
    """The CPU time of a new interpreter that imports ringid and takes one ID on PostgreSQL, nine times."""

    def cpu_ms(version):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        version.run(program, env={"RINGID_URL": server.owner_url, "RINGID_TIMEOUT": "60"})
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)

    (program := bench.folder / "first_id.py").write_text("import ringid\nringid.next_id()\n")
    with PostgresServer(bench.folder) as server:
        init(server.owner_url)
        got = alternate(
            {side: partial(cpu_ms, each) for side, each in _versions(bench).items()}, bench.rounds(9)
        )
    return [
        Row("Import and first ID on PostgreSQL", "ms of CPU", got["ours"], PEER, got["theirs"], at_most=0.65)
    ]
