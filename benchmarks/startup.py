"""What a new interpreter pays before its first ID."""

import subprocess
import sys
from functools import partial

from benchmarks.rows import Row, alternate
from tests.harness.processes import clean_env

PROGRAM = "import time; began = time.perf_counter(); {}; print(1000 * (time.perf_counter() - began))"


def startup(bench):
    """A new interpreter each round, timed from just before the import. ringid loads its parts on first use,
    so the first ID shows the whole cost."""

    def milliseconds(statements):
        command = [sys.executable, "-c", PROGRAM.format(statements)]
        return float(subprocess.check_output(command, env=clean_env(RINGID_URL=bench.redis.url), timeout=60))

    statements = {
        "import": "import ringid",
        "first": "import ringid; ringid.next_id()",
        "theirs": "import snowflake; next(snowflake.SnowflakeGenerator(1))",
    }
    got = alternate({name: partial(milliseconds, text) for name, text in statements.items()}, bench.rounds(9))
    return [
        Row("`import ringid`", "ms", got["import"], at_most=60, is_detail=True),
        Row("Import and first ID", "ms", got["first"], "snowflake-id", got["theirs"]),
    ]
