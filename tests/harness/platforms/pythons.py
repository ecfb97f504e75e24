"""Each Python that the checks run on: where it comes from, and how to start it."""

import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tests.harness.platforms.tools import CACHE, cached, compile_library, conda, run, script

HERE = Path(__file__).parent
# Windows has these, and Wine 8 does not.
WINE_LACKS = """
import _winapi, socket, sys
vars(_winapi).pop("CopyFile2", None)
sys.modules["_wmi"] = None
for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"):
    vars(socket).pop(name, None)
    socket.__all__ = [each for each in socket.__all__ if each != name]
"""
# Extensions in Rust get their random numbers from this library, which Wine 8 lacks too.
BCRYPTPRIMITIVES = """
unsigned char SystemFunction036(void *, unsigned long);
__declspec(dllexport)
int ProcessPrng(void *to, unsigned long long size) { return SystemFunction036(to, size); }
"""


@dataclass(frozen=True)
class Python:
    command: tuple
    version: str
    packages: Path
    include: Path
    wheels_for: str | None  # a platform as uv names it; None for this machine's
    triple: str  # as zig names it
    ring_file: str = "ring_c.so"
    flags: tuple = ()
    env: dict = field(default_factory=dict)
    resolution: str = "highest"


def _unix(prefix, wheels_for=None, triple="x86_64-linux-gnu.2.28", launcher="python", **more):
    (include,) = prefix.glob("include/python3*")
    packages = prefix / "lib" / include.name / "site-packages"
    version = include.name.removeprefix("python").removesuffix("t")
    return Python((prefix / "bin" / launcher,), version, packages, include, wheels_for, triple, **more)


def windows(version):
    env = {"WINEPREFIX": str(CACHE / "wine"), "WINEDEBUG": "-all"}
    env["WINEDLLOVERRIDES"] = "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d"  # numpy needs the real C library

    def install(folder):
        run("wine", "winecfg", "-v", "win10", env=env)
        (source := folder / "bcryptprimitives.c").write_text(BCRYPTPRIMITIVES)
        library = folder / "drive_c/windows/system32/bcryptprimitives.dll"
        compile_library("x86_64-windows-gnu", source, "-ladvapi32", "-o", library)

    cached("wine", install)
    prefix = conda(f"windows-{version}", f"python={version}", "python-gil", platform="win-64")
    shutil.rmtree(prefix / "lib", ignore_errors=True)  # it would hide Lib
    (packages := prefix / "Lib/site-packages").joinpath("sitecustomize.py").write_text(WINE_LACKS)
    return Python(
        *(("wine", prefix / "python.exe"), version, packages, prefix / "include"),
        *("x86_64-pc-windows-msvc", "x86_64-windows-gnu", "ring_c.pyd"),
        flags=("-DMS_WIN64", f"-L{prefix}/libs", f"-lpython{version.replace('.', '')}"),
        env=env | {"WINEPATH": f"Z:{prefix}/Library/bin"},
    )


def aarch64():
    # The builds of Debian 12 and conda-forge abort when a forked child starts a thread.
    qemu = cached("qemu-user", partial(run, HERE / "unpack-newer.sh", "qemu-user"))
    system = conda("aarch64-system", "sysroot_linux-aarch64=2.28")
    prefix = conda("aarch64", "python=3.13", platform="linux-aarch64")
    # Python takes the script's name for its own, so its children are emulated too.
    emulate = f'"{qemu}/usr/bin/qemu-aarch64" -L "{system}/aarch64-conda-linux-gnu/sysroot"'
    script(prefix / "bin/emulated", f'exec {emulate} -0 "$0" "{prefix}/bin/python" "$@"')
    return _unix(prefix, "aarch64-manylinux_2_28", "aarch64-linux-gnu.2.28", "emulated")


def musl():
    prefix = cached("musl", partial(run, HERE / "build-musl.sh"))
    return _unix(prefix, "x86_64-unknown-linux-musl", "x86_64-linux-musl")


def free_threaded():
    return _unix(conda("free-threaded", "python-freethreading=3.14"))


def lowest():
    return _unix(conda("lowest", "python=3.11"), resolution="lowest-direct")
