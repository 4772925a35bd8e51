"""Alert rules. Each gives one alert a zone, labelled with its station and zone."""

import json
from dataclasses import dataclass
from typing import Literal

from grafana_foundation_sdk.builders import alerting, expr
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.alerting import RelativeTimeRange

from deploy.grafana.queries import DATASOURCE, EACH_ZONE, InfluxQL

HOUR_S = 3_600
EXPRESSION = "__expr__"
API_ONLY = ("folderUID", "orgID", "ruleGroup")  # a provisioning file has these on the group


@dataclass(frozen=True)
class Alert:
    name: str
    title: str
    selection: str
    comparison: Literal["gt", "lt"]
    threshold: float
    remedy: str
    look_back_s: int = HOUR_S
    grouping: str = EACH_ZONE
    without_data: Literal["OK", "NoData"] = "OK"


ALERTS = (
    # No one age suits every sensor, so this is the agent's own verdict, which knows how often each reports.
    Alert("stale", "Stale sensor data", 'last("stale")', "gt", 0.5, "check its sensors and the broker"),
    # A dead gateway writes nothing, so this counts the cycles that are missing.
    Alert(
        "silent",
        "Silent zone",
        'moving_average(count("cycle_ms"), 5)',
        "lt",
        0.1,
        "no cycle has reached InfluxDB for 20 minutes; check the gateway and its network",
        look_back_s=2 * 24 * HOUR_S,  # InfluxDB 3 Core refuses a query of three days
        grouping=f"time(5m), {EACH_ZONE} fill(0)",
        without_data="NoData",
    ),
    Alert(
        "backlog", "Backlog", 'max("backlog")', "gt", 500, "points had to wait; check the link to InfluxDB"
    ),
    Alert(
        "alarm",
        "Alarm at the gateway",
        'last("alarm_count")',
        "gt",
        0.5,
        "the air, a sensor or the plant needs attention; the zone's dashboard has the alarm's text",
    ),
    Alert("demoted", "Demoted model", 'last("demoted")', "gt", 0.5, "a baseline forecasts; retrain the zone"),
)


def provisioning() -> dict[str, object]:
    rules = [json.loads(JSONEncoder().encode(_rule(alert).build())) for alert in ALERTS]
    rules = [{key: value for key, value in rule.items() if key not in API_ONLY} for rule in rules]
    group = {"orgId": 1, "name": "station-edge", "folder": "station-edge", "interval": "5m", "rules": rules}
    return {"apiVersion": 1, "groups": [group]}


def _rule(alert: Alert) -> alerting.Rule:
    query = InfluxQL(f'SELECT {alert.selection} FROM "health" WHERE $timeFilter GROUP BY {alert.grouping}')
    latest = expr.TypeReduce().ref_id("B").expression("A").reducer("last")
    limit = expr.ExprTypeThresholdConditionsEvaluator().type(alert.comparison).params([alert.threshold])
    crossed = expr.TypeThreshold().ref_id("C").expression("B")
    crossed.conditions([expr.ExprTypeThresholdConditions().evaluator(limit)])
    steps = [("A", str(DATASOURCE.uid), query), ("B", EXPRESSION, latest), ("C", EXPRESSION, crossed)]
    rule = alerting.Rule(alert.title).uid(f"station-edge-{alert.name}").condition("C").for_val("0s")
    for letter, source, model in steps:
        span = RelativeTimeRange(alert.look_back_s, 0)
        rule.with_query(alerting.Query(letter).datasource_uid(source).relative_time_range(span).model(model))
    return (
        rule.no_data_state(alert.without_data)
        .exec_err_state("Error")
        .annotations({"summary": "{{ $labels.station }} / {{ $labels.zone }}: " + alert.remedy})
    )
