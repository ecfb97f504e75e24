"""Which faults a run on each store is dealt, and when."""

from random import Random

from tests.harness.chaos import database_faults, faults, redis_faults, sentinel_faults, store_faults
from tests.harness.chaos.terms import NODES

MEAN_GAP_S = 2

_LINKS = (faults.cut_from_the_store, faults.delay_to_the_store, faults.lose_replies_from_the_store)
# Each loss of writes is followed by a fence, so they are rare enough to leave stretches without one.
_HOSTS = (
    *(faults.pause_past_the_lease, faults.kill_9) * 3,
    *(faults.clean_restart, faults.small_clock_step, faults.large_clock_step) * 2,
    *_LINKS * 2,
    *(faults.cut_or_delay_clients,) * 2,
)
ANY_STORE = (
    *(store_faults.wipe_in_a_partition,) * 2,
    store_faults.wipe,
    store_faults.put_an_old_copy_back,
    store_faults.found_with_another_layout,
)
REDIS = (
    redis_faults.eviction,
    redis_faults.restart_from_an_old_dump,
    redis_faults.restart_empty,
    redis_faults.sent_to_a_writable_replica,
)
ANY_DATABASE = (
    database_faults.crash,
    *(database_faults.restart_the_database_cleanly,) * 2,
    database_faults.restore_an_old_dump,
)
POSTGRES = (*ANY_DATABASE, database_faults.fail_over_to_a_lagging_replica)
SENTINEL = (
    sentinel_faults.strand_the_primary,
    sentinel_faults.freeze_the_primary,
    sentinel_faults.kill_a_sentinel,
    store_faults.wipe,
)
DECKS = {
    "redis": _HOSTS + ANY_STORE + REDIS,
    "sentinel": (*(fault for fault in _HOSTS if fault not in _LINKS), *SENTINEL),
    "postgresql": _HOSTS + ANY_STORE + POSTGRES,
    "mariadb": _HOSTS + ANY_STORE + ANY_DATABASE,
}


def plan(deck, seed, seconds):
    """Yields (second, fault, host's index, the fault's own generator), dealing whole shuffled decks."""
    rng, round_s = Random(seed), len(deck) * MEAN_GAP_S
    for began_s in range(0, int(seconds) + 1, round_s):
        times = sorted(rng.uniform(began_s, began_s + round_s) for _ in deck)
        for at_s, fault in zip(times, rng.sample(deck, len(deck)), strict=True):
            if at_s < seconds:
                yield at_s, fault, rng.randrange(NODES), Random(rng.random())
