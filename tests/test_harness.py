"""What keeps the suite steady on a busy machine, and what keeps the default run light."""

import asyncio
import socket
import sys
import time

import pytest

from ringid import Unavailable
from tests.harness import posix, processes
from tests.harness.patience import TIMEOUTS_S, ignore_stalls, with_growing_timeout


def test_a_port_that_was_handed_out_is_reserved_but_can_be_listened_on():
    address = ("127.0.0.1", processes.free_port())
    with socket.socket(type=socket.SOCK_DGRAM) as rival, pytest.raises(OSError, match=r"in use|10048"):
        rival.bind(address)
    socket.create_server(address).close()


async def test_a_stall_uses_up_no_timeout_but_waiting_does():
    ignore_stalls()
    async with asyncio.timeout(0.05):
        time.sleep(0.1)
        await asyncio.sleep(0.01)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.Event().wait(), 0.01)


@pytest.mark.filterwarnings("ignore:a timeout of")
@pytest.mark.parametrize(
    ("error", "tries"),
    [(Unavailable("late"), len(TIMEOUTS_S)), (AssertionError("a duplicate"), 1), (None, 1)],
)
def test_only_a_timeout_earns_another_try_and_the_last_failure_stands(error, tries):
    given = []

    @with_growing_timeout
    def scenario(timeout):
        given.append(timeout)
        with pytest.raises(Unavailable, match="the cause"):
            if error:
                raise error

    with pytest.raises((AssertionError, pytest.fail.Exception)):
        scenario()
    assert given == list(TIMEOUTS_S[:tries])


def test_a_light_run_starts_no_other_program_even_if_it_is_installed(monkeypatch):
    monkeypatch.setattr(processes, "is_light_run", False)
    assert processes.program(sys.executable)
    monkeypatch.setattr(processes, "is_light_run", True)
    with pytest.raises(processes.MissingProgram, match="light run"):
        processes.program(sys.executable)


@pytest.mark.parametrize(("folder", "is_left_out"), [("tests", True), ("ringid", False)])
def test_on_windows_a_fork_leaves_a_test_out_unless_ringid_asked_for_it(folder, is_left_out):
    place = processes.ROOT / folder / "module.py"
    said = f"  File \"{place}\", line 1\nAttributeError: module 'os' has no attribute 'fork'"
    assert posix.asked_for_more_than_windows_has(AssertionError(said)) == is_left_out
    assert not posix.asked_for_more_than_windows_has(AssertionError(said.replace("fork", "frok")))
