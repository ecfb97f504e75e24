/* The compiled ring. ring.py describes the interface, and ring_py.py is its twin.
 *
 * A slot is a run of IDs with a deadline. One cursor holds the index of a slot and how many of its IDs
 * are gone, and a taker owns exactly the IDs over which its compare-and-swap moved that cursor.
 *
 * 1. The cursor has 64 bits and never goes back, even when the ring is emptied. So a compare-and-swap
 *    that succeeds proves that nothing has moved it since it was read.
 * 2. A reader copies the slot before its compare-and-swap, and uses the copy only if that succeeds.
 * 3. A slot's memory is reused only once the cursor has passed it. With 1 and 2, a torn copy is never used.
 * 4. Emptying moves the cursor and learns the last ID taken in one atomic step, since a release lowers
 *    the checkpoint to that ID's tick.
 * 5. A ring gives nothing in a copy of its process, which lifecycle/process.py tells from the original.
 *    After a restore, `restart` empties it and makes it serve again. In a forked child nothing does.
 *
 * Any thread may take. One thread at a time may call push, make_room and empty.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include <limits.h>
#include <math.h>
#include <stdint.h>

typedef unsigned long long u64;

/* A slot may be read while it is overwritten (see 3), so without a GIL its fields are atomic. They are
 * ordered too, so that a reader who saw a newer slot will also see that the cursor has moved. */
#ifdef Py_GIL_DISABLED
#include <stdatomic.h>
#define SHARED _Atomic
#define PEEK(field) atomic_load(&(field))
#define POKE(field, value) atomic_store(&(field), (value))
#define swap atomic_exchange
#else
#define SHARED
#define PEEK(field) (field)
#define POKE(field, value) ((field) = (value))
static inline u64 swap(u64 *field, u64 value) {
    u64 old = *field;
    return *field = value, old;
}
#endif

/* Two clocks. The monotonic one is that of _util/clocks.py. The rough wall clock is cheaper to read, and
 * stands still for `rough_step_s` at a time. */
#ifdef _WIN32
#include <windows.h>

static double rough_step_s(void) { return 0.016; }

static inline long long rough_wall_ns(void) {
    FILETIME time;
    GetSystemTimeAsFileTime(&time);
    return (((long long)time.dwHighDateTime << 32 | time.dwLowDateTime) - 116444736000000000LL) * 100;
}

static double monotonic_s(void) {
#if PY_VERSION_HEX >= 0x030D0000
    PyTime_t ns;
    PyTime_MonotonicRaw(&ns);
    return (double)ns * 1e-9;
#else
    return (double)GetTickCount64() * 1e-3;
#endif
}
#else
#include <pthread.h>
#include <time.h>

#ifndef CLOCK_BOOTTIME /* both count a suspend */
#define CLOCK_BOOTTIME CLOCK_MONOTONIC
#endif
#ifndef CLOCK_REALTIME_COARSE
#define CLOCK_REALTIME_COARSE CLOCK_REALTIME
#endif
#define ROUGH_NS (1L << 19) /* a precise clock is cut to this */

static double rough_step_s(void) {
    struct timespec step;
    return clock_getres(CLOCK_REALTIME_COARSE, &step) ? 1 : (double)(step.tv_nsec + ROUGH_NS) * 1e-9;
}

static inline long long rough_wall_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME_COARSE, &time);
    return time.tv_sec * 1000000000LL + (time.tv_nsec & -ROUGH_NS);
}

static double monotonic_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
#endif

#define DRIFT_S 0.25 /* as in process.py */
#define NEVER UINT64_MAX
#define INLINE inline Py_ALWAYS_INLINE
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

typedef PyObject *const *Arguments;
typedef struct { SHARED u64 first, step, count; SHARED double stale_at; } Slot;
typedef struct { u64 first, step, count; } Run;

