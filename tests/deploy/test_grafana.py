"""Every committed query, filled in as Grafana would, on real InfluxDB that the real daemon wrote."""

import json
import operator
import re
import shutil

import pytest
import yaml

from deploy.grafana.generate import PROVISIONING, generated
from edge_agent.config import load_config
from edge_agent.core.channels import AIR
from edge_agent.links.influx import Influx, Refused
from edge_agent.links.points import Points
from edge_agent.supervision.air_guard import REASON
from tests.bundles import put_model, small_bundle
from tests.control.hall import HUMID, model_of
from tests.servers import InfluxDB, Mosquitto, wait_for
from tests.synthetic import MONDAY, synthetic_history
from training.simulation.lockstep import daemon_in_lockstep

STATION, ZONE, STALE_ZONE = 'King\'s "Cross", 清河=1', "候车厅 'A', x' OR 'a'='a", "platform.*"
HOURLY_ZONE = "hourly"
STEP_S, PAST_STEPS, CYCLES = 300, 600, 30
START = MONDAY + PAST_STEPS * STEP_S
NOW = START + (CYCLES - 1) * STEP_S + 60
CHOSEN = {"station": STATION, "zone": ZONE, "lead": "30"}
BOARDS = {path.stem: json.loads(path.read_bytes()) for path in PROVISIONING.glob("dashboards/*/*.json")}
[GROUP] = json.loads((PROVISIONING / "alerting/station-edge.json").read_bytes())["groups"]
RULES = {rule["uid"].removeprefix("station-edge-"): rule for rule in GROUP["rules"]}


def readings():
    history = synthetic_history(3, channels=(*AIR, "passengers", "outdoor_temperature"))
    plant = {"heating_setpoint": 18, "cooling_setpoint": 26, "ventilation": 0.3, "power_kw": 40}
    outdoors = {"outdoor_humidity": history["humidity"], "outdoor_pm25": history["pm25"]}
    series = {**history.series, **outdoors}
    return [{name: values[step] for name, values in series.items()} | plant for step in range(history.steps)]


