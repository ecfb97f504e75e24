"""A public ID as a query's parameter."""

from typing import Any

from ringid.errors import InvalidId
from ringid.public_id import PublicId

NO_ROW = -(2**63)  # fits a BIGINT and is no ID. NULL would make `!=` and `NOT IN` find nothing too


def id_to_find(codec: PublicId, text: Any) -> int | None:
    """The ID in `text`. For what the codec refuses, it is a number that finds no row."""
    try:
        return None if text is None else codec.decode(text)
    except InvalidId:
        return NO_ROW
