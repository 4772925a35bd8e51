"""The cheapest way through the blocks ahead, as a linear programme about a simulated path.

Products such as airflow × temperature are replaced by their tangents on that path. Comfort limits
are soft, so a plan always exists; their prices scale with the zone's size and tariff.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edge_agent.building.parameters import MIN_COIL_DROP_K, DustName
from edge_agent.building.psychrometrics import LATENT_K_PER_G, dew_point, water
from edge_agent.building.simulator import Moment
from edge_agent.control.mpc.humidity_budget import MUGGY_MARGIN_K
from edge_agent.control.mpc.inputs import Situation
from edge_agent.control.mpc.programme import Programme, Terms, Variable
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.channels import CHANNELS

# In units of what it costs, at the mean price, to warm the zone's air by 1 K with a resistor.
MISSING_HEAT_PRICE = 40.0  # for each such kelvin that the plant cannot give
CO2_PRICE = 1.0  # a ppm·h
DUST_PRICE = 4.0  # an hour at twice the limit
MUGGY_PRICE, MUGGY_OVERDRAFT_PRICE = 0.1, 12.0  # a K·h within its allowance, and beyond it
FAN_KNOTS = np.array([-1, -0.15, -0.04, 0.04, 0.15, 0.35, 1])  # about the path's ventilation
IDLE_K_PER_H = 0.3  # less heat than this, for the zone's air, is no reason to move a set-point
STORING_K, MIN_WETNESS = 4.0, 0.25
DUST_SIGMAS = 2.0
DUST_WATCHED = 0.6  # dust below this share of its limit is left out, for speed


@dataclass(frozen=True)
class Solution:
    temperature: Floats
    ventilation: Floats
    plant_heat: Floats
    co2: Floats
    water: Floats
    dusty: Floats  # how far dust is over its limit, as a share of it; negative if under
    working: Floats  # 1 while heating, -1 while cooling, or 0
    flat_out: Flags


class Coil(NamedTuple):
    """The water that cooling removes, in kW × (g/kg) / K, as a linear function."""

    per_kw: Floats
    per_water: Floats
    per_kelvin: Floats
    rest: Floats


class Economics:
    def __init__(self, now: Situation, path: list[Moment], muggy_allowance_kh: float) -> None:
        self.now, self.model, self.hours = now, now.model, now.horizon.hours
        self.programme = Programme(self.hours.size)
        self.temperatures, _, self.co2s, self.waters, self.airflows, self.plant_heat = np.array(path).T
        self.exchange = now.model.air.changes * self.airflows + now.leakage
        # Costs are counted in the unit above. Free hours keep a token price, so nothing is wasted in them.
        mean_price = float(np.average(now.horizon.price, weights=self.hours)) or 1.0
        self.per_kw = (
            self.hours * np.maximum(now.horizon.price / mean_price, 0.01) / now.model.heat.air_kwh_per_k
        )
        self.open_hours = self.hours * now.horizon.schedule.is_open
        self.idle_kw = IDLE_K_PER_H * now.model.heat.air_kwh_per_k
        self.allowance_kh = muggy_allowance_kh

    def solve(self) -> Solution:
        programme, zeros = self.programme, np.zeros(self.hours.size)
        ventilation = self._fan()
        temperature, heating, cooling = self._plant()
        self._heat(ventilation, temperature, heating, cooling)
        co2 = self._co2(ventilation) if self.model.co2 else None
        moisture = self._water(ventilation, temperature, cooling) if self.model.moisture else None
        dusts = [dust for name in self.model.dust if (dust := self._dust(name, ventilation))]
        programme.solve()
        plant_heat = programme[heating] - programme[cooling]
        return Solution(
            programme[temperature],
            programme[ventilation],
            plant_heat,
            programme[co2] if co2 else zeros,
            programme[moisture] if moisture else zeros,
            np.max([zeros - 1, *(programme[dust] / most - 1 for dust, most in dusts)], axis=0),
            np.sign(plant_heat) * (np.abs(plant_heat) > self.idle_kw),
            programme.at_most(heating) | programme.at_most(cooling),
        )

    def _fan(self) -> Variable:
        """The fan's curve as chords, which are shortest near the path."""
        ahead = self.now.outlook
        knots = (self.airflows + FAN_KNOTS[:, None]).clip(
            ahead.ventilation_min, np.maximum(ahead.ventilation_max, ahead.ventilation_min)
        )
        widths = np.diff(knots, axis=0)
        slopes = np.diff(self.model.machines.fan(knots), axis=0) / np.maximum(widths, 1e-9) * self.per_kw
        rest = [(0.0, width, slope) for width, slope in zip(widths[1:], slopes[1:], strict=True)]
        return self.programme.variable((knots[0], knots[1], slopes[0]), *rest)

    @cached_property
    def _coil(self) -> Coil:
        machines, cooled = self.model.machines, np.maximum(-self.plant_heat, 0)
        drop = np.maximum(self.temperatures - machines.coil_c, MIN_COIL_DROP_K)
        wetness = np.maximum(self.waters - machines.coil_water, 0) / drop
        per_water = (wetness > 0) * cooled / drop
        per_kelvin = -wetness * per_water * (drop > MIN_COIL_DROP_K)
        # A closed zone soon dries out. The tangent of a resting coil misses that, and would never start it.
        running = (cooled / (STORING_K * self.model.heat.mass_kw_per_k)).clip(MIN_WETNESS, 1)
        per_kw = wetness * np.where(self.now.horizon.schedule.is_open, 1, running)
        rest = (wetness - per_kw) * cooled - per_water * self.waters - per_kelvin * self.temperatures
        return Coil(per_kw, per_water, per_kelvin, rest)

    def _plant(self) -> tuple[Variable, Variable, Variable]:
        """The temperature, heating and cooling, with their bounds and prices."""
        now, ahead, (per_kw, _, per_kelvin, _) = self.now, self.now.outlook, self._coil
        heating_cop, cooling_cop = self.model.machines.cops(ahead.outdoor)
        cooling_price, latent = self.per_kw / cooling_cop, 1 + LATENT_K_PER_G * per_kw
        # The plant's reach bounds the temperature only where it is at work; the weather may go further.
        (low, high), (coldest, warmest) = now.band.T, now.plant_reach
        cooled, heated = self.plant_heat < -self.idle_kw, self.plant_heat > self.idle_kw
        low, high = np.where(cooled, coldest, low), np.where(heated, warmest, high)
        may_cool, may_heat = cooled | (self.temperatures >= coldest), heated | (self.temperatures <= warmest)
        # A thermostat cannot reheat, so the plan must not dry the air that way.
        may_heat &= ~cooled & (ahead.outdoor_water < water(now.settings.limits.dew_point_c))
        return (
            self.programme.variable((low, high, cooling_price * LATENT_K_PER_G * per_kelvin)),
            self.programme.variable((0, ahead.heating_max * may_heat, self.per_kw / heating_cop)),
            self.programme.variable((0, ahead.cooling_max * may_cool / latent, cooling_price * latent)),
        )

    def _heat(
        self, ventilation: Variable, temperature: Variable, heating: Variable, cooling: Variable
    ) -> None:
        now, heat, programme, outdoor = self.now, self.model.heat, self.programme, self.now.outlook.outdoor
        missing = self.hours * MISSING_HEAT_PRICE / heat.air_kwh_per_k
        shortfall = programme.variable((0, np.inf, missing), (-np.inf, 0, -missing))
        mass = programme.variable((-np.inf, np.inf, 0))
        outward = heat.envelope_kw_per_k + heat.air_kwh_per_k * self.exchange
        vented = heat.air_kwh_per_k * self.model.air.changes * (self.temperatures - outdoor)
        # Air that is too damp for free cooling earns no credit for being cool.
        vented = np.where(now.may_free_cool(self.temperatures), vented, np.minimum(vented, 0))
        flows: Terms = [(temperature, outward + heat.mass_kw_per_k), (mass, -heat.mass_kw_per_k)]
        flows += [(ventilation, vented), (heating, -1), (cooling, 1), (shortfall, 1)]
        gains = now.outlook.heat_load + outward * outdoor + vented * self.airflows
        inertia = heat.air_kwh_per_k * heat.furnishing / self.hours
        programme.balance(temperature, now.hall.temperature, inertia, flows, gains)
        share = heat.mass_outdoor_share
        follows: Terms = [(mass, 1), (temperature, share - 1)]
        programme.balance(mass, now.hall.mass, heat.mass_lag_h / self.hours, follows, share * outdoor)

    def _co2(self, ventilation: Variable) -> Variable:
        most = np.minimum(self.now.co2_max, CHANNELS["co2"].high)
        co2 = self.programme.variable((-np.inf, most, 0), (0, np.inf, CO2_PRICE * self.hours))
        vented = self.model.air.changes * self.co2s
        gains = self.now.outlook.crowd + vented * self.airflows
        self.programme.balance(
            co2, self.now.hall.co2, 1 / self.hours, [(co2, self.exchange), (ventilation, vented)], gains
        )
        return co2

    def _water(self, ventilation: Variable, temperature: Variable, cooling: Variable) -> Variable:
        now, programme, size = self.now, self.programme, self.model.heat.air_kwh_per_k
        outdoor, (per_kw, per_water, per_kelvin, rest) = now.outlook.outdoor_water, self._coil
        price = self.per_kw / self.model.machines.cops(now.outlook.outdoor)[1] * LATENT_K_PER_G * per_water
        most = float(water(now.settings.limits.dew_point_c - MUGGY_MARGIN_K))
        kelvin_hours = self.open_hours * (dew_point(most + 3) - dew_point(most)) / 3
        moisture = programme.variable((-np.inf, most, price), (0, np.inf, price + MUGGY_PRICE * kelvin_hours))
        vented = self.model.air.changes * (self.waters - outdoor)
        flows: Terms = [
            (moisture, self.exchange + per_water / size),
            (ventilation, vented),
            (cooling, per_kw / size),
            (temperature, per_kelvin / size),
        ]
        tangent = vented * self.airflows - rest / size
        programme.balance(
            moisture,
            now.hall.water,
            1 / self.hours,
            flows,
            now.water_load + self.exchange * outdoor + tangent,
        )
        overdraft = programme.variable(
            (0, np.where(np.arange(self.hours.size), 0, np.inf), MUGGY_OVERDRAFT_PRICE)
        )
        programme.total([(moisture.columns[1], kelvin_hours), (overdraft.columns[0], -1)], self.allowance_kh)
        return moisture

    def _dust(self, name: DustName, ventilation: Variable) -> tuple[Variable, float] | None:
        now, dust, air = self.now, self.model.dust[name], self.model.air
        limit: float = getattr(now.settings.limits, name)
        outdoor = now.outlook.outdoor_dust if dust.follows_outdoor else 1.0
        level, missed = now.dust(name)
        gains = outdoor * dust.leak_share * now.leakage + dust.crowd * now.outlook.crowd + missed
        supplied, loss = outdoor * dust.supply_share * air.changes, self.exchange + dust.settling
        levels = [level]
        for hours, gain, rate in np.column_stack(
            [self.hours, gains + supplied * self.airflows, loss]
        ).tolist():
            levels.append((levels[-1] + hours * gain) / (1 + hours * rate))
        if max(*levels, float(np.max(supplied)) / air.changes) < DUST_WATCHED * limit:
            return None
        most = limit * max(1 - DUST_SIGMAS * dust.error, 0.7)
        variable = self.programme.variable(
            (-np.inf, most, 0), (0, np.inf, DUST_PRICE / limit * self.open_hours)
        )
        diluted = air.changes * np.array(levels[1:])
        flows = [(variable, loss), (ventilation, diluted - supplied)]
        self.programme.balance(variable, level, 1 / self.hours, flows, gains + diluted * self.airflows)
        return variable, most
