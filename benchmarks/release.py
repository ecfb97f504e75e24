"""Today's code beside ringid 0.2.0, from the git history. Each runs in a process of its own."""

import operator
import os
import time
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.calls import ROUND_IDS
from benchmarks.rows import Row, alternate
from tests.harness.processes import ROOT
from tests.release.versions import Program, Version, extract_release

PEER = "ringid 0.2.0"
ROUNDS = 401
INTERPRETER = ROOT / "tests" / "release" / "interpreter.py"


@contextmanager
def _both(bench, **env):
    """Two programs on one core, each with a `node` that holds a lease."""
    if not (folder := bench.folder / "release").exists():
        extract_release(folder).compile_ring()
    variables = [f"{name}={value}" for name, value in env.items()]
    with ExitStack() as stack:
        programs = {"ours": Version(ROOT), "theirs": Version(folder)}
        for side, version in programs.items():
            program = programs[side] = stack.enter_context(
                Program(["env", *variables, *version.command(INTERPRETER)])
            )
            program("import os, resource, time, timeit")
            program("os.sched_setaffinity(0, [core])", core=min(os.sched_getaffinity(0)))
            program("node = ringid.SyncNode(url); node.next_id()", url=bench.redis.url)
        yield programs


def python_ring(bench):
    """This checkout and the last release, in two processes on one core."""

    rows = []
    with _both(bench, RINGID_NO_EXTENSIONS="1") as programs:
        if programs["ours"]("node.status()['ring']") != "python":
            raise RuntimeError("the Python ring was not selected")
        for work, call in (
            ("ringid.next_id()", "ringid.next_id()"),
            ("sync_node.next_id()", "node.next_id()"),
        ):
            for program in programs.values():
                program("ringid.configure(url); ringid.next_id()", url=bench.redis.url)
                program("timer = timeit.Timer(call, globals=globals())", call=call)
            sides = {
                side: partial(each, f"{ROUND_IDS} / timer.timeit({ROUND_IDS})")
                for side, each in programs.items()
            }
            got = alternate(sides, bench.rounds(ROUNDS))
            rows.append(
                Row(
                    f"`{work}` on the Python ring",
                    "IDs/s",
                    got["ours"],
                    PEER,
                    got["theirs"],
                    at_least=0.75,
                    is_detail=bool(rows),
                )
            )
    return rows


def idle(bench):
    """The process time and the voluntary context switches of a SyncNode on Redis over 6 s, five times. Both
    include two renewals."""

    used = "[time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw]"
    cpu, wakes, seconds = {"ours": [], "theirs": []}, {"ours": [], "theirs": []}, bench.seconds(6)
    with _both(bench) as programs:
        time.sleep(1)
        for _ in range(bench.rounds(5)):
            before = {side: program(used) for side, program in programs.items()}
            time.sleep(seconds)
            for side, program in programs.items():
                cpu_s, switches = map(operator.sub, program(used), before[side])
                cpu[side].append(100 * cpu_s / seconds)
                wakes[side].append(60 * (switches - 1) / seconds)  # one was the wait for this question
    return [
        Row("An idle node's CPU", "% of a core", cpu["ours"], PEER, cpu["theirs"], at_most=1),
        Row("An idle node's wake-ups", "a minute", wakes["ours"], PEER, wakes["theirs"], at_most=0.5),
    ]
