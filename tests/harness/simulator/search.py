"""`python -m ...search CHECK HINT SEEDS`: print, as JSON, the first seed that breaks the check.

It runs in a process of its own, so that it can import a changed copy of ringid.
"""

import json
import sys

import ringid
from tests.harness.simulator.world import simulate


def search(check, hint, seeds):
    for seed in dict.fromkeys([hint, *range(seeds)]):
        result = simulate(seed, checks=[check])
        if result.failure:
            return {"seed": seed, "how": result.failure[1], "trace": result.trace}
    return None


if __name__ == "__main__":
    found = search(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    json.dump({"package": ringid.__path__[0], "found": found}, sys.stdout)
