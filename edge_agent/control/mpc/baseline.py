"""A twin of the system under the rule, so that the plan can be held to doing no worse than the rule would.

The twin is simulated one step in each cycle, under the loads that the real zones met. Damp air and dust
often cannot be kept under their limits at all. So for each an account is kept of the zone's time over the
limit against the twin's, and the debt sets its price:

    price = base · 2^(debt / scale)

The twin also gives the peak that the meter would have had, for tariffs that say nothing of demand charges.
"""

import math
from collections.abc import Mapping

import numpy as np

from edge_agent.building.parameters import DUSTS, SLOW_EMITTER_H, TracerName
from edge_agent.building.psychrometrics import dew_point
from edge_agent.building.simulator import Controls, Stage, Thermostat, ZoneState, advance
from edge_agent.control import rule
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.nominal import at_stage
from edge_agent.core.arrays import clip, or_zero
from edge_agent.core.calendar import DAY_S
from edge_agent.core.schema import Strict
from edge_agent.forecasting.lookback import median

MEMORY_H = 168.0
MAX_GAP_S, MAX_PAUSE_S = (
    DAY_S // 2,
    30 * DAY_S,
)  # without a cycle: the twin starts afresh, and the accounts too
SCALE_SHARE = 0.012  # of the twin's own account
MIN_SCALE = {"humidity_ratio": 1.0, "pm25": 1.5, "pm10": 4.5}  # in K·h and in µg/m³·h
PRICE_RANGE = (1 / 16, 64.0)  # of the base
# Guideline 36's reset of supply air by the outdoor temperature, and water at its design temperature.
SUPPLY_RESET_C, WATER_C = ((16.0, 21.0), (18.0, 13.0)), 7.0
PEAK_MEMORY_H, PEAK_FADE_H = 0.15, 24 * 90.0


class Account(Strict):
    twin: float = 0  # the twin's time over the limit, fading with MEMORY_H
    debt: float = 0  # the real zone's, less that


class Baseline(Strict):
    time: int
    twins: dict[str, ZoneState]
    ventilation: dict[str, float]
    accounts: dict[str, dict[TracerName, Account]] = {}  # noqa: RUF012
    power_kw: float = 0  # on the meter, lately
    peak_kw: float = 0

    def price_factor(self, zone: str, tracer: TracerName) -> float:
        account = self.accounts.get(zone, {}).get(tracer, Account())
        doublings = account.debt / (SCALE_SHARE * account.twin + MIN_SCALE[tracer])
        return clip(2 ** clip(doublings, (-10, 10)), PRICE_RANGE)


def settle(inputs: MpcInputs, last: Baseline | None, in_control: bool) -> Baseline:
    """Book the step that has just ended. A plan that is only advice runs up no debt."""
    now, step_s = int(inputs.horizon.times[0]), inputs.horizon.step_s
    real = {name: _finite(state) for name, state in inputs.estimates.states.items()}
    ventilation = {name: float(np.ravel(value)[-1]) for name, value in inputs.read_back.ventilation.items()}
    if not (last and in_control and 0 <= now - last.time <= MAX_PAUSE_S and last.twins.keys() == real.keys()):
        return Baseline(time=now, twins=real, ventilation=ventilation, peak_kw=_measured_peak_kw(inputs))
    if now - last.time > MAX_GAP_S:  # the plant has been on its own control, as in a trial
        return last.model_copy(update={"time": now, "twins": real, "ventilation": ventilation})
    twins = {
        name: twin._replace(
            levels={each: twin.levels.get(each, level) for each, level in real[name].levels.items()}
        )
        for name, twin in last.twins.items()
    }
    stage = _last_stage(inputs)
    controls = _rule_controls(inputs, twins, ventilation | last.ventilation, stage)
    point = advance(inputs.model, twins, stage, controls)
    other_kw = or_zero(inputs.estimates.series[inputs.record.meter]["other_kw"][-1])
    power_kw = last.power_kw + (point.electric_kw + other_kw - last.power_kw) * stage.hours / (
        stage.hours + PEAK_MEMORY_H
    )
    return Baseline(
        time=now,
        twins={name: _finite(state) for name, state in point.states.items()},
        ventilation=dict(controls.ventilation),
        accounts={name: _accounts(inputs, name, last, real[name], point.zones[name].state) for name in real},
        power_kw=power_kw,
        peak_kw=max(last.peak_kw * math.exp(-step_s / 3600 / PEAK_FADE_H), power_kw),
    )


