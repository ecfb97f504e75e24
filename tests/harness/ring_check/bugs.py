"""Ways to break the compiled ring. Each replaces one piece of text in a copy of ring_c.c."""

from typing import NamedTuple


class Bug(NamedTuple):
    """`caught_by` is "tests", "sanitizers", "leaks" or "races"."""

    name: str
    caught_by: str
    old: str
    new: str


QUICK = (
    Bug("empty-forgets-last-id", "tests", "POKE(ring->last_id, id_before(ring, old_cursor));", ""),
    Bug("child-takes-parents-ids", "tests", "if (is_copy(ring)) return 0;", ""),
)
ALL = (
    *QUICK,
    Bug("child-restarts", "tests", "if (number) POKE(ring->born", "POKE(ring->born"),
    Bug("rough-clock-lags", "tests", "ring->margin_s - offset_s", "-offset_s"),
    Bug("second-id-twice", "tests", "stays ? gone : 0", "stays ? gone - (gone == 2 && wanted == 1) : 0"),
    Bug("live-slot-overwritten", "tests", "slots > ring->size - level_of(ring)", "slots > ring->size"),
    Bug("fresh-at-deadline", "tests", "index >= head || now < PEEK", "index >= head || now <= PEEK"),
    Bug("slots-too-few", "sanitizers", "PyMem_Calloc(2 * ring->size,", "PyMem_Calloc(2 * ring->size - 1,"),
    Bug("cast-out-of-range", "sanitizers", "ahead < (double)(head - index - 1) ?", "ahead == ahead ?"),
    Bug("range-leaked", "leaks", "Py_XDECREF(range);", ""),
    Bug("slots-leaked", "leaks", "PyMem_Free(ring->slots);", ""),
    Bug("none-leaked", "leaks", "Py_DECREF(id);", ""),
    Bug(
        "store-for-swap",
        "races",
        "Py_GIL_DISABLED\n    return atomic_compare",
        "NO\n    return atomic_compare",
    ),
    Bug(
        "copy-after-swap",
        "races",
        "(Run){copy.first + offset",
        "(Run){(sched_yield(), PEEK(slot->first)) + offset",  # the yield stands for a thread's bad luck
    ),
    Bug(
        "empty-in-two-steps",
        "races",
        "note_left(ring, swap(&ring->cursor, PEEK(ring->head) << ring->offset_bits));",
        "note_left(ring, PEEK(ring->cursor));\nPOKE(ring->cursor, PEEK(ring->head) << ring->offset_bits);",
    ),
)
