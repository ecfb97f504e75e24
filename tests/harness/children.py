"""Runs a function in a forked child, so that its failure is the test's."""

import ctypes
import os
import pickle
import sys
import traceback

# The C library's `fork` runs none of Python's hooks, and its `_Fork` none of its own handlers either.
FORKS = {"os.fork": os.fork} if hasattr(os, "fork") else {}
if sys.platform == "linux":
    _libc = ctypes.PyDLL(None)
    FORKS |= {name: getattr(_libc, name) for name in ("fork", "_Fork") if hasattr(_libc, name)}


def start_child(work, fork=None):
    """Returns a function that waits for the child, and gives the result of `work()` or raises."""
    reading, writing = os.pipe()
    if (pid := (fork or os.fork)()) == 0:
        status = 1
        try:
            with open(writing, "wb") as pipe:
                try:
                    outcome = True, work()
                except BaseException:
                    outcome = False, traceback.format_exc()
                pickle.dump(outcome, pipe)
            status = 0
        finally:
            os._exit(status)
    os.close(writing)

    def result():
        with open(reading, "rb") as pipe:
            outcome = pipe.read()
        assert os.waitpid(pid, 0)[1] == 0
        is_good, value = pickle.loads(outcome)
        assert is_good, value
        return value

    return result