typedef struct {
    PyObject_HEAD
    SHARED u64 cursor;  /* index << offset_bits | IDs gone from that slot */
    SHARED u64 head;    /* slots from this index on are not filled */
    Slot *slots;         /* twice `size`, so that an empty slot under the cursor takes no room */
    u64 size, most, seed, gene_mask, skip_mask;
    int offset_bits;
    PyObject *clock;    /* NULL for the real one */
    PyObject *process;  /* which keeps `mark` alive */
    SHARED u64 *mark, born; /* equal for as long as this is the process that filled the ring */
    SHARED long long stamp; /* the rough clock, when the precise one was last read */
    SHARED double offset_s; /* the one less the other, when the process was last looked at */
    SHARED double lead_s;   /* added to the rough clock, it gives a monotonic time that is not yet past */
    double margin_s;        /* how far ahead that time may be; 0 to read the precise clock every time */
    SHARED double pace; /* seconds between two deadlines, to guess which slot is the first fresh one */
    SHARED u64 low_index, issued_before; /* the latter plus the cursor's offset is the IDs issued */
    SHARED long long last_id;            /* as of the producer's last move of the cursor */
    PyObject *on_low;
} Ring;

static PyObject *current_process; /* the function `current` of process.py */
static SHARED u64 *latest_mark;

/* Where the kernel does not wipe the mark, this covers a fork that runs none of Python's hooks. */
#ifndef _WIN32
static void wipe_mark(void) {
    if (latest_mark) POKE(*latest_mark, 0);
}
#endif

static inline int is_copy(Ring *ring) { return PEEK(*ring->mark) != PEEK(ring->born); }

/* Reading the ring. */

static inline Slot *slot_at(Ring *ring, u64 index) { return &ring->slots[index & (2 * ring->size - 1)]; }
static inline u64 index_of(Ring *ring, u64 cursor) { return cursor >> ring->offset_bits; }
static inline u64 gone_of(Ring *ring, u64 cursor) { return cursor & ((1ULL << ring->offset_bits) - 1); }

/* The compare-and-swap. No Python code runs between reading the cursor and this, so where there is a GIL
 * the cursor cannot have moved, and a locked instruction would only cost time. */
static inline int move_cursor(Ring *ring, u64 from, u64 to) {
#ifdef Py_GIL_DISABLED
    return atomic_compare_exchange_weak(&ring->cursor, &from, to);
#else
    (void)from;
    POKE(ring->cursor, to);
    return 1;
#endif
}

static inline u64 first_with_ids(Ring *ring, u64 cursor) {
    u64 index = index_of(ring, cursor), gone = gone_of(ring, cursor);
    return index + (gone && gone >= PEEK(slot_at(ring, index)->count));
}

/* Deadlines never fall from one slot to the next, so all slots before a stale one are stale. */
static inline u64 first_fresh(Ring *ring, u64 index, u64 head, double now) {
    if (index >= head || now < PEEK(slot_at(ring, index)->stale_at)) return index;
    double ahead = (now - PEEK(slot_at(ring, index)->stale_at)) / PEEK(ring->pace) - 1;
    u64 guess = ahead < (double)(head - index - 1) ? index + (ahead > 0 ? (u64)ahead : 0) : head - 1;
    if (now >= PEEK(slot_at(ring, guess)->stale_at)) index = guess;
    while (index < head && now >= PEEK(slot_at(ring, index)->stale_at)) index++;
    return index;
}

static inline u64 scramble(Ring *ring, u64 value) {
    value = (value + ring->seed) * 0x9E3779B97F4A7C15ULL;
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93ULL;
    return value ^ value >> 32;
}

static int read_clock(Ring *ring, double *now) {
    if (ring->clock == NULL) return *now = monotonic_s(), 0;
    PyObject *reading = PyObject_CallNoArgs(ring->clock);
    *now = reading ? PyFloat_AsDouble(reading) : 0;
    Py_XDECREF(reading);
    return PyErr_Occurred() ? -1 : 0;
}

