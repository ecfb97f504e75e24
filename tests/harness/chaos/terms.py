"""What ringid and the usual recipe have in common: layout, lease, demand, and how IDs are recorded."""

import os

NODES = 5
WORKERS = 3
LEASE_S = 4
TICK_MS = 10
WORKER_BITS, SEQUENCE_BITS = 2, 8
EPOCH_MS = 1_577_836_800_000

# Callers ask for most or all of a tick's IDs, so two nodes that share a worker ID and a tick do collide.
RATES = (40_000, 20_000)  # IDs a second: above and below what a node can give
SPELL_S = 7
IDS_PER_LINE = 256


def pause_s(monotonic_s, node, batch):
    return batch / RATES[(int(monotonic_s / SPELL_S) + node) % len(RATES)]


def record(pipe, source, ids):
    """Each line is one write below PIPE_BUF, which neither another writer nor kill -9 can tear."""
    for start in range(0, len(ids), IDS_PER_LINE):
        os.write(pipe, f"{source} {' '.join(map(str, ids[start : start + IDS_PER_LINE]))}\n".encode())
