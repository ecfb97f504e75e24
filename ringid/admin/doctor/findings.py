"""What a check reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """An error breaks a promise or stops a node from starting. A warning might, later."""

    check: str
    level: Literal["ok", "warning", "error"]
    message: str
    advice: str | None = None


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str, advice: str) -> Finding:
    return Finding(check, "warning", message, advice)


def error(check: str, message: str, advice: str) -> Finding:
    return Finding(check, "error", message, advice)
