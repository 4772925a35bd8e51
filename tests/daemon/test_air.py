"""The air comes first, whatever the planner or the clock says. Everything runs through the daemon's rig."""

import json
import math
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.core.times import iso
from edge_agent.supervision.state import ZoneControl
from tests.bundles import serve_model
from tests.control import hall
from tests.offline import START, Rig

HOURS = 'mode = "active"\nhours.daily = ["06:00-22:00"]\n'
CLOSING, NOON, HOUR = START + 22 * 3600, START + 12 * 3600, 12
PLANT = {"heating_setpoint": 18, "cooling_setpoint": 26, "ventilation": 0.2}
MILD = {"temperature": 22, "humidity": 45, "co2": 600, "outdoor_temperature": 15, "outdoor_humidity": 50}


def rig_at(folder, now, zone=HOURS, **more):
    return Rig(folder, now=now + 10, timezone="UTC", zone=zone, **more)


def commands(rig, readings):
    return [rig.step(reading) and rig.commands[-1]["setpoints"] for reading in readings]


def noisy(steps, **reading):
    """Readings that differ from step to step, as a live sensor's do."""
    return [reading | {"co2": reading["co2"] + 7 * (index % 3)} for index in range(steps)]


def plan_of(rig):
    return json.loads(rig.reports["hall"].plan)


def with_model(folder, climate, now, zone=HOURS, **changes):
    model = hall.model_of(*climate)
    serve_model(
        folder, model.model_copy(update={"zones": {"hall": model.zones["hall"].model_copy(update=changes)}})
    )
    return rig_at(folder, now, zone)


@pytest.mark.parametrize("sign", [{"passengers": 40}, {"occupancy": 80}])
def test_a_counted_crowd_keeps_a_closed_zone_open_until_it_has_left(tmp_path, sign):
    rig = rig_at(tmp_path, CLOSING)
    assert commands(rig, noisy(3, **MILD, **sign))[-1] == PLANT
    assert commands(rig, noisy(7, **MILD, **dict.fromkeys(sign, 0)))[-1]["ventilation"] == 0


def test_a_cleaner_does_not_open_the_zone(tmp_path):
    sent = commands(rig_at(tmp_path, CLOSING), noisy(8, **MILD, passengers=2))
    assert {each["ventilation"] for each in sent} == {0}


def test_a_crowd_that_only_co2_shows_gets_air_and_the_zone_closes_after_it(tmp_path):
    rig, co2, levels = rig_at(tmp_path, CLOSING), 600.0, []
    for step in range(6 * HOUR):
        [sent] = commands(rig, [MILD | {"co2": co2}])
        co2 += 90 * (step < 3 * HOUR) - (0.3 * sent["ventilation"] + 0.01) * (co2 - 420)
        levels.append((co2, sent["cooling_setpoint"]))
    assert max(co2 for co2, _ in levels) < 1000
    assert {cooling for _, cooling in levels[HOUR : 3 * HOUR]} == {26}
    assert sent["ventilation"] == 0


def test_expected_passengers_open_a_closed_zone(tmp_path):
    (tmp_path / "late.csv").write_text(f"time,zone,passengers\n{iso(CLOSING + 3 * 3600)},hall,900\n")
    rig = rig_at(tmp_path, CLOSING, HOURS + 'expected_passengers = "late.csv"')
    sent = commands(rig, noisy(5 * HOUR, **MILD))
    assert [sent[hours * HOUR]["ventilation"] >= 0.2 for hours in (1, 3)] == [False, True]
    assert sent[-1]["ventilation"] == 0


def blind_model(climate, changes):
    """As fitted on a stuck sensor: it believes that the air stays fresh whatever the fan does."""
    crowd = hall.model_of(*climate).zones["hall"].crowd
    blind = crowd.model_copy(update={"per_count": 0, "load_error": 0, "load_memory_h": 4})
    return {"supply_changes": changes, "crowd": blind}


def test_a_model_that_cannot_see_the_crowd_does_not_keep_the_air_from_it(tmp_path):
    rig = with_model(tmp_path, hall.WINTER, NOON, **blind_model(hall.WINTER, 400))
    sent = commands(rig, noisy(HOUR, **MILD | PLANT | {"co2": 1800, "ventilation": 0.02}))
    assert (sent[-1]["ventilation"], plan_of(rig)["planner"]) == (1, "optimiser")


