"""Many cheap simulated trials at once, each with its true saving.

A hall has air, surfaces and a heavy core, which is more than the building model has. Weather and crowds
wander from day to day. Clouds and a drifting efficiency are never measured. The stand-in for the agent stores
cold or heat at night, so it leaves some for the days after a switch. Each hall is also run with each side in
control all the time, which gives the truth.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from edge_agent.control.trial import Conduct, TrialSettings, draw
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.storage.trials import TrialRecord
from training.history.system import SystemHistory
from training.savings.trial_days import scheduled_days

MONDAY, DAYS_BEFORE, SUBSTEPS = 1_783_900_800, 14, 4
TARIFF = [0.4] * 7 + [0.7] * 3 + [1.0] * 12 + [0.7, 0.4]
SETTINGS = {
    "hours": {"daily": ["06:00-22:00"]},
    "bands": {"open": [19, 26]},
    "plant": {"volume_m3": 8000, "airflow_m3s": 0, "cooling_kw": 200, "heating_kw": 200},
    "tariff": {"per_kwh": TARIFF, "demand": [{"per_kw": 30}]},
}
AIR_KWH_PER_K, SURFACE_KWH_PER_K, ENVELOPE_KW_PER_K, SURFACE_KW_PER_K, CORE_KW_PER_K = 12, 60, 4, 20, 12


class Kind(NamedTuple):
    outdoor_c: float
    core_lag_h: float


@dataclass(frozen=True)
class Simulated:
    history: SystemHistory
    record: TrialRecord
    true_percent: float

    @property
    def days(self):
        return scheduled_days(self.record, "hall", self.history.span.start, self.history.span.end)


def wander(rng, shape, spread, memory):
    """Noise that forgets its past over `memory` values, along the first axis."""
    kept, values = 1 - 1 / memory, rng.normal(0, spread, shape)
    for index in range(1, len(values)):
        values[index] = kept * values[index - 1] + np.sqrt(1 - kept**2) * values[index]
    return values


def simulate(kind, count, seed, days=72, true_percent=None):
    """With `true_percent`, the agent's power is scaled so that it saves just that, whatever it stores."""
    rng, hours, began = np.random.default_rng(seed), 24 * (DAYS_BEFORE + days), MONDAY + DAYS_BEFORE * DAY_S
    times, hour, shape = MONDAY + 3600 * np.arange(hours), np.arange(hours)[:, None] % 24, (hours, count)
    trials = [draw(TrialSettings(seed=seed * 1000 + each), "UTC", began) for each in range(count)]
    on_trial, agents = (times >= began)[:, None], np.zeros(shape, bool)
    for index, trial in enumerate(trials):
        for day in trial.days(began, times[-1] + 1):
            agents[(times >= max(day.start, began)) & (times < day.end), index] = day.is_agents
    # The last axis but one: the trial, local control all the time, and the agent all the time.
    is_agents = np.stack(np.broadcast_arrays(agents, False, on_trial), axis=1)

    trend = rng.normal(0, 4, count) * np.linspace(-0.5, 0.5, hours)[:, None]
    outdoor = kind.outdoor_c + trend + wander(rng, shape, 3, 70) + 4 * np.sin((hour - 9) * np.pi / 12)
    is_open, at_night = (hour >= 6) & (hour < 22), (hour >= 1) & (hour < 5)
    usual = (
        900
        * is_open
        * (1.2 + np.sin((hour - 6) * np.pi / 5))
        * np.where(times // DAY_S % 7 // 2 == 1, 0.6, 1)[:, None]
    )
    entries = rng.poisson(usual * np.exp(wander(rng, shape, 0.15, 30)))
    sun_kw = 25 * np.sin((hour - 6) * np.pi / 12).clip(0) * (1 + wander(rng, shape, 0.4, 24)).clip(0.1)
    gains_kw = (6 + 12 * is_open + 0.015 * entries + sun_kw)[:, None]
    running, storing = ((hour >= 5) & (hour < 22))[:, None], is_agents & at_night[:, None]
    cooling = np.where(storing & (kind.outdoor_c > 15), 22.0, np.where(running, 26.0, 32.0))
    heating = np.where(storing & (kind.outdoor_c <= 15), 22.0, np.where(running, 19.0, 12.0))
    air, heat_kw = _run(kind, outdoor[:, None], gains_kw, heating, cooling)

    cop = np.where(heat_kw > 0, 3 + 0.06 * (outdoor[:, None] - 7), 3.4 - 0.08 * (outdoor[:, None] - 30))
    power_kw = (1 + np.abs(heat_kw) / cop.clip(1.5, 6)) * np.exp(wander(rng, shape, 0.03, 100))[:, None]
    _, local, agent = (power_kw * (np.take(TARIFF, hour) * on_trial)[:, None]).sum(axis=0)
    scale = np.full(count, 0.95) if true_percent is None else (1 - true_percent / 100) * local / agent
    series = {
        "temperature": air[:, 0] + rng.normal(0, 0.05, shape),
        "outdoor_temperature": outdoor + rng.normal(0, 0.2, shape),
        "passengers": entries.astype(float),
        "heating_setpoint": heating[:, 0],
        "cooling_setpoint": cooling[:, 0],
        "power_kw": power_kw[:, 0] * np.where(agents, scale, 1),
    }
    system = alone("hall", ControlSettings.model_validate(SETTINGS))
    for index, trial in enumerate(trials):
        window = Window(
            MONDAY, 3600, hours, {name: values[:, index].copy() for name, values in series.items()}
        )
        seconds = {("hall", day.start): {Conduct.FOLLOWED: DAY_S} for day in trial.days(began, window.end)}
        truth = 100 * (1 - scale[index] * agent[index] / local[index])
        yield Simulated(
            SystemHistory(system, Calendar(), {"hall": window}), TrialRecord([trial], seconds), truth
        )


def _run(kind, outdoor, gains_kw, heating, cooling):
    """Each hour's mean air temperature and mean heat from the plant."""
    air = surface = core = np.full(heating.shape[1:], np.clip(kind.outdoor_c, 18, 27))
    temperatures, heat_kw, step_h = np.zeros(heating.shape), np.zeros(heating.shape), 1 / SUBSTEPS
    for index in np.repeat(np.arange(len(heating)), SUBSTEPS):
        to_surface_kw, to_core_kw = SURFACE_KW_PER_K * (air - surface), CORE_KW_PER_K * (surface - core)
        free_kw = gains_kw[index] + ENVELOPE_KW_PER_K * (outdoor[index] - air) - to_surface_kw
        floating = air + free_kw * step_h / AIR_KWH_PER_K
        wanted_kw = (floating.clip(heating[index], cooling[index]) - floating) * AIR_KWH_PER_K / step_h
        given_kw = wanted_kw.clip(-200, 200)
        air = floating + given_kw * step_h / AIR_KWH_PER_K
        surface = surface + (to_surface_kw - to_core_kw) * step_h / SURFACE_KWH_PER_K
        core = core + (surface - core) * step_h / kind.core_lag_h
        temperatures[index] += air / SUBSTEPS
        heat_kw[index] += given_kw / SUBSTEPS
    return temperatures, heat_kw
