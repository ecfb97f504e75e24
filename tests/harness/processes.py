"""Starts programs on loopback, waits for them, and ends them by their process ID."""

import atexit
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections import deque
from pathlib import Path

ROOT = Path(__file__).parents[2]
REDIS_SERVER = os.environ.get("REDIS_SERVER", "redis-server")
RESERVED_PORTS = 64  # each costs a file descriptor; an older port has its server by now, or is done with

is_light_run = False
_reservations = deque()


class MissingProgram(Exception):
    """Skips a test, or fails it where `CI` is set."""


def program(name, *folders):
    """The path of a program, from `folders`, PATH or the sbin folders."""
    if is_light_run and name != REDIS_SERVER:
        raise MissingProgram(f"a light run leaves out what needs {name}")
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"])
    found = shutil.which(name, path=path)
    if not found:
        raise MissingProgram(f"{name} is not installed; scripts/test --full installs it")
    return found


def free_port():
    """A loopback port below the ephemeral range, so that it stays free while its server restarts.

    Holding the UDP port of the same number keeps other test processes from choosing it meanwhile.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().randrange(10_000, 32_000))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        if len(_reservations) > RESERVED_PORTS:
            _reservations.popleft().close()
        return address[1]


@atexit.register
def _release_ports():
    for reservation in _reservations:
        reservation.close()


def wait_until(condition, what="the condition", timeout=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def clean_env(**extra):
    """This process's environment without ringid's variables, plus `extra`."""
    return {name: value for name, value in os.environ.items() if not name.startswith("RINGID_")} | extra


def data_home(folder):
    """The variables that put a user's data into `folder`, on Linux, macOS and Windows."""
    return dict.fromkeys(("XDG_DATA_HOME", "HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(folder))


class Process:
    """A child process whose output goes to a file. It can be stopped and started again."""

    def __init__(self, command, log, **popen):
        self.command, self.log, self._options = [str(word) for word in command], Path(log), popen
        self.popen = None

    def is_ready(self):
        return True

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        try:
            wait_until(self._is_up, f"{self.command[0]} to start", 60)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_up(self):
        if self.popen.poll() is not None:
            raise RuntimeError(
                f"{self.command} exited with {self.popen.returncode}:\n{self.output()[-3000:]}"
            )
        return self.is_ready()

    def output(self):
        return self.log.read_text(errors="replace")

    def send(self, number):
        self.popen.send_signal(number)

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def stop(self, timeout=30):
        """Send SIGTERM, which on Windows kills, and return the exit code."""
        if os.name == "posix":
            self.send(signal.SIGCONT)
        self.send(signal.SIGTERM)
        try:
            return self.popen.wait(timeout)
        finally:
            self.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
