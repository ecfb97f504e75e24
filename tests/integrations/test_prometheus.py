"""The collector in an application's own registry."""

import re
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import posix
from tests.harness.processes import clean_env
from tests.server.http.conftest import start  # noqa: F401
from tests.server.http.test_metrics import scrape

APPLICATION = """
import os, ringid
from prometheus_client import CollectorRegistry, generate_latest
from ringid.integrations.prometheus import Collector

(registry := CollectorRegistry(auto_describe=True)).register(Collector())
def scrape():
    print(generate_latest(registry).decode(), end=f"-- {os.getpid()}\\n", flush=True)
scrape()
ringid.next_ids(3), ringid.next_id(tag="order")
scrape()
if not os.fork():
    ringid.next_id()
    scrape()
else:
    assert not os.wait()[1]
"""


@posix.only
def test_each_process_reports_its_own_node_under_the_servers_names(start):  # noqa: F811
    site = start(tags={"order": 1})
    site.get("/v1/id?tag=order")
    env = clean_env(
        RINGID_URL=f"sqlite:///{site.database}-leases",
        RINGID_SEGMENTS_URL=f"sqlite:///{site.database}",
        RINGID_TIMEOUT="60",
    )
    output = subprocess.check_output([sys.executable, "-c", APPLICATION], env=env, text=True, timeout=120)
    unopened, parent, child = scrapes = [{}, {}, {}]
    for found, (text, pid) in zip(scrapes, re.findall(r"(?s)(.*?)-- (\d+)\n", output), strict=True):
        for family in text_string_to_metric_families(text):
            assert all(sample.labels["pid"] == pid for sample in family.samples)
            found |= {sample.name: sample.value for sample in family.samples}
    assert unopened == {}
    assert parent.keys() == {name for name, *_ in scrape(site) if not re.search("_process_|_errors_", name)}
    assert [parent[f"ringid_{name}"] for name in ("ready", "ids_issued_total", "segment_ids_left")] == [
        1,
        3,
        999,
    ]
    assert child["ringid_ids_issued_total"] == 1
