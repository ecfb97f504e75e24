"""Small files that hold secrets, and the limit on open files."""

import os
import sys
from contextlib import suppress

MAX_SECRET_BYTES = 65_536


def read_text(path: str | os.PathLike[str], most_bytes: int) -> str:
    """UTF-8. A `ValueError` says what the file is or does, without its path or any of its content."""
    try:
        with open(path, "rb") as file:
            content = file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot be read: {getattr(error, 'strerror', error)}") from None
    if len(content) > most_bytes:
        raise ValueError(f"is over {most_bytes:,} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text") from None


def read_secret(path: str | os.PathLike[str]) -> str:
    """A password or a token, without the empty lines that an editor leaves around it."""
    if len(lines := list(filter(str.strip, read_text(path, MAX_SECRET_BYTES).splitlines()))) != 1:
        raise ValueError("has more than one line" if lines else "is empty")
    return lines[0]


def allow_open_files(wanted: int) -> int:
    """Raise the process's limit towards `wanted`, and return the limit that then holds, up to `wanted`.

    macOS calls its hard limit infinite, and yet refuses or silently caps a large one.
    """
    if sys.platform == "win32":
        return wanted
    import resource

    def allowed(which: int) -> int:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[which]
        return wanted if limit == resource.RLIM_INFINITY else min(limit, wanted)

    asked = allowed(1)
    while asked > allowed(0):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (asked, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        asked = asked * 7 // 8
    return allowed(0)