/* A jump of the wall clock moves the rough one, so this is also where a restore is noticed. */
static int rough_clock_moved(Ring *ring, long long stamp) {
    double offset_s = (double)stamp * 1e-9 - monotonic_s();
    if (fabs(offset_s - PEEK(ring->offset_s)) > DRIFT_S) {
        PyObject *number = PyObject_CallMethod(ring->process, "look", NULL);
        if (number == NULL) return -1;
        Py_DECREF(number);
        POKE(ring->offset_s, offset_s);
    }
    POKE(ring->lead_s, ring->margin_s - offset_s);
    POKE(ring->stamp, stamp);
    return 0;
}

/* The time, or up to the margin more. So an ID may be dropped a little early, but is never kept too long. */
static INLINE int read_roughly(Ring *ring, double *now) {
    if (ring->clock) return read_clock(ring, now);
    long long stamp = rough_wall_ns();
    if (stamp != PEEK(ring->stamp) && rough_clock_moved(ring, stamp)) return -1;
    *now = ring->margin_s ? (double)stamp * 1e-9 + PEEK(ring->lead_s) : monotonic_s();
    return 0;
}

static int entered_slot(Ring *ring, u64 index) {
    if (index < PEEK(ring->low_index) || swap(&ring->low_index, NEVER) == NEVER) return 0;
    PyObject *result = PyObject_CallMethod((PyObject *)ring, "on_low", NULL);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* The take: up to `wanted` IDs of one slot. 1 if it got any, 0 if the ring has none, -1 on an error. */
static INLINE int claim(Ring *ring, double now, u64 wanted, Run *run) {
    if (is_copy(ring)) return 0;
    for (;;) {
        u64 cursor = PEEK(ring->cursor), head = PEEK(ring->head);
        u64 at = index_of(ring, cursor), gone = gone_of(ring, cursor);
        Slot *here = slot_at(ring, at);
        int is_busy = gone && now < PEEK(here->stale_at), stays = is_busy && gone < PEEK(here->count);
        u64 index = stays ? at : first_fresh(ring, first_with_ids(ring, cursor), head, now);
        if (!stays && index >= head) {
            if (PEEK(ring->cursor) == cursor) return 0;
            continue;
        }
        Slot *slot = slot_at(ring, index);
        Run copy = {PEEK(slot->first), PEEK(slot->step), PEEK(slot->count)};
        u64 offset = stays ? gone : 0;
        /* At low rates every ID would be the first of its tick, and `id % 16` would pick one shard. */
        if (!is_busy) offset = scramble(ring, copy.first) & ring->skip_mask;
        u64 count = Py_MIN(wanted, copy.count - offset);
        if (!move_cursor(ring, cursor, index << ring->offset_bits | (offset + count))) continue;
        *run = (Run){copy.first + offset * copy.step, copy.step, count};
        if (stays) return 1;
        ring->issued_before += gone - offset;
        return is_busy && entered_slot(ring, index) ? -1 : 1;
    }
}

/* `claim`, for a time from `read_roughly`. What has gone stale only by the margin is better than nothing. */
static INLINE int claim_until(Ring *ring, double now, double until, u64 wanted, Run *run) {
    for (int is_rough = ring->margin_s != 0;; is_rough = 0, now = monotonic_s()) {
        int got = now < until ? claim(ring, now, wanted, run) : 0;
        if (got || !is_rough) return got;
    }
}

/* One ID, or None. `key` is None or an int. */
static INLINE PyObject *take_one(Ring *ring, PyObject *key, double until) {
    double now;
    Run run;
    if (read_roughly(ring, &now)) return NULL;
    int got = claim_until(ring, now, until, 1, &run);
    if (got <= 0) return got ? NULL : Py_NewRef(Py_None);
    if (ring->gene_mask) {
        u64 gene = key == Py_None ? scramble(ring, ~run.first) : PyLong_AsUnsignedLongLongMask(key);
        run.first |= gene & ring->gene_mask;
    }
    return PyLong_FromUnsignedLongLong(run.first);
}

static PyObject *Ring_take(Ring *ring, Arguments arguments, Py_ssize_t count) {
    PyObject *key = count ? arguments[0] : Py_None;
    if (count > 1 || (key != Py_None && !PyLong_Check(key)))
        return PyErr_Format(PyExc_TypeError, "take() expects at most one integer");
    return take_one(ring, key, INFINITY);
}

static PyObject *Ring_take_runs(Ring *ring, PyObject *argument) {
    double now;
    Run run;
    u64 wanted = PyLong_AsUnsignedLongLong(argument);
    if (PyErr_Occurred() || read_roughly(ring, &now)) return NULL;
    PyObject *runs = PyList_New(0);
    int got;
    for (; runs && wanted && (got = claim_until(ring, now, INFINITY, wanted, &run)); wanted -= run.count) {
        PyObject *range = got < 0 ? NULL : PyObject_CallFunction(
            (PyObject *)&PyRange_Type, "KKK", run.first, run.first + run.count * run.step, run.step);
        int has_failed = !range || PyList_Append(runs, range);
        Py_XDECREF(range);
        if (has_failed) {
            Py_DECREF(runs);
            return NULL;
        }
    }
    return runs;
}

static long long id_before(Ring *ring, u64 cursor) {
    Slot *slot = slot_at(ring, index_of(ring, cursor));
    u64 gone = gone_of(ring, cursor);
    return gone ? (long long)(PEEK(slot->first) + (gone - 1) * PEEK(slot->step)) : PEEK(ring->last_id);
}

static PyObject *Ring_last_id(Ring *ring, void *Py_UNUSED(closure)) {
    for (;;) {
        u64 cursor = PEEK(ring->cursor);
        long long id = id_before(ring, cursor);
        if (PEEK(ring->cursor) == cursor) return PyLong_FromLongLong(id);
    }
}

static u64 level_of(Ring *ring) {
    u64 index = first_with_ids(ring, PEEK(ring->cursor));
    u64 level = PEEK(ring->head) - index;
    return Py_MIN(level, ring->size); /* the producer may have pushed since the cursor was read */
}

static PyObject *Ring_level(Ring *ring, void *Py_UNUSED(closure)) {
    return PyLong_FromUnsignedLongLong(level_of(ring));
}

static PyObject *Ring_issued(Ring *ring, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong((long long)(PEEK(ring->issued_before) + gone_of(ring, PEEK(ring->cursor))));
}

static PyObject *Ring_is_inherited(Ring *ring, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(PEEK(*ring->mark) == 0);
}

static PyObject *Ring_is_copy(Ring *ring, void *Py_UNUSED(closure)) {
    double now;
    return !ring->clock && read_roughly(ring, &now) ? NULL : PyBool_FromLong(is_copy(ring));
}

static PyObject *Ring_has_ids(Ring *ring, PyObject *Py_UNUSED(none)) {
    double now;
    if (read_clock(ring, &now)) return NULL;
    Slot *newest = slot_at(ring, PEEK(ring->head) - 1);
    return PyBool_FromLong(!is_copy(ring) && level_of(ring) && now < PEEK(newest->stale_at));
}

/* The producer's side. */

static void note_left(Ring *ring, u64 old_cursor) {
    POKE(ring->last_id, id_before(ring, old_cursor));
    ring->issued_before += gone_of(ring, old_cursor);
}

static PyObject *Ring_make_room(Ring *ring, PyObject *Py_UNUSED(none)) {
    double now;
    if (read_clock(ring, &now)) return NULL;
    for (;;) {
        u64 cursor = PEEK(ring->cursor), at = index_of(ring, cursor);
        u64 index = first_fresh(ring, at, PEEK(ring->head), now);
        if (index == at) break;
        if (move_cursor(ring, cursor, index << ring->offset_bits)) note_left(ring, cursor);
    }
    return PyLong_FromUnsignedLongLong(ring->size - level_of(ring));
}

static PyObject *Ring_empty(Ring *ring, PyObject *Py_UNUSED(none)) {
    note_left(ring, swap(&ring->cursor, PEEK(ring->head) << ring->offset_bits));
    return PyLong_FromLongLong(PEEK(ring->last_id));
}

static PyObject *Ring_restart(Ring *ring, PyObject *Py_UNUSED(none)) {
    u64 number = PEEK(*ring->mark);
    PyObject *last_id = Ring_empty(ring, NULL);
    if (number) POKE(ring->born, number);
    return last_id;
}

/* Whether `steps` times `step` can be added to `*id`, which is then done. None of them is negative. */
static int advance(long long *id, long long steps, long long step) {
    return (!step || steps <= (LLONG_MAX - *id) / step) && (*id += steps * step, 1);
}

static PyObject *Ring_push(Ring *ring, PyObject *arguments) {
    long long first, step, count, slots = 1, stride = 0;
    double stale_at, pace = 0;
    if (!PyArg_ParseTuple(arguments, "LLLd|LLd", &first, &step, &count, &stale_at, &slots, &stride, &pace))
        return NULL;
    long long last = first;
    if (first < 0 || step < 1 || count < 1 || (u64)count > ring->most || (u64)count <= ring->skip_mask
        || slots < 1 || stride < 0 || !(stale_at > -INFINITY && pace >= 0)
        || !advance(&last, count - 1, step) || !advance(&last, slots - 1, stride))
        return PyErr_Format(PyExc_ValueError, "these IDs do not fit the ring's slots");
    if (is_copy(ring)) Py_RETURN_NONE;
    u64 head = PEEK(ring->head);
    if ((u64)slots > ring->size - level_of(ring))
        return PyErr_Format(PyExc_RuntimeError, "a push would overwrite a live slot");
    if (head + (u64)slots > UINT64_MAX >> ring->offset_bits)
        return PyErr_Format(PyExc_RuntimeError, "the ring's cursor is used up");
    for (long long n = 0; n < slots; n++) {
        Slot *slot = slot_at(ring, head++);
        POKE(slot->first, (u64)(first + n * stride));
        POKE(slot->step, (u64)step);
        POKE(slot->count, (u64)count);
        POKE(slot->stale_at, stale_at);
        stale_at += pace;
    }
    if (pace > 0) POKE(ring->pace, pace);
    POKE(ring->head, head);
    Py_RETURN_NONE;
}

static PyObject *Ring_call_when_below(Ring *ring, PyObject *argument) {
    u64 level = PyLong_AsUnsignedLongLong(argument);
    if (PyErr_Occurred()) return NULL;
    POKE(ring->low_index, level_of(ring) > level ? PEEK(ring->head) - level : NEVER);
    Py_RETURN_NONE;
}

static int join_process(Ring *ring) {
    ring->process = PyObject_CallNoArgs(current_process);
    PyObject *mark = ring->process ? PyObject_GetAttrString(ring->process, "mark") : NULL;
    if (mark == NULL) return -1;
    latest_mark = ring->mark = PyMemoryView_GET_BUFFER(mark)->buf;
    Py_DECREF(mark);
    POKE(ring->born, PEEK(*ring->mark));
    return rough_clock_moved(ring, rough_wall_ns());
}

static PyObject *Ring_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"size", "most", "clock", "gene_bits", "skip_bits", "seed", "slack", NULL};
    long long size, most;
    unsigned char gene_bits = 0, skip_bits = 0;
    u64 seed = 0;
    double slack = 0, step_s = rough_step_s();
    PyObject *clock = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "LL|ObbKd", names, &size, &most, &clock,
                                     &gene_bits, &skip_bits, &seed, &slack))
        return NULL;
    if (size < 1 || size > 1 << 20 || size & (size - 1) || most < 1 || gene_bits > 62 || skip_bits > 62)
        return PyErr_Format(PyExc_ValueError, "a ring needs 2^0 to 2^20 slots of 1 ID or more");
    Ring *ring = (Ring *)type->tp_alloc(type, 0);
    if (ring == NULL) return NULL;
    ring->size = (u64)size, ring->most = (u64)most, ring->seed = seed;
    ring->gene_mask = (1ULL << gene_bits) - 1, ring->skip_mask = (1ULL << skip_bits) - 1;
    while (ring->most >> ring->offset_bits) ring->offset_bits++;
    ring->clock = clock == Py_None ? NULL : Py_NewRef(clock);
    /* Two steps where there is room, since a busy kernel can be late with one. */
    ring->margin_s = ring->clock || slack < step_s ? 0 : Py_MIN(2 * step_s, slack);
    ring->on_low = Py_NewRef((PyObject *)&PyLong_Type); /* int() does nothing */
    POKE(ring->pace, INFINITY);
    POKE(ring->low_index, NEVER);
    POKE(ring->last_id, -1);
    if ((ring->slots = PyMem_Calloc(2 * ring->size, sizeof(Slot))) == NULL) PyErr_NoMemory();
    else if (!join_process(ring)) return (PyObject *)ring;
    Py_DECREF(ring);
    return NULL;
}

