"""The simulated station as one small hall with plant of its own, in a climate that a test picks."""

import math
import pickle
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import numpy as np

from edge_agent.building.parameters import BuildingModel
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import WEATHER
from edge_agent.core.window import Window
from edge_agent.cycle import ServedSystem, State, cycle
from edge_agent.supervision.zone_watch import ZoneInputs
from tests.bundles import cached
from training.history.system import SystemHistory
from training.identification.identify import identify
from training.simulation.air import KWH_PER_M3_K, OUTDOOR_CO2_PPM, Air
from training.simulation.station import Station
from training.simulation.surroundings import Moment
from training.simulation.zone import Fabric

ZONE = "hall"
MONDAY = 1_783_900_800  # 2026-07-13T00:00Z
STEP_S, SUBSTEPS = 900, 6
VOLUME_M3, AIRFLOW_M3S, FAN_KW, PLANT_KW = 5000, 5.5, 9.0, 160
AIR_KWH_PER_K, MASS_KW_PER_K, COP = VOLUME_M3 * KWH_PER_M3_K, Fabric.surface_kw_per_k, 3.4
DWELL_H = 0.35
TARIFF = [0.3] * 8 + [1.0] * 14 + [0.3] * 2
OPENS, CLOSES, BAND = 6, 22, (19.0, 25.0)
WINTER, HUMID, MILD = (0, 2.0), (29, 17.0), (17, 6.0)  # mean outdoor temperature and water
NOISE = {"temperature": 0.04, "humidity": 0.4, "co2": 8, "pm25": 0.7, "power_kw": 0.05}
SETPOINTS = ("heating_setpoint", "cooling_setpoint", "ventilation")
CHANNELS = (*NOISE, "outdoor_temperature", "outdoor_pm25", "passengers", "outdoor_humidity", *SETPOINTS)


def settings(**changes):
    plant = {"volume_m3": VOLUME_M3, "airflow_m3s": AIRFLOW_M3S, "fan_kw": FAN_KW}
    given = {
        "mode": "active",
        "hours": {"daily": [f"{OPENS}:00-{CLOSES}:00"]},
        "bands": {"open": BAND},
        "limits": {"min_ventilation": 0.1},
        "plant": plant | {"cooling_kw": PLANT_KW, "heating_kw": PLANT_KW},
        "tariff": {"per_kwh": TARIFF},
    }
    return ControlSettings.model_validate(given | changes)


