"""A small simulated hall. Its physics is richer than the building model's, and integrated otherwise."""

import math
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import numpy as np

from edge_agent.building.parameters import BuildingModel
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.cycle import ServedSystem, State, cycle
from edge_agent.supervision.zone_watch import ZoneInputs
from tests.bundles import cached
from training.history.system import SystemHistory
from training.identification.identify import identify

ZONE = "hall"
MONDAY = 1_783_900_800  # 2026-07-13T00:00Z
STEP_S, SUBSTEPS = 900, 6
VOLUME_M3, AIRFLOW_M3S, FAN_KW, PLANT_KW = 5000, 5.5, 9.0, 160
AIR_KWH_PER_K, MASS_KW_PER_K, COP = VOLUME_M3 * 1.2 / 3600, 4.0, 3.4
TARIFF = [0.3] * 8 + [1.0] * 14 + [0.3] * 2
OPENS, CLOSES, BAND = 6, 22, (19.0, 25.0)
WINTER, HUMID, MILD = (0, 2.0), (29, 17.0), (17, 6.0)  # mean outdoor temperature and water
NOISE = {"temperature": 0.04, "humidity": 0.4, "co2": 8, "pm25": 0.7, "power_kw": 0.05}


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


def saturated(temperature):
    return 3.8 * math.exp(17.4 * temperature / (240 + temperature))


@dataclass
class Hall:
    outdoor_mean: float
    outdoor_humidity_ratio: float = 3.0
    outdoor_pm25: float = 15.0
    extra_entries: dict = field(default_factory=dict)  # by the step's start

    def __post_init__(self):
        self.rng, self.time, self.rows = np.random.default_rng(1), MONDAY, []
        self.air = self.surface = self.core = min(max(self.outdoor_mean, BAND[0]), BAND[1])
        self.co2, self.water, self.pm25, self.people = 420.0, self.outdoor_humidity_ratio, 10.0, 0.0

    @property
    def hour(self):
        return self.time % DAY_S / 3600

    def local_control(self, shifted=False):
        """Band edges and demand control. `shifted` moves the set-points as the step test does."""
        if not OPENS - 1 <= self.hour < CLOSES:
            return 12.0, 32.0, 0.0
        shift = (0, 2, 0, 1, 0)[self.time // 14_400 % 5] * shifted
        return BAND[0] + shift, BAND[1] - shift, min(max((self.co2 - 800) / 200, 0.1), 1)

    def step(self, heating, cooling, ventilation):
        days = (self.time - MONDAY) / DAY_S
        outdoor = self.outdoor_mean + 5 * math.sin((self.hour - 9) / 12 * math.pi) + 2 * math.sin(days * 1.3)
        outdoor_pm25 = self.outdoor_pm25 * (1 + 0.4 * math.sin(days * 4.1))
        rush = sum(math.exp(-(((self.hour - peak) / 1.5) ** 2)) for peak in (8.5, 17.5))
        entries = self.rng.poisson((50 + 170 * rush) * self.rng.gamma(60, 1 / 60)) * (
            OPENS <= self.hour < CLOSES
        )
        entries += self.extra_entries.get(self.time, 0)
        states = [
            self._move(outdoor, outdoor_pm25, entries, heating, cooling, ventilation) for _ in range(SUBSTEPS)
        ]
        row = dict(zip(NOISE, np.mean(states, axis=0), strict=True))
        row |= {"outdoor_temperature": outdoor, "outdoor_pm25": outdoor_pm25, "passengers": entries}
        row |= {"outdoor_humidity": min(100 * self.outdoor_humidity_ratio / saturated(outdoor), 100)}
        row |= {"heating_setpoint": heating, "cooling_setpoint": cooling, "ventilation": ventilation}
        self.rows.append(row)
        self.time += STEP_S

    def _move(self, outdoor, outdoor_pm25, entries, heating, cooling, ventilation):
        dt = STEP_S / SUBSTEPS / 3600
        self.people += entries / SUBSTEPS - self.people * dt / 0.35
        fresh = ventilation * AIRFLOW_M3S * 3600 / VOLUME_M3
        changes, capacity = fresh + 0.2, 1.6 * AIR_KWH_PER_K
        to_mass = MASS_KW_PER_K * (self.air - self.surface)
        gains = 6 + 0.07 * self.people + 5 * max(math.sin((self.hour - 6) / 12 * math.pi), 0)
        free = (
            self.air
            + dt * (gains - to_mass + (0.4 + changes * AIR_KWH_PER_K) * (outdoor - self.air)) / capacity
        )
        heat = min(max((min(max(free, heating), cooling) - free) * capacity / dt, -PLANT_KW * 0.7), PLANT_KW)
        self.air = free + heat * dt / capacity
        inward = 25 * (self.surface - self.core)
        self.surface += dt * (to_mass - inward) / 25
        self.core += dt * (inward + 0.6 * (outdoor - self.core)) / 110
        passes = max(-heat, 0) / AIR_KWH_PER_K / max(self.air - 11, 3)
        dried = passes * max(self.water - 7.8, 0)
        self.water += dt * (
            self.people * 50 / VOLUME_M3 + changes * (self.outdoor_humidity_ratio - self.water) - dried
        )
        self.co2 += dt * (self.people * 19_000 / VOLUME_M3 - changes * (self.co2 - 420))
        self.pm25 += dt * (
            outdoor_pm25 * (0.7 * fresh + 0.2) + self.people * 0.04 - (changes + 0.6) * self.pm25
        )
        power = (abs(heat) + 2.45 * dried * AIR_KWH_PER_K) / COP + FAN_KW * ventilation**2.6 + 0.5
        return self.air, 100 * self.water / saturated(self.air), self.co2, self.pm25, power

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
    "tests/control/hall.py",
)


def commissioned(*climate):
    return Hall(*climate).run(HISTORY_DAYS, shifted=True)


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
