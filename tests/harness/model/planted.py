"""The simulator's mutants of the rule, and the small bound within which the model check catches each."""

from types import ModuleType

from tests.harness.model.bounds import SMALL
from tests.harness.model.model import Model
from tests.harness.model.search import search
from tests.harness.simulator.mutants import MUTANTS
from tests.harness.simulator.mutate import patched_source

RULE = {mutant.name: mutant for mutant in MUTANTS if mutant.file in ("core/lease.py", "stores/base.py")}
NO_MAJORITY = "no-majority"  # the vote is Redis's own, so here it is a switch of the model
CAUGHT_WITHIN = {
    "no-fence": "wipe",
    "restart-unnoticed": "failover",
    "window-not-cut-at-fence": "wipe",
    "fence-without-lease": "leases",
    "fence-without-margin": "clock back",
    "fence-from-smaller-clock": "clock back",
    "fence-without-deadline": "two wipes",
    "renewal-while-fence-due": "failover",
    "longest-lease-forgotten": "leases",
    "checkpoint-from-node-clock": "fast clock",
    "checkpoint-can-fall": "slow clock",
    "claim-starts-now": "handover",
    "token-not-compared": "expiry",
    "release-below-start": "handover",
    "write-ignores-record": "expiry",
    "restore-unnoticed": "old copy",
    "fence-from-short-checkpoint": "leases",
    "short-checkpoint-beyond-lease": "fast clock",
    "confirmation-under-old-token": "copies",
    "twin-unnoticed": "twins",
    "lost-reply-taken-for-twin": "late write",
    NO_MAJORITY: "failover",
}
WHY_NOT = {
    "fence-without-skew-check": "a fence that is too high stops nodes, and repeats nothing",
    "usurper-hidden-by-fence": "it only prolongs a harm that the guarantees assume away",
    "create-ignored": "it makes a second namespace, and the model has one",
}


def catch(name):
    bound = SMALL[CAUGHT_WITHIN[name]]
    if name == NO_MAJORITY:
        return search(Model(bound, needs_majority=False))
    faulty = ModuleType(__name__)
    exec(patched_source(RULE[name]), vars(faulty))
    return search(Model(bound, rule=faulty) if "decide" in vars(faulty) else Model(bound, judge=faulty.judge))
