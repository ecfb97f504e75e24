"""Where counters are kept: the two settings that say so."""

from typing import TYPE_CHECKING

from ringid._util.urls import scheme_of
from ringid.counters.base import Counters
from ringid.counters.memory import MemoryCounters
from ringid.errors import ConfigError
from ringid.settings import Settings

if TYPE_CHECKING:
    from ringid.counters.serial_table import SerialTable


def read_source(url: str | None, segments_url: str | None, timeout: float | str | None) -> tuple[str, float]:
    """The URL and the timeout, from the arguments or else from the environment."""
    if url and segments_url and url != segments_url:
        raise ConfigError("url and segments_url name the same setting here, and they differ: give one")
    settings = Settings.load_only(
        ("segments_url", "timeout"), segments_url=url or segments_url, timeout=timeout
    )
    if not settings.segments_url:
        raise ConfigError(
            "segments_url is not set: pass a URL such as sqlite:///ids.db, "
            "or set --segments-url or RINGID_SEGMENTS_URL"
        )
    return settings.segments_url, settings.timeout


def open_counters(url: str, timeout: float) -> Counters:
    """Connects to nothing."""
    if scheme_of(url) == "memory":
        return MemoryCounters(url)
    from ringid.counters.table import Table
    from ringid.sql.database import open_database

    return Table(open_database(url, timeout))


def open_serials(url: str, timeout: float) -> "SerialTable | MemoryCounters":
    """Connects to nothing."""
    if scheme_of(url) == "memory":
        return MemoryCounters(url)
    from ringid.counters.serial_table import SerialTable

    return SerialTable(url, timeout)