static int Ring_traverse(Ring *ring, visitproc visit, void *arg) {
    Py_VISIT(ring->clock);
    Py_VISIT(ring->on_low);
    return 0;
}

static int Ring_clear(Ring *ring) {
    Py_CLEAR(ring->clock);
    Py_CLEAR(ring->on_low);
    return 0;
}

static void Ring_dealloc(Ring *ring) {
    PyObject_GC_UnTrack(ring);
    Ring_clear(ring);
    Py_XDECREF(ring->process);
    PyMem_Free(ring->slots);
    Py_TYPE(ring)->tp_free(ring);
}

static PyTypeObject RingType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ringid.core.ring_c.Ring",
    .tp_basicsize = sizeof(Ring),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = Ring_new,
    .tp_dealloc = (destructor)Ring_dealloc,
    .tp_traverse = (traverseproc)Ring_traverse,
    .tp_clear = (inquiry)Ring_clear,
    .tp_methods = (PyMethodDef[]){
        {"take", AS_METHOD(Ring_take), METH_FASTCALL, NULL},
        {"take_runs", AS_METHOD(Ring_take_runs), METH_O, NULL},
        {"has_ids", AS_METHOD(Ring_has_ids), METH_NOARGS, NULL},
        {"make_room", AS_METHOD(Ring_make_room), METH_NOARGS, NULL},
        {"push", AS_METHOD(Ring_push), METH_VARARGS, NULL},
        {"empty", AS_METHOD(Ring_empty), METH_NOARGS, NULL},
        {"restart", AS_METHOD(Ring_restart), METH_NOARGS, NULL},
        {"call_when_below", AS_METHOD(Ring_call_when_below), METH_O, NULL},
        {0}},
    .tp_getset = (PyGetSetDef[]){
        {.name = "last_id", .get = (getter)Ring_last_id},
        {.name = "level", .get = (getter)Ring_level},
        {.name = "issued", .get = (getter)Ring_issued},
        {.name = "is_copy", .get = (getter)Ring_is_copy},
        {.name = "is_inherited", .get = (getter)Ring_is_inherited},
        {0}},
    .tp_members = (PyMemberDef[]){
        {"size", T_ULONGLONG, offsetof(Ring, size), READONLY, NULL},
        {"on_low", T_OBJECT_EX, offsetof(Ring, on_low), 0, NULL},
        {0}},
};

