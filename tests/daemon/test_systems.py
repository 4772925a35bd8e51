"""Zones that share an air handler, a chiller and a meter, through the daemon."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from edge_agent.config import load_config
from edge_agent.diagnostics.check import findings
from edge_agent.diagnostics.sniff import Sniffer
from edge_agent.diagnostics.status import Status
from edge_agent.messages import place_topic
from edge_agent.storage.store import read_history
from tests.bundles import serve_model
from tests.control.hall import HUMID, MONDAY, STEP_S
from tests.daemons import STATUS
from tests.offline import Rig
from tests.servers import wait_for
from tests.shared_plant import (
    VARIABLE_VOLUME,
    nameplate_model,
    shared_config,
    shared_history,
    stamped,
    write_shared_config,
)
from training.simulation.lockstep import daemon_in_lockstep

ROOT = Path(__file__).parents[2]
NOON = MONDAY + 36 * 3_600
RESETS = {"handler": VARIABLE_VOLUME, "chiller": "water_range = [6, 12]"}
FIRE = 'mode = "active"\ninhibit = [{ topic = "fire" }]'
AIR = {"temperature": 24.5, "humidity": 50, "co2": 700, "heating_setpoint": 19, "cooling_setpoint": 25}


def readings():
    windows = dict(shared_history(HUMID, 2))
    windows["main"] = windows["main"].with_series({"supply_setpoint": np.full(2 * 96, 13.0)})
    return windows


def rig_with_model(folder, influxdb=None, **lines):
    """At noon, with a day and a half of readings behind it."""
    rig = Rig(folder, influxdb, now=NOON - 10, step_s=STEP_S, **shared_config(**RESETS | lines))
    serve_model(folder, nameplate_model(rig.config, readings()), "bill")
    for place, window in readings().items():
        rig.send(json.dumps(stamped(window, MONDAY, NOON)).encode(), f"sensors/{place}")
    rig.clock.advance(20)
    return rig


def last(rig, place, kind="command"):
    return json.loads(rig.published[place_topic("qinghe", place, kind)])


def step(rig, **changes):
    """The plant reads back its last commands, but for the changes."""
    sent = {place: last(rig, place)["setpoints"] or {} for place in ("main", "cold")}
    usual = {"hall": AIR, "deck": AIR, "weather": {"outdoor_temperature": 31, "outdoor_humidity": 55}, **sent}
    for place, reading in usual.items():
        rig.send(reading | changes.get(place, {}), f"sensors/{place}")
    rig.step()


def test_shared_plant_is_commanded_and_released_through_a_broker(tmp_path, mosquitto, influxdb, peer):
    config = load_config(write_shared_config(tmp_path, mosquitto, influxdb, deck=FIRE, **RESETS))
    serve_model(tmp_path, model := nameplate_model(config, readings()), "bill")
    peer.publish("fire", "0", retain=True)
    topic = place_topic("qinghe", "main", "command")
    receive = [
        sys.executable,
        ROOT / "deploy/receiver.py",
        topic,
        "--plant",
        "--no-clock",
        "--port",
        str(mosquitto.port),
    ]

    def sent(place, kind="command"):
        return json.loads(daemon.received[place_topic("qinghe", place, kind)])

    with subprocess.Popen(receive, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as receiver:
        try:
            assert receiver.stderr.readline().startswith("broker:")
            with daemon_in_lockstep(config, NOON) as daemon:
                daemon.clock.advance_to(NOON - 1)
                for place, window in readings().items():
                    daemon.send(place, stamped(window, MONDAY, NOON))
                daemon.cycle(NOON)
                first = {place: sent(place) for place in ("hall", "deck", "main", "cold")}
                plans, status = (
                    {place: sent(place, "plan") for place in first},
                    json.loads(daemon.received[STATUS]),
                )
                meter = sent("bill", "plan")
                peer.publish("fire", "1")
                daemon.wait(lambda: not (sent("cold")["setpoints"] or sent("main")["setpoints"]), "release")
                released = {place: sent(place) for place in first}
                wait_for(lambda: len(influxdb.query("SELECT * FROM command WHERE zone = 'cold'")) >= 3)
            shown = [receiver.stdout.readline() for _ in range(3)]
        finally:
            receiver.kill()

    handler = first["main"]["setpoints"]
    assert handler.keys() == {"ventilation", "supply_setpoint"} and abs(handler["supply_setpoint"] - 13) <= 1
    assert first["cold"]["setpoints"].keys() == {"chilled_water_setpoint"}
    assert {first[zone]["setpoints"]["ventilation"] for zone in ("hall", "deck")} == {handler["ventilation"]}
    assert [line.partition(":")[0] for line in shown] == ["local control", "remote control", "local control"]
    assert released["hall"] == first["hall"]
    for place in ("deck", "main", "cold"):
        assert (released[place]["reason"], released[place]["sequence"]) == (
            "inhibited by fire",
            first[place]["sequence"] + 1,
        )
    for place, prefix in (("hall", ""), ("main", "plant-"), ("cold", "plant-")):
        assert (plans[place]["planner"], plans[place]["building_model"]) == ("optimiser", model.version)
        for kind, message in (
            ("plan", plans[place]),
            ("command", first[place]),
            ("command", released[place]),
        ):
            jsonschema.validate(message, json.loads((ROOT / f"docs/schemas/{prefix}{kind}.json").read_text()))
    jsonschema.validate(meter, json.loads((ROOT / "docs/schemas/meter-plan.json").read_text()))
    assert meter["given"] == {"power_kw": "plan"} and plans["hall"]["power"] is None
    first_hour = meter["power"]["hours"][0]
    assert first_hour["power_kw"] - first_hour["plant_kw"] == pytest.approx(20, abs=0.01)
    [hour] = influxdb.query(f"SELECT * FROM planned_power WHERE zone = 'bill' AND time = {NOON}s")
    assert hour["cost_per_h"] == first_hour["cost_per_h"] == pytest.approx(0.2 * hour["plant_kw"], abs=0.001)
    [point] = influxdb.query(f"SELECT * FROM forecast WHERE zone = 'bill' AND time = {NOON}s")
    assert point["power_kw_p50"] == meter["forecasts"]["power_kw"][0]["p50"]
    modes = {name: each["mode"] for name, each in status["plant"].items()}
    assert modes == {"weather": "measuring", "main": "active", "cold": "active", "bill": "measuring"}
    assert "main: active" in Status(True, [], status).as_text()
    [point] = influxdb.query(f"SELECT * FROM setpoint WHERE zone = 'main' AND time = {NOON}s")
    assert {name: point[name] for name in handler} == handler
    assert influxdb.query("SELECT count(plant_kw) FROM reading WHERE zone = 'bill'")[0]["count"] == 144


def test_the_rule_gives_the_handler_what_its_neediest_zone_asks_and_leaves_the_resets(tmp_path):
    rig = Rig(tmp_path, now=NOON + 10, **shared_config(**RESETS))
    rig.send(AIR | {"co2": 1_300}, "sensors/deck")
    rig.step(AIR)
    assert last(rig, "main")["setpoints"] == {"ventilation": 1}
    assert "more fresh air for deck" in last(rig, "hall")["reason"]
    assert last(rig, "cold")["setpoints"] is None


def test_stale_sensors_in_one_zone_release_the_plant_that_it_shares(tmp_path):
    rig = Rig(tmp_path, now=NOON + 10, **shared_config())
    rig.step(AIR)
    assert last(rig, "hall")["setpoints"]
    assert (last(rig, "main")["setpoints"], last(rig, "main")["reason"]) == (
        None,
        "deck: stale sensors: temperature",
    )


def test_plant_that_serves_a_zone_in_shadow_mode_gets_a_plan_and_no_command(tmp_path):
    rig = rig_with_model(tmp_path, deck='mode = "shadow"')
    rig.tick()
    assert [topic for topic in rig.published if topic.endswith("command")] == ["stations/qinghe/hall/command"]
    assert last(rig, "main", "plan")["mode"] == "shadow"
    assert any("main takes no commands" in finding.text for finding in findings(rig.config))


def test_a_reset_that_is_not_obeyed_raises_an_alarm_at_its_place(tmp_path):
    rig, seen = rig_with_model(tmp_path), []
    rig.tick()
    for changes in [{}] * 2 + [{"cold": {"chilled_water_setpoint": 15}}] * 3 + [{}]:
        step(rig, **changes)
        seen.append(
            [
                (each.kind, each.place)
                for report in rig.reports.values()
                for each in report.status.alarm_details
            ]
        )
    assert seen == [[]] * 4 + [[("readback-mismatch", "cold")], []]


def test_after_a_release_a_reset_moves_from_what_the_plant_reads_back(tmp_path):
    rig = rig_with_model(tmp_path, deck=FIRE)
    rig.send(b"0", "fire")
    rig.tick()
    rig.send(b"1", "fire")
    for state in (b"1", b"1", b"0"):
        rig.send(state, "fire")
        step(rig, main={"supply_setpoint": 19.5, "ventilation": 0.3})
    assert last(rig, "main")["setpoints"]["supply_setpoint"] >= 18.5


@pytest.mark.parametrize(
    "damage", [{"planner": {"baseline": {"time": "then"}}}, {"alarms": 3, "later_key": 1}]
)
def test_a_damaged_part_of_the_saved_state_costs_only_itself(tmp_path, damage):
    rig = rig_with_model(tmp_path)
    rig.tick()
    saved = json.loads(rig.gateway.store.state("bill/plant").control)
    assert "warm_start" not in saved["planner"]
    saved["planner"]["peaks"]["period_start"] = 7
    spoilt = saved | damage | {"planner": saved["planner"] | damage.get("planner", {})}
    with closing(sqlite3.connect(rig.gateway.store.database.path)) as sql, sql:
        sql.execute("UPDATE states SET control = ? WHERE place = 'bill/plant'", [json.dumps(spoilt)])
        sql.execute("UPDATE states SET control = '{' WHERE place = 'deck'")
    rig.restart()
    control = rig.gateway.runners[-1]._state.control
    assert (control.plant.resets, control.plant.planner.peaks.period_start) == (saved["resets"], 7)
    assert control.zones["hall"].command and not control.zones["deck"].command
    assert rig.gateway.runners[-1]._state.combiner.issued.max() == NOON // STEP_S
    step(rig)
    assert last(rig, "hall", "plan")["planner"] == "optimiser"


def test_the_outlook_reaches_the_plan_and_its_sun_is_kept_until_a_sensor_measures_it(tmp_path):
    rig = rig_with_model(tmp_path, extra='topic = "forecast"')
    rig.tick()
    assert last(rig, "hall", "plan")["weather"]["outdoor_temperature"] == "forecast"
    rig.send(
        {"start": NOON - 3_600, "step_s": 3_600, "temperature": [30] * 30, "irradiance": [600] * 30},
        "forecast",
    )
    for changes in ({}, {"weather": {"irradiance": 100}}, {}):
        step(rig, **changes)
    assert last(rig, "main", "plan")["weather"]["outdoor_temperature"] == "pushed"
    sun = read_history(rig.config.station.state_dir, "weather", STEP_S)["irradiance"]
    np.testing.assert_array_equal(sun[-4:], [np.nan, 600, 100, np.nan])


def test_readings_that_come_late_are_estimated_as_if_they_had_been_on_time(tmp_path):
    prompt, late = (
        rig_with_model(tmp_path / "prompt"),
        Rig(tmp_path / "late", now=NOON - 890, step_s=STEP_S, **shared_config(**RESETS)),
    )
    serve_model(tmp_path / "late", nameplate_model(late.config, readings()), "bill")
    late.tick()
    late.clock.advance(880)
    for place, window in readings().items():
        late.send(json.dumps(stamped(window, MONDAY, NOON)).encode(), f"sensors/{place}")
    late.clock.advance(20)
    loads = [
        rig.tick() and rig.gateway.runners[-1]._state.estimates.series["hall"]["co2_load"]
        for rig in (prompt, late)
    ]
    assert np.isfinite(loads[1]).sum() > 100
    np.testing.assert_array_equal(*loads)


def test_sniff_names_the_place_that_reads_a_message(tmp_path):
    sniffer = Sniffer(load_config(write_shared_config(tmp_path)))
    assert "main: supply_setpoint 14" in "".join(
        sniffer.describe("sensors/main", b'{"supply_setpoint": 14}', False)
    )
