"""The story of one run, with times in seconds from its start."""

import logging
import os
import re
from collections import Counter

from tests.harness.virtual import START_UNIX_S


def at(unix_ms):
    return f"{unix_ms / 1000 - START_UNIX_S:.3f}" if unix_ms else "-inf"


class Trace(logging.Handler):
    """Also takes the nodes' own log lines, and passes on errors and exceptions."""

    def __init__(self, timeline):
        super().__init__()
        self.lines = []
        self.faults = Counter()
        self.on_exception = self.on_error = None
        self._timeline = timeline

    def note(self, who, text):
        self.lines.append(f"{self._timeline.now:9.3f}  {who:<7} {text}")

    def fault(self, kind, who, detail=""):
        self.faults[kind] += 1
        self.note(who, f"FAULT {kind}{detail and ': '}{detail}")

    def emit(self, record):
        self.note(self._timeline.running.name, f"logs: {without_pid(record.getMessage())}")
        if record.exc_info:
            self.on_exception(record.exc_info[1])
        if record.levelno >= logging.ERROR:
            self.on_error(record.getMessage())


def without_pid(text):
    return re.sub(rf"(:| process ){os.getpid()}\b", "", text)
