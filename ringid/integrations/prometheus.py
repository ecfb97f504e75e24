"""Prometheus metrics, for an application and for a server. A scrape reads a status, so IDs cost no more."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import ringid
from ringid.integrations._extras import require
from ringid.node.health import STATES

require("prometheus_client", "prometheus")

from prometheus_client import core, registry  # noqa: E402

__all__ = ["Collector"]

# A metric's name, its key in the status, and its help. A name that ends in _total is a counter.
_NODE = (
    ("ids_issued_total", "issued", "Snowflake IDs handed out."),
    ("ring_slots", "ring_size", "Slots in the ring."),
    ("ring_filled_slots", "ring_level", "Slots that are filled."),
    ("borrowed_seconds", "borrowed_seconds", "How far the last ID's time is ahead of the clock."),
    ("lease_left_seconds", "lease_left_seconds", "How long IDs would last without the store."),
    ("renewal_failures_total", "renewal_failures", "Failed attempts to claim or renew the lease."),
    ("leases_lost_total", "leases_lost", "Times that the node found its lease gone, and claimed again."),
    ("fences_total", "fences", "Fences that the node has met while they lay ahead of the clock."),
    ("clock_skew_seconds", "skew_seconds", "The node's clock less the store's, at the last reading."),
    ("clock_in_doubt", "clock_in_doubt", "1 while the node ignores a large step of the wall clock."),
    ("waits_total", "waits", "Calls that had to wait for snowflake IDs."),
    ("waiting_calls", "waiting", "Calls that are waiting for snowflake IDs."),
    ("fallback_active", "fallback_active", "1 while the node serves from its fallback counter."),
    ("fallback_ids_issued_total", "fallback_issued", "IDs handed out from the fallback counter."),
    # So that alerts need no copy of the settings.
    ("lease_seconds", "lease_seconds", "The setting lease."),
    ("max_borrow_seconds", "max_borrow_seconds", "The setting max_borrow."),
    ("max_skew_seconds", "max_skew_seconds", "The setting max_skew."),
)
_SEGMENTS = (
    ("segment_ids_issued_total", "issued", "IDs handed out from the segments that this process holds."),
    ("segment_ids_left", "left", "IDs that this process holds."),
    ("segment_step", "step", "The size of the last fetch."),
    ("segment_waits_total", "waits", "Calls that had to wait for the database."),
    ("segment_fetch_failures_total", "fetch_failures", "Failed attempts to fetch a segment."),
)


class Collector(registry.Collector):
    """The metrics of the source behind `ringid.next_id()`. It opens nothing.

    Each has the label `pid`. Workers that share a port would otherwise look like one whose counts jump about.
    """

    def collect(self) -> Iterator[core.Metric]:
        status = ringid.status()
        ready = {"ready": status["node"]["ready"]} if status["node"] else {}
        return families(ready | status, pid=str(os.getpid()))


def families(status: Mapping[str, Any], **labels: str) -> Iterator[core.Metric]:
    """From `node` and `segments`, and from `ready` and `errors` where `status` has them."""

    def family(name: str, meaning: str, values: Any, label: str = "", **more: str) -> core.Metric:
        """With `label`, `values` maps each of its texts to a value."""
        kind, fixed = (
            core.CounterMetricFamily if name.endswith("_total") else core.GaugeMetricFamily,
            labels | more,
        )
        found = kind(f"ringid_{name}", meaning, labels=[*fixed, label] if label else [*fixed])
        for text, value in values.items() if label else [("", values)]:
            found.add_metric([*fixed.values(), text], value)
        return found

    if "ready" in status:
        yield family("ready", "1 while IDs can be issued.", status["ready"])
    if "errors" in status:
        yield family("errors_total", "Requests that failed, in any protocol.", status["errors"], "error")
    if node := status["node"]:
        states = {state: state == node["state"] for state in STATES}
        yield family("state", "1 for the node's present state, and 0 for the others.", states, "state")
        for name, key, meaning in _NODE:
            yield family(name, meaning, node[key])
        yield family("clock_steps_total", "Steps of the wall clock.", node["clock_steps"], "kind")
        about = {
            name: "" if node[name] is None else str(node[name]) for name in ("layout", "datacenter", "worker")
        }
        # Kubernetes scrapes add a `namespace` label of their own.
        yield family("node_info", "Always 1.", 1, id_namespace=node["namespace"], **about)
    for name, key, meaning in _SEGMENTS if status["segments"] is not None else ():
        yield family(name, meaning, {held["tag"]: held[key] for held in status["segments"]}, "tag")
