"""A simulated waiting hall: balances of heat, moisture, CO2 and dust, and a plant that obeys set-points."""

import math
from statistics import fmean

import numpy as np

from edge_agent.control.settings import Plant
from edge_agent.messages import Setpoints
from training.simulation.surroundings import DAY_MINUTES, Surroundings

Reading = dict[str, float]

STEP_MINUTES = 5
OPENS, CLOSES = 6 * 60, 23 * 60
AIR_KG_M3, AIR_KJ_KG_K, VAPOUR_KJ_KG = 1.2, 1.006, 2_450
# Seats, shops and the like follow the air closely; the structure follows within a day.
ROOM_KJ_K, STRUCTURE_KJ_K = 160_000, 1_500_000
ENVELOPE_KW_K, STRUCTURE_KW_K = 4.5, 22
LIGHTS_KW, SUN_KW = 45, 70
PERSON_KW, PERSON_VAPOUR_KG_S, PERSON_CO2_M3_S, PERSON_DUST_UG_S = 0.075, 2.2e-5, 5e-6, 0.12
LEAKAGE_M3_S, OUTDOOR_CO2_PPM = 1.5, 420
COIL_C, COIL_MOISTURE, THERMOSTAT_S = 13, 0.0093, 300
FILTER_PASSES, SETTLING_M3_S = 0.6, 3
SENSOR_NOISE = {"temperature": 0.03, "humidity": 0.2, "co2": 5, "pm25": 0.4, "pm10": 0.8}


class Hall:
    def __init__(self, plant: Plant, surroundings: Surroundings, seed: int) -> None:
        assert (
            plant.volume_m3 and plant.airflow_m3s and plant.fan_kw and plant.cooling_kw and plant.heating_kw
        )
        self._volume, self._airflow, self._fan_kw = plant.volume_m3, plant.airflow_m3s, plant.fan_kw
        self._cooling_kw, self._heating_kw, self._cop = plant.cooling_kw, plant.heating_kw, plant.cop
        self._around, self._random = surroundings, np.random.default_rng(seed)
        self.minute = 0
        self._air = self._structure = 26.0
        self._moisture, self._co2, self._dust = 0.011, 450.0, 15.0

    def step(self, setpoints: Setpoints) -> Reading:
        """Run for five minutes, and return what the sensors, the gates and the meter say of them."""
        minutes = [self._run_a_minute(setpoints) for _ in range(STEP_MINUTES)]
        reading = {name: fmean(minute[name] for minute in minutes) for name in minutes[0]}
        reading["passengers"] *= STEP_MINUTES
        for name, size in SENSOR_NOISE.items():
            reading[name] = max(0, reading[name] + self._random.normal(0, size))
        return {name: round(float(value), 2) for name, value in reading.items()} | setpoints.model_dump()

    def _run_a_minute(self, setpoints: Setpoints) -> Reading:
        around, now = self._around, self.minute
        outdoors, people = float(around.temperature[now]), float(around.people[now])
        outdoor_moisture = _saturated(float(around.dew_point[now]))
        fan_m3_s = setpoints.ventilation * self._airflow
        fresh_m3_s = fan_m3_s + LEAKAGE_M3_S

        heat_kw = self._exchange_heat(setpoints, outdoors, people, fresh_m3_s)
        dried_kg_s = self._exchange_moisture(outdoor_moisture, people, fresh_m3_s, max(0, -heat_kw))
        share = 60 / self._volume
        self._co2 += share * (1e6 * PERSON_CO2_M3_S * people + fresh_m3_s * (OUTDOOR_CO2_PPM - self._co2))
        let_in = float(around.pm25[now]) * (FILTER_PASSES * fan_m3_s + LEAKAGE_M3_S)
        self._dust += share * (PERSON_DUST_UG_S * people + let_in - (fresh_m3_s + SETTLING_M3_S) * self._dust)

        cop = self._cop * (1 - 0.02 * (outdoors - 28))
        self.minute += 1
        return {
            "temperature": self._air,
            "humidity": min(100, 100 * self._moisture / _saturated(self._air)),
            "co2": self._co2,
            "pm25": self._dust,
            "pm10": 1.5 * self._dust + people / 80,
            "passengers": float(around.entries[now]),
            "outdoor_temperature": outdoors,
            "outdoor_humidity": 100 * outdoor_moisture / _saturated(outdoors),
            "outdoor_pm25": float(around.pm25[now]),
            "power_kw": (abs(heat_kw) + VAPOUR_KJ_KG * dried_kg_s) / cop
            + self._fan_kw * setpoints.ventilation**2.5,
        }

    def _exchange_heat(
        self, setpoints: Setpoints, outdoors: float, people: float, fresh_m3_s: float
    ) -> float:
        """Returns the plant's sensible heat, which is negative when it cools."""
        sun_kw = SUN_KW * float(self._around.sun[self.minute])
        lights_kw = LIGHTS_KW * (1 if OPENS <= self.minute % DAY_MINUTES < CLOSES else 0.2)
        stored_kw = STRUCTURE_KW_K * (self._air - self._structure)
        outdoor_kw = (ENVELOPE_KW_K + fresh_m3_s * AIR_KG_M3 * AIR_KJ_KG_K) * (outdoors - self._air)
        gain_kw = PERSON_KW * people + lights_kw + sun_kw / 2 + outdoor_kw - stored_kw

        def needed_kw(setpoint: float) -> float:
            return ROOM_KJ_K * (setpoint - self._air) / THERMOSTAT_S - gain_kw

        heating_kw = min(max(needed_kw(setpoints.heating_setpoint), 0), self._heating_kw)
        cooling_kw = min(max(-needed_kw(setpoints.cooling_setpoint), 0), 0.7 * self._cooling_kw)
        self._air += 60 * (gain_kw + heating_kw - cooling_kw) / ROOM_KJ_K
        self._structure += 60 * (stored_kw + sun_kw / 2) / STRUCTURE_KJ_K
        return heating_kw - cooling_kw

    def _exchange_moisture(
        self, outdoors: float, people: float, fresh_m3_s: float, cooling_kw: float
    ) -> float:
        """Returns what condenses on the cooling coil."""
        coil_kg_s = cooling_kw / (AIR_KJ_KG_K * max(self._air - COIL_C, 1))
        dried_kg_s = coil_kg_s * max(0, self._moisture - COIL_MOISTURE)
        gain_kg_s = PERSON_VAPOUR_KG_S * people + fresh_m3_s * AIR_KG_M3 * (outdoors - self._moisture)
        self._moisture += 60 * (gain_kg_s - dried_kg_s) / (self._volume * AIR_KG_M3)
        return dried_kg_s


def _saturated(celsius: float) -> float:
    """Kilograms of vapour in a kilogram of saturated air, by the Magnus formula."""
    pascals = 610.94 * math.exp(17.625 * celsius / (celsius + 243.04))
    return 0.622 * pascals / (101_325 - pascals)