def write_config(folder, broker, influxdb):
    put_model(bundle := shutil.copytree(small_bundle(), folder / "bundle"), model_of(*HUMID))
    quoted = {name: json.dumps(name, ensure_ascii=False) for name in (STATION, ZONE, STALE_ZONE)}
    (folder / "station.toml").write_text(
        f"""station = {{ name = {quoted[STATION]}, timezone = "UTC" }}
        mqtt.url = "{broker.url}"
        influxdb = {{ url = "{influxdb.url}", bucket = "station" }}
        [zones]
        {quoted[ZONE]} = {{ mode = "active", bundle = "{bundle}", sensors = [{{ topic = "a" }}] }}
        {quoted[STALE_ZONE]} = {{ sensors = [{{ topic = "b" }}] }}
        {HOURLY_ZONE} = {{ sensors = [{{ topic = "c", max_age_s = 3900 }}] }}""",
        encoding="utf-8",
    )
    return load_config(folder / "station.toml")


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The sensors report each step, die, and report hourly. InfluxDB is away until near the end."""
    folder, rows = tmp_path_factory.mktemp("grafana"), readings()
    rows[PAST_STEPS + 2]["pm10"] = -1  # something to set aside
    with Mosquitto(folder / "mosquitto") as broker, InfluxDB(folder / "influxdb") as influxdb:
        influxdb.query("CREATE DATABASE station")
        influxdb.stop()
        config = write_config(folder, broker, influxdb)
        with daemon_in_lockstep(config, START) as daemon:
            for zone in config.zones:
                daemon.report(zone, START, rows[:PAST_STEPS])
            daemon.cycle(START)
            for step in range(1, CYCLES):
                daemon.report(ZONE, START + step * STEP_S, [rows[PAST_STEPS + step - 1]])
                if step % 12 == 0:
                    daemon.report(HOURLY_ZONE, START + step * STEP_S, [rows[PAST_STEPS + step - 1]])
                daemon.cycle(START + step * STEP_S)
                if step == CYCLES - 5:
                    influxdb.start()
            last = f"SELECT cycle_ms FROM health WHERE time >= {NOW - 60}s"
            wait_for(lambda: len(influxdb.query(last)) == 3, "the backlog")
        yield influxdb, config


def run(influxdb, text, start, end, chosen=CHOSEN):
    text = text.replace("$timeFilter", f"time >= {start}000ms and time <= {end}000ms")
    text = text.replace("$__interval", "5m")
    assert "$" not in re.sub(r"\$\{\w+:singlequote\}", "", text), "a variable would go in unquoted"
    quoted = {name: "'" + value.replace("'", r"\'") + "'" for name, value in chosen.items()}
    return influxdb.query(re.sub(r"\$\{(\w+):singlequote\}", lambda found: quoted[found[1]], text))


def moment(text):
    offset = re.fullmatch(r"now(?:([-+]\d+)([hd]))?", text)
    return NOW + int(offset[1] or 0) * (86_400 if offset[2] == "d" else 3_600)


def firing(influxdb, name, now=NOW):
    query, reduce, threshold = RULES[name]["data"]
    assert (reduce["model"]["reducer"], reduce["model"]["expression"]) == ("last", query["refId"])
    assert (threshold["model"]["expression"], threshold["refId"]) == (
        reduce["refId"],
        RULES[name]["condition"],
    )
    rows = run(influxdb, query["model"]["query"], now - query["relativeTimeRange"]["from"], now)
    latest = {(row.pop("station"), row.pop("zone")): list(row.values())[-1] for row in rows}
    assert {(STATION, ZONE), (STATION, STALE_ZONE)} <= latest.keys()
    test = threshold["model"]["conditions"][0]["evaluator"]
    return {
        zone for (_, zone), value in latest.items() if getattr(operator, test["type"])(value, *test["params"])
    }


def test_the_committed_json_is_what_the_generator_writes():
    committed = {path: path.read_text(encoding="utf-8") for path in PROVISIONING.rglob("*.json")}
    assert committed == generated(), "run python -m deploy.grafana.generate"


def test_everything_uses_the_provisioned_data_source():
    [source] = yaml.safe_load((PROVISIONING / "datasources/station-edge.yaml").read_bytes())["datasources"]
    users = [
        each for board in BOARDS.values() for each in board["panels"] + board["templating"].get("list", [])
    ]
    assert {each["datasource"]["uid"] for each in users} == {source["uid"]}
    assert {rule["data"][0]["datasourceUid"] for rule in RULES.values()} == {source["uid"]}


def test_each_kind_of_reason_has_a_colour_of_its_own():
    [panel] = [each for each in BOARDS["zone"]["panels"] if each["type"] == "state-timeline"]
    options = [each["options"] for each in panel["fieldConfig"]["defaults"]["mappings"]]
    reasons = (
        "ventilating for CO2",
        "minimum fresh air",
        "storing cold while power is cheap",
        "free cooling",
        REASON,
    )
    first = [next(each for each in options if re.search(each["pattern"][1:-1], text)) for text in reasons]
    assert len({each["result"]["color"] for each in first}) == len(reasons)


def check_panels(influxdb):
    assert BOARDS.keys() == {"zone", "power", "accuracy", "fleet"}
    for board in BOARDS.values():
        for panel in board["panels"]:
            assert panel["targets"]
            for target in panel["targets"]:
                rows = run(
                    influxdb, target["query"], moment(board["time"]["from"]), moment(board["time"]["to"])
                )
                assert rows, target["query"]
                empty = [name for name in rows[0] if all(row[name] is None for row in rows)]
                assert not empty, target["query"]


def check_variables(influxdb):
    expected = {
        "station": {STATION},
        "zone": {ZONE, STALE_ZONE, HOURLY_ZONE},
        "lead": {"5", "30", "60", "120"},
    }
    for name in ("zone", "accuracy"):
        for variable in BOARDS[name]["templating"]["list"]:
            assert {row["value"] for row in run(influxdb, variable["query"], 0, NOW)} == expected[
                variable["name"]
            ]


def check_that_a_name_picks_only_its_own_zone(influxdb):
    query = BOARDS["zone"]["panels"][0]["targets"][0]["query"]
    for zone, modes in ((ZONE, ["active"]), (STALE_ZONE, ["shadow"]), ("x' OR 'a'='a", [])):
        assert [row["mode"] for row in run(influxdb, query, 0, NOW, CHOSEN | {"zone": zone})] == modes


def check_alerts(influxdb, config):
    assert RULES.keys() == {"stale", "silent", "backlog", "alarm", "demoted"}
    assert (
        influxdb.query(f"SELECT last(data_age_s) FROM health WHERE zone = '{HOURLY_ZONE}'")[0]["last"] > 900
    )
    assert firing(influxdb, "stale") == {STALE_ZONE}
    assert firing(influxdb, "backlog") == config.zones.keys()
    assert firing(influxdb, "backlog", now=START) == set()
    assert firing(influxdb, "silent") == firing(influxdb, "silent", now=NOW + 900) == set()
    for later_s in (1_500, 86_400):
        assert firing(influxdb, "silent", now=NOW + later_s) == config.zones.keys()
    # The served plant never follows a command. The hourly zone may still carry the station's InfluxDB alarm.
    assert firing(influxdb, "alarm") - {HOURLY_ZONE} == {ZONE, STALE_ZONE}
    assert firing(influxdb, "demoted") == set()
    health = Points(STATION, ZONE).health(NOW, {"demoted": 1.0, "alarm_count": 0})
    Influx(config.influxdb).write(health.encode(), Refused())
    assert firing(influxdb, "alarm") - {HOURLY_ZONE} == {STALE_ZONE}
    assert firing(influxdb, "demoted") == {ZONE}


def test_every_query_returns_what_the_daemon_wrote(filled):
    # One test, so that parallel workers do not each fill a database.
    influxdb, config = filled
    check_panels(influxdb)
    check_variables(influxdb)
    check_that_a_name_picks_only_its_own_zone(influxdb)
    check_alerts(influxdb, config)