@settings(max_examples=25)
@given(
    st.integers(0, 287),
    st.sampled_from(["[]", '["06:00-22:00"]']),
    st.none() | st.floats(0.05, 500),
    st.floats(-30, 40),
    st.floats(0, 0.5),
    st.lists(st.integers(400, 2400), min_size=1, max_size=4),
)
def test_no_plan_model_or_schedule_gets_past_the_air_guard(step, hours, changes, outdoor, deadband, levels):
    zone = f'mode = "active"\nhours.daily = {hours}\nlimits.deadband_ventilation = {deadband}\n'
    with tempfile.TemporaryDirectory() as name:
        folder, now = Path(name), START + 300 * step
        if changes:
            rig = with_model(folder, hall.WINTER, now, zone, **blind_model(hall.WINTER, changes))
        else:
            rig = rig_at(folder, now, zone)
        sent = commands(rig, [MILD | PLANT | {"co2": co2, "outdoor_temperature": outdoor} for co2 in levels])
        rig.close()
    for command, co2 in zip(sent, levels, strict=True):
        assert command["ventilation"] >= min((co2 - 1000) / 200, 1) - 1e-9


@pytest.mark.parametrize("flat", [lambda step: 400, lambda step: 430 + 12 * math.sin(step * 2)])
def test_a_flat_co2_sensor_is_doubted_while_the_gates_count_a_crowd(tmp_path, flat):
    rig = rig_at(tmp_path, NOON)
    sent = commands(rig, [MILD | {"co2": flat(step), "passengers": 150} for step in range(HOUR + 2)])
    assert sent[-1]["ventilation"] >= 0.7
    commands(rig, [MILD | {"co2": flat(step), "passengers": 0} for step in range(2 * HOUR)])
    assert ["CO2 sensor" in alarm for alarm in rig.reports["hall"].status.alarms] == [True]
    assert commands(rig, noisy(3, **MILD, passengers=150))[-1]["ventilation"] == 0.2
    assert not rig.reports["hall"].status.alarms


def run_hall(rig, simulated, steps):
    """The rig drives the simulated hall, whose steps are three of the rig's."""
    sent = []
    for _ in range(steps):
        sent += commands(rig, [simulated.rows[-1] | {"passengers": simulated.rows[-1]["passengers"] / 3}] * 3)
        simulated.step(*sent[-1].values())
    return sent


@pytest.mark.parametrize("climate", [hall.WINTER, hall.HUMID])
def test_a_closed_zone_stores_no_further_than_the_open_band_or_the_dew_point(tmp_path, climate):
    prices = f"tariff.per_kwh = {[0.05] * 4 + [2.0] * 20}\n"
    simulated, cold = hall.commissioned(*climate), climate is hall.WINTER
    rig = with_model(tmp_path, climate, simulated.time, HOURS + prices + "bands.open = [18, 22]\n" * cold)
    sent = run_hall(rig, simulated, 22)
    assert plan_of(rig)["planner"] == "optimiser"
    heating, cooling = np.array([[each["heating_setpoint"], each["cooling_setpoint"]] for each in sent]).T
    assert heating.max() > 18 or cooling.min() < 26, "nothing was stored"
    assert heating.max() <= 22
    assert cooling.min() >= 22.3  # the humid climate's dew point is 22.3 °C


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize(
    ("outdoor_c", "humidity", "cools"), [(27, 100, False), (19.5, 100, False), (17, 50, True)]
)
def test_free_cooling_goes_by_enthalpy_and_dew_point(tmp_path, has_model, outdoor_c, humidity, cools):
    zone = 'mode = "active"\nbands.open = [18, 31]\nplant.cooling_kw = 1\nlimits.min_ventilation = 0.05\n'
    dry = {"co2": hall.model_of(*hall.MILD).zones["hall"].tracers["co2"]}
    rig = (
        with_model(tmp_path, hall.MILD, NOON, zone, tracers=dry)
        if has_model
        else rig_at(tmp_path, NOON, zone)
    )
    air = {"temperature": 31, "humidity": 35, "outdoor_temperature": outdoor_c, "outdoor_humidity": humidity}
    sent = commands(rig, noisy(4, **MILD | PLANT | air | {"cooling_setpoint": 31, "power_kw": 10}))
    assert (sent[-1]["ventilation"] > 0.15) == cools


