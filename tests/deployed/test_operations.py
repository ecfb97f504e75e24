"""The pages under docs/operate, against the program that they describe."""

import re

from tests.harness.processes import ROOT

MONITORING = (ROOT / "docs/operate/monitoring.md").read_text("utf-8")


def test_each_alarm_on_the_page_is_one_that_the_code_logs():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "ringid").rglob("*.py"))
    cells = re.findall(r"(?m)^\| (`.*?`) \|", MONITORING.partition("## Alarms in the log")[2])
    alarms = re.findall("`(.*?)`", " ".join(cells))
    assert len(alarms) > 15
    assert [alarm for alarm in alarms if alarm not in source] == []