/* The taker: a call with no Python frame. What its ring cannot serve goes to the function behind it. */

typedef struct {
    PyObject_HEAD
    PyObject *rings; /* a list of one, whose item can be replaced under a reader without the GIL or a lock */
    SHARED double until;
    PyObject *behind;
} Taker;

static PyObject *gene_name;

/* `owner` is the object whose method this is, or NULL. The taker does not hold it, which would be a cycle. */
static INLINE PyObject *serve(
    Taker *taker, PyObject *owner, Arguments arguments, Py_ssize_t positional, PyObject *names) {
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
    if (positional + named <= 1 && (!named || PyTuple_GET_ITEM(names, 0) == gene_name)) {
#ifdef Py_GIL_DISABLED
        PyObject *held = PyList_GetItemRef(taker->rings, 0);
#else
        PyObject *held = Py_NewRef(PyList_GET_ITEM(taker->rings, 0));
#endif
        Ring *ring = (Ring *)held;
        PyObject *key = positional + named ? arguments[0] : Py_None;
        int can_serve = held != Py_None && (key == Py_None || (ring->gene_mask && PyLong_CheckExact(key)));
        PyObject *id = can_serve ? take_one(ring, key, PEEK(taker->until)) : Py_NewRef(Py_None);
        Py_DECREF(held);
        if (id != Py_None) return id;
        Py_DECREF(id);
    }
    if (taker->behind == Py_None) Py_RETURN_NONE;
    PyObject *behind = owner ? PyMethod_New(taker->behind, owner) : Py_NewRef(taker->behind);
    PyObject *result = behind ? PyObject_Vectorcall(behind, arguments, (size_t)positional, names) : NULL;
    Py_XDECREF(behind);
    return result;
}

