"""A library to preload, with which a process moves its own clocks, or forks as if it were restored."""

import subprocess

from tests.harness.processes import program

SOURCE = """
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int slept_s;     /* a suspend moves Linux's real-time and boot clocks, and not its monotonic one */
int stepped_s;   /* a step, or a restore on SnapStart, moves only the real-time ones */
int fixed_pid;
int keeps_pages; /* set before ringid is imported: the kernel wipes nothing in a child */

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) time->tv_sec += slept_s + stepped_s;
    if (clock == CLOCK_BOOTTIME) time->tv_sec += slept_s;
    return result;
}

pid_t getpid(void) { return fixed_pid ? fixed_pid : syscall(SYS_getpid); }

int madvise(void *start, size_t length, int advice) {
    return keeps_pages && advice == MADV_WIPEONFORK ? 0 : syscall(SYS_madvise, start, length, advice);
}
"""

# The first lines of a program that has it preloaded.
PRELUDE = """
    import ctypes

    for name in ("slept_s", "stepped_s", "fixed_pid", "keeps_pages"):
        globals()[name] = ctypes.c_int.in_dll(ctypes.CDLL(None), name)
"""


def preloading(folder, ring="c"):
    """The environment of such a program."""
    command = [program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", path := folder / "shim.so"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return {"LD_PRELOAD": str(path), "RINGID_NO_EXTENSIONS": str(ring == "python")}
