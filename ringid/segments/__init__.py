"""Dense counters by tag, from Leaf's `leaf_alloc` table."""

from ringid.errors import missing_extra

try:
    import greenlet  # type: ignore[import-untyped,unused-ignore]  # noqa: F401
    import sqlalchemy  # noqa: F401
except ImportError:
    raise missing_extra("Segments", "sql") from None

from ringid.segments.api import Segments
from ringid.segments.table import Counter

__all__ = ["Counter", "Segments"]
