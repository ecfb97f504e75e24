"""Users' Django migrations name `ringid.sync.default.next_id`."""

from ringid.source import next_id

__all__ = ["next_id"]
