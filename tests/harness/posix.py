"""Tells a test that cannot run on Windows from one that shows a fault there."""

import os
import re
import sys
import traceback

import pytest

from tests.harness.processes import ROOT

only = pytest.mark.skipif(os.name != "posix", reason="it needs a POSIX system")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")

_LACK = re.compile(
    r"has no attribute '(fork|register_at_fork|killpg|SIG[A-Z0-9]+|setitimer|alarm|pthread_kill"
    r"|tzset|mkfifo|geteuid)'"
    r"|cannot find context for 'fork|No module named '(fcntl|resource|uvloop)'"
)


def asked_for_more_than_windows_has(error):
    """Whether the test or its child program did so. Where ringid itself did, that is a fault."""
    text = "".join(traceback.format_exception(error))
    if not (lack := _LACK.search(text)):
        return False
    files = re.findall(r'File "(.*?)"', text[: lack.start()])
    return not files[-1].startswith(f"{ROOT / 'ringid'}{os.sep}")