def _finite(state: ZoneState) -> ZoneState:
    levels = {name: round(float(level), 4) for name, level in state.levels.items() if math.isfinite(level)}
    return ZoneState(
        round(float(state.temperature), 4),
        round(float(state.mass), 4),
        round(float(state.emitter_kw), 3),
        levels,
    )


def _measured_peak_kw(inputs: MpcInputs) -> float:
    """The middle one of the last week's daily peaks, before the plan took over."""
    step_s = inputs.horizon.step_s
    steps, power_kw = (
        max(900 // step_s, 1),
        inputs.record.tail(7 * DAY_S // step_s).places[inputs.record.meter]["power_kw"],
    )
    means = np.convolve(power_kw, np.full(steps, 1 / steps), "same")
    daily = np.array([np.fmax.reduce(day) for day in np.array_split(means, 7) if day.size])
    return float(or_zero(median(daily)))


def _last_stage(inputs: MpcInputs) -> Stage:
    """The loads of the moment hold the model's error about storing, which cancels only over a day."""
    stage, day = at_stage(inputs.disturbances.stages, 0), DAY_S // inputs.horizon.step_s
    zones = {}
    for name, loads in stage.zones.items():
        residual = or_zero(inputs.estimates.series[name]["heat_residual"][-day:])
        zones[name] = loads._replace(heat_kw=loads.heat_kw - residual[-1] + residual.mean())
    return stage._replace(zones=zones)


def _rule_controls(
    inputs: MpcInputs, twins: Mapping[str, ZoneState], last: Mapping[str, float], stage: Stage
) -> Controls:
    model, step_s, now = inputs.model, inputs.horizon.step_s, inputs.horizon.times[:1]
    thermostats, ventilation = {}, dict.fromkeys(model.air_handlers, 0.0)
    for name, zone in inputs.zones.items():
        hours, limits = inputs.horizon.schedules[name], zone.settings.limits
        running = zone.timetable.is_open(now, step_s + rule.START_S)[0]
        low, high = (hours.open_band if running else hours.closed_band)[0].tolist()
        slow = model.zones[name].heating_lag_h >= SLOW_EMITTER_H
        thermostats[name] = Thermostat(*zone.held or (hours.open_band[0, 0] if slow else low, high))
        handler, co2 = model.zones[name].air_handler, twins[name].levels.get("co2")
        demand = limits.ventilation_without_co2
        if co2 is not None:
            demand = rule.settled(rule.co2_demand(co2, limits.co2_ppm), last[handler], step_s)
        if hours.is_open[0]:
            ventilation[handler] = max(ventilation[handler], clip(demand, (limits.min_ventilation, 1)))
    # What the plant's own resets would do cannot be seen while they are overwritten.
    supply = {
        name: float(
            np.interp(stage.outdoor_c, *SUPPLY_RESET_C)
            if settings.supply_range
            else inputs.read_back.supply_setpoint[name][-1]
        )
        for name, settings in inputs.system.air_handlers.items()
    }
    water = {
        name: WATER_C if settings.water_range else float(inputs.read_back.water_c[name][-1])
        for name, settings in inputs.system.chillers.items()
    }
    return Controls(thermostats, ventilation, supply, water)


def _accounts(
    inputs: MpcInputs, name: str, last: Baseline, real: ZoneState, twin: ZoneState
) -> dict[TracerName, Account]:
    limits, hours = inputs.zones[name].settings.limits, inputs.horizon.step_s / 3600
    open_hours, kept = hours * inputs.record.places[name]["is_open"][-1], math.exp(-hours / MEMORY_H)
    accounts = dict(last.accounts.get(name, {}))
    for tracer in real.levels.keys() - {"co2"}:
        levels = np.array([real.levels[tracer], twin.levels[tracer]])
        over = levels - getattr(limits, tracer) if tracer in DUSTS else dew_point(levels) - limits.dew_point_c
        own, twins = (or_zero(over).clip(0) * open_hours).tolist()
        before = accounts.get(tracer, Account())
        # Credit is capped, so that good days do not pay for a bad one.
        floor = math.log2(PRICE_RANGE[0]) * (SCALE_SHARE * before.twin + MIN_SCALE[tracer])
        accounts[tracer] = Account(
            twin=before.twin * kept + twins, debt=max(before.debt * kept + own - twins, floor)
        )
    return dict(sorted(accounts.items()))
