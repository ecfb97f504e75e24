"""What operators run: `init`, `inspect`, `doctor` and `load`."""

from ringid.admin.namespace import find_issuer, init, inspect, open_timed_store, report, who_issued

__all__ = ["find_issuer", "init", "inspect", "open_timed_store", "report", "who_issued"]
