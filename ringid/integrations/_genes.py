"""The gene that a row's key takes from another of its columns."""

from ringid._util.values import show
from ringid.errors import InvalidRequest


def checked_gene(column: str, value: int | None) -> int:
    """An empty column is an error: passed on as no gene, it would put the row on a random shard."""
    if value is None:
        raise InvalidRequest(f"the key takes its gene from {show(column)}, which has no value in this row")
    return value