def test_in_frost_only_co2_brings_in_air_beyond_the_mixed_air_limit(tmp_path):
    rig = rig_at(tmp_path, NOON)
    frost = MILD | {"temperature": 26, "outdoor_temperature": -20, "pm25": 70, "outdoor_pm25": 5}
    share = commands(rig, [frost])[0]["ventilation"]
    assert share * -20 + (1 - share) * 26 >= 6.8
    assert commands(rig, [frost | {"co2": 1020}])[0]["ventilation"] == 1


@pytest.mark.parametrize(
    ("reading", "word"),
    [
        ({"temperature": 4}, "cold"),
        ({"temperature": 36}, "warm"),
        ({"co2": 4000}, "CO2"),
        ({"pm25": 400}, "dust"),
    ],
)
@pytest.mark.parametrize(("step_s", "steps"), [(60, 2), (300, 2), (900, 1)])
def test_bad_air_raises_one_alarm_that_ends_with_it(tmp_path, reading, word, step_s, steps):
    rig, good = rig_at(tmp_path, NOON, 'hours.daily = ["06:00-22:00"]', step_s=step_s), MILD | {"pm25": 10}
    seen = [rig.step(good | reading).status.alarms for _ in range(steps + 1)]
    assert [len(alarms) for alarms in seen] == [0] * (steps - 1) + [1, 1]
    assert word in seen[-1][0]
    assert not [rig.step(good).status.alarms for _ in range(3)][-1]


def test_a_healthy_day_raises_no_alarm_and_a_lasting_fall_back_does(tmp_path):
    simulated = hall.commissioned(*hall.WINTER).run(2 / 24)
    rig = with_model(tmp_path, hall.WINTER, simulated.time)
    for _ in range(32):
        run_hall(rig, simulated, 1)
        assert not rig.reports["hall"].status.alarms
    blind = {name: value for name, value in MILD.items() if name != "outdoor_temperature"}
    for reading in noisy(HOUR + 1, **blind):
        rig.step(reading | rig.commands[-1]["setpoints"])
    [alarm] = rig.reports["hall"].status.alarms
    assert "the rule plans" in alarm and "outdoor_temperature" in alarm


def test_a_fault_in_the_optimiser_is_reported_as_what_it_is(tmp_path, monkeypatch):
    def broken(*_):
        raise ValueError("shapes do not match")

    monkeypatch.setattr("highspy.Highs.run", broken)
    rig = with_model(tmp_path, hall.WINTER, NOON)
    assert commands(rig, noisy(3, **MILD | PLANT))[-1]
    assert "shapes do not match" in rig.reports["hall"].status.alarms[0]


def test_a_co2_sensor_taken_out_of_the_config_is_not_waited_for(tmp_path):
    rig = rig_at(tmp_path, NOON, extra='[[zones.hall.sensors]]\ntopic = "co2"')
    rig.send({"co2": 600}, "co2")
    assert commands(rig, [{"temperature": 21}] * 5)[-1] is None
    rig = rig_at(tmp_path, rig.clock.now() - 10)
    assert commands(rig, [{"temperature": 21}])[0]["ventilation"] == 0.7


def test_a_release_noted_while_a_cycle_starts_is_not_lost(tmp_path, monkeypatch):
    rig = rig_at(tmp_path, NOON)
    commands(rig, [MILD | {"co2": 600}])
    runner, release, seen = rig.gateway.runners[0], ZoneControl.released, []

    def racing(control):
        if not seen:
            runner.note_release("hall")  # as the main thread might, at the worst moment
        seen.append(control)
        return release(control)

    monkeypatch.setattr(ZoneControl, "released", racing)
    runner.note_release("hall")
    commands(rig, [MILD, MILD])
    assert len(seen) == 2
