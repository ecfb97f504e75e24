"""What ringid and the usual recipe have in common: layout, lease, demand, and how IDs are recorded."""

import os

NODES = 5
WORKERS = 3
LEASE_S = 4
TICK_MS = 10
WORKER_BITS, SEQUENCE_BITS = 2, 8
EPOCH_MS = 1_577_836_800_000

# Callers ask for most or all of a tick's IDs, so two nodes that share a worker ID and a tick do collide.
BATCH = 200
PAUSES_S = (0.005, 0.03)  # above and below what a node can give
SPELL_S = 7


def pause_s(monotonic_s, node):
    return PAUSES_S[(int(monotonic_s / SPELL_S) + node) % len(PAUSES_S)]


def record(pipe, source, ids):
    """One write below PIPE_BUF, which neither another writer nor kill -9 can tear."""
    os.write(pipe, f"{source} {' '.join(map(str, ids))}\n".encode())
