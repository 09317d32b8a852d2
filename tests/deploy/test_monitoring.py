import json
import re

import yaml

from personrec_services.metrics import BridgeMetrics, PoolMetrics, ShardMetrics
from tests.conftest import CHECKOUT
from tests.deploy.stand_in import DEPLOY, run

ALERTS = DEPLOY / "monitoring" / "alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((DEPLOY / "monitoring" / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
SUFFIXES = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_sum", "_count"]}
FAMILIES = [family for kind in (ShardMetrics, PoolMetrics, BridgeMetrics) for family in kind().collect()]


def names_in(text):
    return set(re.findall(r"personrec_\w+", text))


def test_rules_and_dashboard_use_only_metrics_that_exist():
    exported = {family.name + suffix for family in FAMILIES for suffix in SUFFIXES[family.type]}
    for expression in [*QUERIES, *(rule["expr"] for rule in RULES)]:
        assert set() < names_in(expression) <= exported, expression


def test_the_manual_lists_every_metric():
    listed = re.findall(r"(?m)^\| `(personrec_\w+)", (CHECKOUT / "docs" / "deployment.md").read_text())
    assert set(listed) == {family.name + "_total" * (family.type == "counter") for family in FAMILIES}


def test_prometheus_accepts_the_rules_and_the_dashboards_queries(tmp_path):
    rules = [
        {"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")}
        for n, query in enumerate(QUERIES)
    ]
    (tmp_path / "queries.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]})
    )
    run("promtool", "check", "rules", ALERTS, tmp_path / "queries.yaml")


# What each series gains a minute, after a start: a healthy installation, and what sets off each alert.
HEALTHY = {
    "queued_photos": "5+0",
    "lag_events": "50+0",
    "events_total": "0+600",
    'extractors{state="ready"}': "1+0",
    "extractor_crashes_total": "0+0",
    'faults_total{kind="store"}': "1+0",
    'dead_letters_total{reason="video"}': "0+1",
    'suggestions_reviewed_total{outcome="accepted"}': "0+95",
    'suggestions_reviewed_total{outcome="rejected"}': "0+5",
    "bridge_faults_total": "0+0",
    "bridge_lag_messages": "50+0",
    "bridge_messages_total": "0+600",
    'bridge_dead_letters_total{reason="unmapped"}': "0+1",
}
ENDS, BEGINS = "0+0x5 _", "_x85 1+0"
UNWELL = {
    "PersonrecDown": {"queued_photos": ENDS},
    "PersonrecStalled": {"events_total": "9+0", 'dead_letters_total{reason="video"}': "0+0"},
    "PersonrecFallingBehind": {"lag_events": "20000+0"},
    "PersonrecNoExtractor": {'extractors{state="ready"}': "0+0"},
    "PersonrecExtractorsCrashing": {"extractor_crashes_total": "0+1"},
    "PersonrecFaults": {'faults_total{kind="store"}': "0+1"},
    "PersonrecBug": {'faults_total{kind="bug"}': BEGINS},
    "PersonrecDeadLetters": {'dead_letters_total{reason="video"}': "0+60"},
    "PersonrecSuggestionsRejected": {'suggestions_reviewed_total{outcome="rejected"}': "0+50"},
    "PersonrecBridgeDown": {"bridge_faults_total": ENDS},
    "PersonrecBridgeFaults": {"bridge_faults_total": "0+1"},
    "PersonrecBridgeFallingBehind": {"bridge_lag_messages": "20000+0"},
    "PersonrecBridgeDeadLetters": {'bridge_dead_letters_total{reason="unmapped"}': "0+60"},
}


def test_each_alert_fires_alone_on_its_fault_and_none_when_all_is_well(tmp_path):
    def case(series, alerts):
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [
                {"series": f"personrec_{name}", "values": f"{steps}x90"} for name, steps in series.items()
            ],
            "promql_expr_test": [{"expr": query, "eval_time": "90m", "exp_samples": firing}],
        }

    cases = [case(HEALTHY, []), *(case(HEALTHY | UNWELL[rule["alert"]], [rule["alert"]]) for rule in RULES)]
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": cases}))
    run("promtool", "test", "rules", tmp_path / "cases.yaml")