static PyObject *Taker_take(Taker *taker, Arguments arguments, Py_ssize_t count, PyObject *names) {
    return serve(taker, NULL, arguments, count, names);
}

static PyObject *Taker_attach(Taker *taker, PyObject *arguments) {
    PyObject *ring;
    double until = INFINITY;
    if (!PyArg_ParseTuple(arguments, "O|d", &ring, &until)) return NULL;
    if (ring != Py_None && !Py_IS_TYPE(ring, &RingType))
        return PyErr_Format(PyExc_TypeError, "expected a ring or None");
    POKE(taker->until, until);
    return PyList_SetItem(taker->rings, 0, Py_NewRef(ring)) ? NULL : Py_NewRef(Py_None);
}

static PyObject *Taker_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"behind", NULL};
    PyObject *behind = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O", names, &behind)) return NULL;
    PyObject *rings = Py_BuildValue("[O]", Py_None);
    Taker *taker = rings ? (Taker *)type->tp_alloc(type, 0) : NULL;
    if (taker == NULL) {
        Py_XDECREF(rings);
        return NULL;
    }
    PyObject_GC_UnTrack(rings); /* so that no collection and no introspection can shorten it */
    taker->rings = rings, taker->behind = Py_NewRef(behind);
    return (PyObject *)taker;
}

