"""The metrics, and the alert rules and the page of the manual that name them."""

import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from ringid.server import metrics
from tests.harness.processes import ROOT, free_port, program, wait_until

RULES = ROOT / "monitoring" / "alerts.yml"
ODD_TAG = 'a "b"\\\n订单'


def scrape(site):
    families = text_string_to_metric_families(site.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def states(site):
    return [key[1] for key, value in scrape(site).items() if key[0] == "ringid_state" and value]


def promtool(*arguments, **options):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, timeout=120, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


@pytest.fixture
def used(start):
    site = start(tags={ODD_TAG: 1})
    site.get("/v1/id")
    site.get("/v1/ids?count=41")
    site.get("/v1/ids", params={"count": 5, "tag": ODD_TAG})
    site.get("/v1/id?tag=unknown")
    return site


def test_metrics_count_what_happened(used):
    found = scrape(used)
    expected = {
        ("ringid_ready",): 1,
        ("ringid_state", "ready"): 1,
        ("ringid_state", "degraded"): 0,
        ("ringid_ids_issued_total",): 42,
        ("ringid_ring_slots",): used.service.settings.ring_size,
        ("ringid_lease_seconds",): 60,
        ("ringid_errors_total", "UnknownTag"): 1,
        ("ringid_errors_total", "Unavailable"): 0,
        ("ringid_segment_ids_issued_total", ODD_TAG): 5,
        ("ringid_segment_ids_left", ODD_TAG): 995,
    }
    assert {key: found[key] for key in expected} == expected
    assert 30 < found["ringid_lease_left_seconds",] <= 60
    assert all(name.startswith("ringid_") for name, *_ in found)
    promtool("check", "metrics", input=used.get("/metrics").content)


def test_many_tags_are_written_in_pieces_that_make_one_valid_text(start, monkeypatch):
    monkeypatch.setattr(metrics, "TAGS_PER_PIECE", 2)
    site = start(tags=dict.fromkeys("abcde", 1))
    for tag in "abcde":
        site.get(f"/v1/id?tag={tag}")
    assert [scrape(site)["ringid_segment_ids_left", tag] for tag in "abcde"] == [999] * 5
    promtool("check", "metrics", input=site.get("/metrics").content)


def test_a_node_on_its_fallback_is_ready_and_says_so(start, tmp_path):
    options = {"segments_url": f"sqlite:///{tmp_path}/ids.db", "tags": {"spare": 7}, "fallback_tag": "spare"}
    site = start(url=f"redis://127.0.0.1:{free_port()}", wait=False, **options)
    assert site.get("/v1/id").json() == {"id": "7"}
    found = scrape(site)
    assert [
        found[f"ringid_{name}",] for name in ("ready", "fallback_active", "fallback_ids_issued_total")
    ] == [1] * 3
    assert found["ringid_lease_left_seconds",] == 0
    wait_until(lambda: scrape(site)["ringid_renewal_failures_total",], "the first attempt to fail")
    assert states(site) == ["fallback"]


def test_a_node_that_cannot_renew_is_degraded_and_still_ready(start, redis_server, redis_url):
    site = start(url=redis_url)
    redis_server.kill()
    wait_until(lambda: states(site) == ["degraded"])
    assert (scrape(site)["ringid_ready",], site.get("/readyz").status_code) == (1, 200)


def test_the_alert_rules_pass_their_tests():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", RULES.with_name("alerts_test.yml"))


def test_the_rules_name_only_metrics_and_labels_that_exist(used):
    found = scrape(used)
    assert set(re.findall(r"ringid_\w+", RULES.read_text())) <= {name for name, *_ in found}
    selectors = re.findall(r'(ringid_\w+)\{(\w+)[!=~]+"(.*?)"', RULES.read_text())
    assert selectors
    for name, label, values in selectors:
        for value in values.split("|"):
            assert f'{name}{{{label}="{value}"}}' in used.get("/metrics").text


def test_every_alert_is_tested_and_the_manual_lists_exactly_the_alerts_and_metrics(used):
    manual = (ROOT / "docs/operate/monitoring.md").read_text("utf-8")
    alerts = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
    assert set(re.findall(r"alertname: (\w+)", RULES.with_name("alerts_test.yml").read_text())) == alerts
    assert set(re.findall(r"`(Ringid\w+)`", manual)) == alerts
    names = {name for name, *_ in scrape(used) if not name.startswith("ringid_process_")}
    assert set(re.findall(r"`(ringid_\w+)`", manual)) == names
