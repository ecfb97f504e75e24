"""Dense counters by tag, from Leaf's `leaf_alloc` table."""

from ringid.counters.counter import Counter
from ringid.counters.segments import Segments

__all__ = ["Counter", "Segments"]