/* Like a bound method it has no tp_clear: every cycle through it also passes a ring or a Python object. */
static int Taker_traverse(Taker *taker, visitproc visit, void *arg) {
    if (taker->rings) Py_VISIT(PyList_GET_ITEM(taker->rings, 0));
    Py_VISIT(taker->behind);
    return 0;
}

static void Taker_dealloc(Taker *taker) {
    PyObject_GC_UnTrack(taker);
    Py_DECREF(taker->rings);
    Py_DECREF(taker->behind);
    Py_TYPE(taker)->tp_free(taker);
}

static PyTypeObject TakerType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ringid.core.ring_c.Taker",
    .tp_basicsize = sizeof(Taker),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = Taker_new,
    .tp_dealloc = (destructor)Taker_dealloc,
    .tp_traverse = (traverseproc)Taker_traverse,
    .tp_methods = (PyMethodDef[]){
        {"take", AS_METHOD(Taker_take), METH_FASTCALL | METH_KEYWORDS, NULL},
        {"attach", AS_METHOD(Taker_attach), METH_VARARGS, NULL},
        {0}},
};

/* The public calls are takers in the form of built-in functions and methods. Python calls those a fifth
 * faster than any other object, and pickle, pydoc and Django's migrations can refer to them by name. */

static Taker *function_taker;   /* there is one such function, and its `self` has to be a module */
static Py_ssize_t taker_offset; /* of the slot in which an instance keeps its taker */

static PyObject *call_function(PyObject *module, Arguments arguments, Py_ssize_t count, PyObject *names) {
    (void)module;
    return serve(function_taker, NULL, arguments, count, names);
}

