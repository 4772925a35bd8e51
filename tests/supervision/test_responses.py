"""What the daemon does about a fault. The rig commands the simulated hall."""

import json

import numpy as np
import pytest

from edge_agent.core.calendar import DAY_S
from edge_agent.messages import status_topic
from tests.bundles import serve_model
from tests.control import hall
from tests.control.hall import HUMID, STEP_S, WINTER
from tests.history.test_building_models import run
from tests.offline import Rig
from tests.shared_plant import VARIABLE_VOLUME, shared_config, stamped
from tests.supervision import faulty_hall as defects
from tests.supervision.faulty_hall import HEALTHY, FaultyHall
from training.cli import app

ZONE = f"""mode = "active"
hours.daily = ["{hall.OPENS}:00-{hall.CLOSES}:00"]
bands.open = {list(hall.BAND)}
limits.min_ventilation = 0.1
plant = {{ volume_m3 = {hall.VOLUME_M3}, airflow_m3s = {hall.AIRFLOW_M3S}, fan_kw = {hall.FAN_KW} }}
tariff.per_kwh = {hall.TARIFF}
"""


def alarms_of(rig):
    """As an operator's screen finds them on the status topic."""
    status = json.loads(rig.published[status_topic("qinghe")])
    holders = [*status["zones"].values(), *status["plant"].values()]
    return {(each["kind"], each["place"]): each for holder in holders for each in holder["alarm_details"]}


class Station:
    """The daemon takes the hall over at `hour`, with a day of its readings."""

    def __init__(self, folder, climate, hour, has_model=True, extra=""):
        self.hall = FaultyHall(climate).run(HEALTHY, hour / 24)
        if has_model:
            serve_model(folder, hall.model_of(*climate))
        now = self.hall.true.time
        self.rig = Rig(folder, now=now - 1, step_s=STEP_S, timezone="UTC", zone=ZONE, extra=extra)
        self._report(DAY_S)

    def _report(self, seconds):
        now = self.hall.true.time
        self.rig.clock.advance_to(now - 1)
        self.rig.send(json.dumps(stamped(self.hall.window(), now - seconds, now)).encode())
        self.rig.clock.advance(10)
        assert self.rig.tick()

    def run(self, defect, hours):
        for _ in range(round(hours * 3600 / STEP_S)):
            self.hall.step(defect, *map(self.rig.commands[-1]["setpoints"].get, hall.SETPOINTS))
            self._report(STEP_S)
        return alarms_of(self.rig)

    def skip(self, hours):
        """The healthy hall runs itself, and the daemon then catches up in one cycle."""
        self.hall.run(HEALTHY, hours / 24)
        self._report(hours * 3600)

    @property
    def planner(self):
        return self.rig.reports["hall"].status.planner


@pytest.mark.parametrize("has_model", [True, False])
def test_with_a_dead_co2_sensor_the_gate_counts_set_the_fresh_air(tmp_path, has_model):
    station = Station(tmp_path, WINTER, 6, has_model)
    assert station.run(defects.DEAD_CO2, 2.5).keys() == {("co2-sensor-dead", "hall")}
    station.rig.restart()
    assert station.run(defects.DEAD_CO2, 3.5).keys() == {("co2-sensor-dead", "hall")}
    assert station.hall.true.truth("co2", 3 / 24).max() < 1000
    rush, lull = station.hall.true.truth("ventilation", 3 / 24)[[0, -1]]
    assert rush > lull + 0.2 if has_model else min(rush, lull) >= 0.7
    assert station.planner == ("optimiser" if has_model else "rule")
    assert not station.run(HEALTHY, 1)


def test_an_overridden_zone_is_planned_around_until_the_operator_lets_go(tmp_path):
    station = Station(tmp_path, HUMID, 10)
    [(key, alarm)] = station.run(defects.OVERRIDE, 2).items()
    assert key == ("override", "hall") and "21 and 22.5" in alarm["evidence"]
    assert "kWh a day" in alarm["evidence"]
    assert station.planner == "optimiser"
    hours = json.loads(station.rig.reports["hall"].plan)["power"]["hours"]
    assert min(hour["plant_kw"] for hour in hours) > 3, "it expects the closed hall to be left uncooled"
    assert not station.run(HEALTHY, 0.5)


def test_the_rule_plans_while_the_plant_is_weak_and_the_optimiser_resumes_after_it(tmp_path):
    station = Station(tmp_path, HUMID, 10)
    alarm = station.run(defects.WEAK_PLANT, 6)["cooling-weak", "hall"]
    assert "over the cooling set-point" in alarm["evidence"] and "chilled water" in alarm["remedy"]
    assert station.planner == "rule: cooling-weak at hall"
    assert station.run(HEALTHY, 1).keys() == {("cooling-weak", "hall")}
    for _ in range(2):
        station.skip(22)
    assert (alarms_of(station.rig), station.planner) == ({}, "optimiser")


def test_the_forecast_stands_in_for_a_sunlit_sensor_and_training_hears_of_it(tmp_path):
    station = Station(tmp_path, HUMID, 9, extra='[weather]\ntopic = "forecast"')
    true = FaultyHall(HUMID).run(HEALTHY, 1).true.truth("outdoor_temperature", 2)
    station.rig.send(
        {"start": defects.ONSET - DAY_S, "step_s": STEP_S, "temperature": true.tolist()}, "forecast"
    )
    assert station.run(defects.SUNLIT, 3).keys() == {("outdoor-sensor-in-sun", "weather")}
    assert station.planner == "optimiser"
    # The readings alone would show it only after sunset.
    told = run(app, "diagnose", "--config", tmp_path / "station.toml", "--out", tmp_path / "faults.html")
    assert "Outdoor sensor in the sun: weather" in told and "over the forecast" in told


AIR = {"temperature": 24.8, "humidity": 50, "co2": 700, "heating_setpoint": 19, "cooling_setpoint": 25}
HANDLER = {"supply_air": 0.7, "outdoor_air": 0.2, "supply_setpoint": 14, "supply_temperature": 14.2}


@pytest.mark.parametrize(
    ("reading", "wanted"),
    [
        ({}, set()),
        ({"outdoor_air": 0.6}, {("damper-stuck", "main")}),
        ({"outdoor_air": 0.01}, {("damper-stuck", "main")}),
        ({"supply_temperature": 20}, {("cooling-weak", "cold")}),
        ({"supply_air": 0, "outdoor_air": 0, "supply_temperature": 25}, {("fan-failed", "main")}),
    ],
)
def test_an_air_handlers_own_sensors_name_its_fault_with_no_model(tmp_path, reading, wanted):
    config = shared_config(VARIABLE_VOLUME, hall="", deck="")
    rig = Rig(tmp_path, now=hall.MONDAY + 10 * 3600 + 10, step_s=STEP_S, **config)
    for noise in np.random.default_rng(0).normal(0, 0.02, 14):
        air = AIR | {"temperature": 24.8 + noise, "co2": 700 + 300 * noise}
        outdoors = {"outdoor_temperature": 33 + noise, "outdoor_humidity": 55}
        handler = HANDLER | {"ventilation": 0.2} | reading
        for place, values in {"hall": air, "deck": air, "weather": outdoors, "main": handler}.items():
            rig.send(values, f"sensors/{place}")
        rig.step()
    assert alarms_of(rig).keys() == wanted