@dataclass
class Hall:
    outdoor_mean: float
    outdoor_humidity_ratio: float = 3.0
    outdoor_pm25: float = 15.0
    extra_entries: dict = field(default_factory=dict)  # by the step's start

    def __post_init__(self):
        self.rng, self.rows, self.people = np.random.default_rng(1), [], 0.0
        system = alone(ZONE, settings(plant=settings().plant.model_dump() | {"cop": COP}))
        air = Air(min(max(self.outdoor_mean, BAND[0]), BAND[1]), self.outdoor_humidity_ratio, 420.0, 10.0)
        self.station = Station(system, Calendar(), {ZONE: Fabric()}, self, MONDAY, STEP_S, air)

    @property
    def time(self):
        return self.station.time

    @property
    def hour(self):
        return self.time % DAY_S / 3600

    def moments(self, time, step_s):
        """The station's surroundings: waves of weather, and two rush hours."""
        days, hour = (time - MONDAY) / DAY_S, self.hour
        outdoor = Air(
            self.outdoor_mean + 5 * math.sin((hour - 9) / 12 * math.pi) + 2 * math.sin(days * 1.3),
            self.outdoor_humidity_ratio,
            OUTDOOR_CO2_PPM,
            self.outdoor_pm25 * (1 + 0.4 * math.sin(days * 4.1)),
        )
        rush = sum(math.exp(-(((hour - peak) / 1.5) ** 2)) for peak in (8.5, 17.5))
        entries = self.rng.poisson((50 + 170 * rush) * self.rng.gamma(60, 1 / 60)) * (OPENS <= hour < CLOSES)
        entries = (entries + self.extra_entries.get(time, 0)) / SUBSTEPS
        for _ in range(SUBSTEPS):
            self.people += entries - self.people * step_s / SUBSTEPS / 3600 / DWELL_H
            yield Moment(outdoor, max(math.sin((hour - 6) / 12 * math.pi), 0), self.people, entries)

    def local_control(self, shifted=False):
        """The station's own set-points. `shifted` moves them as a step test does."""
        heating, cooling, ventilation = map(self.station.local_setpoints()[ZONE].get, SETPOINTS)
        shift = (0, 2, 0, 1, 0)[self.time // 14_400 % 5] * (shifted and (heating, cooling) == BAND)
        return heating + shift, cooling - shift, ventilation

    def step(self, heating, cooling, ventilation):
        self.station.step({ZONE: dict(zip(SETPOINTS, (heating, cooling, ventilation), strict=True))})
        truth = self.station.truth[-1][ZONE] | self.station.truth[-1][WEATHER]
        self.rows.append({name: truth[name] for name in CHANNELS})

    def run(self, days, shifted=False):
        for _ in range(round(days * DAY_S / STEP_S)):
            self.step(*self.local_control(shifted))
        return self

    def truth(self, name, last_days):
        return np.array([row[name] for row in self.rows[-round(last_days * DAY_S / STEP_S) :]], float)

    def window(self):
        """The readings, with noise that stays the same as the history grows."""
        table = np.array([list(row.values()) for row in self.rows], float)
        noise = np.random.default_rng(2).normal(size=(len(table), len(NOISE))) * list(NOISE.values())
        table[:, : len(NOISE)] += noise
        return Window(MONDAY, STEP_S, len(table), dict(zip(self.rows[0], table.T.copy(), strict=True)))

    def follow(self, zone, days, expected=None):
        """Run under the cycle's commands, and return its decisions."""
        state, decisions = State(), []
        for _ in range(round(days * DAY_S / STEP_S)):
            ahead = expected and np.array([expected.get(self.time + i * STEP_S, np.nan) for i in range(96)])
            decision, state = decided(zone, state, self.window(), self.time, ahead)
            decisions.append(decision)
            self.step(*decision.command.temperatures, decision.command.ventilation)
        return decisions

    def cost(self, last_days):
        return self.truth("power_kw", last_days) @ np.tile(np.repeat(TARIFF, 3600 // STEP_S), last_days)


HISTORY_DAYS = 14
MODEL_SOURCES = (
    "edge_agent/building/*.py",
    "edge_agent/control/*.py",
    "edge_agent/core/*.py",
    "training/identification/*.py",
    "training/history/s*.py",
    "training/simulation/*.py",
    "tests/control/hall.py",
)


@cache
def _commissioned(climate):
    return pickle.dumps(Hall(*climate).run(HISTORY_DAYS, shifted=True))


def commissioned(*climate):
    return pickle.loads(_commissioned(climate))


def history_of(window, **changes):
    return SystemHistory(alone(ZONE, settings(**changes)), Calendar(), {ZONE: window})


def identified(window, **changes):
    history = history_of(window, **changes)
    return identify(history.system, history.record())


@cache
def model_of(*climate):
    def write(path):
        found = identified(commissioned(*climate).window())
        assert found.model, found.summary
        path.write_text(found.model.model_dump_json())

    return BuildingModel.model_validate_json(cached(f"hall-{climate}", MODEL_SOURCES, write).read_bytes())


def zone_with(model, **changes):
    """The hall with this model and the baseline's forecasts, which saves training a bundle."""
    return ServedSystem(alone(ZONE, settings(**changes)), Calendar(), STEP_S, model=model)


def decided(served, state, window, now, expected=None):
    """One cycle: the hall's decision together with its planner, and the next state."""
    outcome = cycle(served, state, {ZONE: window}, now, {ZONE: ZoneInputs(expected_passengers=expected)})
    return SimpleNamespace(
        **vars(outcome.decision.zones[ZONE]), planner=outcome.decision.planner
    ), outcome.state