static PyObject *call_method(PyObject *self, Arguments arguments, Py_ssize_t count, PyObject *names) {
    PyObject *taker = *(PyObject **)((char *)self + taker_offset);
    if (taker == NULL || !Py_IS_TYPE(taker, &TakerType))
        return PyErr_Format(PyExc_AttributeError, "this object's __init__ has not run");
    Py_INCREF(taker); /* the call may run Python code, and that may run __init__ again */
    PyObject *id = serve((Taker *)taker, self, arguments, count, names);
    Py_DECREF(taker);
    return id;
}

/* Like any function's definition, it is never freed. */
static PyMethodDef *define(PyCFunction call, PyObject *name, PyObject *doc) {
    PyMethodDef filled = {PyUnicode_AsUTF8(name), call, METH_FASTCALL | METH_KEYWORDS, PyUnicode_AsUTF8(doc)};
    PyMethodDef *definition = filled.ml_name && filled.ml_doc ? PyMem_RawMalloc(sizeof filled) : NULL;
    if (definition == NULL) return PyErr_Occurred() ? NULL : (void *)PyErr_NoMemory();
    Py_INCREF(name);
    Py_INCREF(doc);
    return memcpy(definition, &filled, sizeof filled);
}

static PyObject *as_function(PyObject *module, PyObject *arguments) {
    PyObject *taker, *home, *name, *doc;
    if (!PyArg_ParseTuple(arguments, "O!UUU", &TakerType, &taker, &home, &name, &doc)) return NULL;
    function_taker = (Taker *)Py_NewRef(taker);
    PyMethodDef *definition = define(AS_METHOD(call_function), name, doc);
    return definition ? PyCFunction_NewEx(definition, module, home) : NULL;
}

static PyObject *as_method(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyTypeObject *type;
    PyMemberDescrObject *slot;
    PyObject *name, *doc;
    if (!PyArg_ParseTuple(arguments, "O!O!UU", &PyType_Type, &type, &PyMemberDescr_Type, &slot, &name, &doc))
        return NULL;
    if (!PyType_IsSubtype(type, PyDescr_TYPE(slot)) || slot->d_member->type != T_OBJECT_EX
        || (taker_offset && taker_offset != slot->d_member->offset))
        return PyErr_Format(PyExc_TypeError, "expected a class, and its slot from TakesFromRing");
    taker_offset = slot->d_member->offset;
    PyMethodDef *definition = define(AS_METHOD(call_method), name, doc);
    return definition ? PyDescr_NewMethod(type, definition) : NULL;
}

/* The statics above serve one copy of ringid. A second, as in another of mod_wsgi's interpreters, would
 * redirect the first one's next_id to its own namespace, so it has to use the Python ring. */
static int set_up(PyObject *module) {
    if (current_process != NULL) return PyErr_SetString(PyExc_ImportError, "loaded once already"), -1;
    PyObject *process = PyImport_ImportModule("ringid.lifecycle.process");
    current_process = process ? PyObject_GetAttrString(process, "current") : NULL;
    Py_XDECREF(process);
    if (current_process == NULL) return -1;
#ifndef _WIN32
    if (pthread_atfork(NULL, NULL, wipe_mark)) return PyErr_NoMemory(), -1;
#endif
    if ((gene_name = PyUnicode_InternFromString("gene")) == NULL) return -1;
    return PyModule_AddType(module, &RingType) || PyModule_AddType(module, &TakerType) ? -1 : 0;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ringid.core.ring_c",
    .m_methods = (PyMethodDef[]){
        {"as_function", as_function, METH_VARARGS, NULL},
        {"as_method", as_method, METH_VARARGS, NULL},
        {0}},
    .m_slots = (PyModuleDef_Slot[]){
        {Py_mod_exec, set_up},
#ifdef Py_mod_gil
        {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
        {0}},
};

PyMODINIT_FUNC PyInit_ring_c(void) { return PyModuleDef_Init(&definition); }
