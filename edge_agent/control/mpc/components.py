"""What a zone and its plant add to the optimiser's problem: variables, balances and costs.

Costs are in the tariff's currency. Comfort limits are soft, so a plan always exists. Their prices are
multiples of `kelvin_cost`, so that they scale with the zone's size and tariff.
"""

import numpy as np

from edge_agent.building import equations
from edge_agent.building.parameters import DustName
from edge_agent.building.psychrometrics import dew_point, humidity_ratio
from edge_agent.building.simulator import TrajectoryPoint
from edge_agent.control.mpc.humidity_budget import DEW_POINT_MARGIN_K
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.programme import Affine, Piece, Programme
from edge_agent.core.arrays import Floats, Quantity
from edge_agent.core.channels import CHANNELS

# In units of `kelvin_cost`.
MISSING_HEAT_PRICE = 40.0  # for each such kelvin that the plant cannot give
CO2_PRICE = 1.0  # a ppm·h
DUST_PRICE = 4.0  # an hour at twice the limit
DEW_POINT_PRICE, DEW_POINT_OVERDRAFT_PRICE = 0.1, 12.0  # a K·h within its budget, and beyond it
FAN_KNOTS = np.array([-1, -0.15, -0.04, 0.04, 0.15, 0.35, 1])  # about the nominal ventilation
IDLE_K_PER_H = 0.3  # less heat than this, for the zone's air, is no reason to move a set-point
STORING_K, MIN_COIL_DUTY = 4.0, 0.25
DUST_SIGMAS = 2.0
DUST_WATCHED = 0.6  # dust below this share of its limit is left out, for speed
FREE = Piece(-np.inf, np.inf)


class ZoneComponent:
    """Each attribute that is an `Affine` has one value a stage."""

    def __init__(
        self, programme: Programme, inputs: MpcInputs, nominal: TrajectoryPoint, budget_kh: float
    ) -> None:
        """`nominal` holds the nominal trajectory, an array in each field."""
        self._programme, self._inputs, self._nominal = programme, inputs, nominal
        model, horizon = inputs.model, inputs.horizon
        mean_price = float(np.average(horizon.price, weights=horizon.hours)) or 1.0
        # Free hours keep a token price, so that nothing is wasted in them.
        self._cost_per_kw = horizon.hours * np.maximum(horizon.price, 0.01 * mean_price)
        self._kelvin_cost = mean_price * model.heat.air_kwh_per_k  # to warm the air by 1 K with a resistor
        self._open_hours = horizon.hours * horizon.schedule.is_open
        self.idle_kw = IDLE_K_PER_H * model.heat.air_kwh_per_k

        self.ventilation = self._add_fan()
        self._changes = equations.air_change_rate(model, self.ventilation, inputs.disturbances.co2_generation)
        self.temperature, self.heating, self.cooling = self._add_plant()
        self._add_heat_balance()
        self.co2: Quantity = self._add_co2() if model.co2 else 0.0
        self.humidity_ratio: Quantity = self._add_moisture(budget_kh) if model.moisture else 0.0
        self.dust_shares = [share for name in model.dust if (share := self._add_dust(name)) is not None]
        self._add_energy_cost()

    def _rate(self, state: Affine, start: float) -> Quantity:
        return (state - state.previous(start)) / self._inputs.horizon.hours

    def _add_fan(self) -> Affine:
        """The fan's curve is convex, so it is priced by chords, which are shortest near the nominal."""
        ahead, nominal = self._inputs.disturbances, self._nominal.ventilation
        knots = (nominal + FAN_KNOTS[:, None]).clip(
            ahead.ventilation_min, np.maximum(ahead.ventilation_max, ahead.ventilation_min)
        )
        widths = np.diff(knots, axis=0)
        slopes = np.diff(self._inputs.model.plant.fan(knots), axis=0) / np.maximum(widths, 1e-9)
        costs = slopes * self._cost_per_kw
        later = (Piece(0.0, width, cost) for width, cost in zip(widths[1:], costs[1:], strict=True))
        return self._programme.variable(nominal, Piece(knots[0], knots[1], costs[0]), *later)

    @property
    def _coil_duty(self) -> Floats:
        """The share of more cooling that also dries the air.

        A closed zone soon dries out. The tangent of a resting coil misses that, and would never start it.
        """
        storing_kw = STORING_K * self._inputs.model.heat.mass_kw_per_k
        duty = (np.maximum(-self._nominal.plant_heat, 0) / storing_kw).clip(MIN_COIL_DUTY, 1)
        return np.where(self._inputs.horizon.schedule.is_open, 1, duty)

    def _add_plant(self) -> tuple[Affine, Affine, Affine]:
        """The temperature, heating and sensible cooling, with their bounds."""
        inputs, ahead, nominal = self._inputs, self._inputs.disturbances, self._nominal
        # The plant's reach bounds the temperature only where it is at work; the weather may go further.
        (low, high), (coldest, warmest) = inputs.band.T, inputs.plant_reach
        cooled, heated = nominal.plant_heat < -self.idle_kw, nominal.plant_heat > self.idle_kw
        low, high = np.where(cooled, coldest, low), np.where(heated, warmest, high)
        may_cool = cooled | (nominal.temperature >= coldest)
        may_heat = heated | (nominal.temperature <= warmest)
        # A thermostat cannot reheat, so the plan must not dry the air that way.
        may_heat &= ~cooled & (
            ahead.outdoor_humidity_ratio < humidity_ratio(inputs.settings.limits.dew_point_c)
        )
        latent_share = equations.latent_kw(
            inputs.model, self._coil_duty, nominal.temperature, nominal.humidity_ratio
        )
        variable = self._programme.variable
        return (
            variable(nominal.temperature, Piece(low, high)),
            variable(np.maximum(nominal.plant_heat, 0), Piece(0, ahead.heating_max * may_heat)),
            variable(
                np.maximum(-nominal.plant_heat, 0),
                Piece(0, ahead.cooling_max * may_cool / (1 + latent_share)),
            ),
        )

    def _add_energy_cost(self) -> None:
        """power = heating / COPh + (sensible + latent cooling) / COPc. The fan has its own price."""
        model = self._inputs.model
        heating_cop, cooling_cop = model.plant.cops(self._inputs.disturbances.outdoor)
        latent = equations.latent_kw(
            model, self.cooling.damped(self._coil_duty), self.temperature, self.humidity_ratio
        )
        power_kw = self.heating / heating_cop + (self.cooling + latent) / cooling_cop
        self._programme.minimise(power_kw * self._cost_per_kw)

    def _add_heat_balance(self) -> None:
        inputs, programme, nominal = self._inputs, self._programme, self._nominal
        model, outdoor, start = inputs.model, inputs.disturbances.outdoor, inputs.state
        price = inputs.horizon.hours * MISSING_HEAT_PRICE * self._kelvin_cost / model.heat.air_kwh_per_k
        shortfall = programme.variable(0.0, Piece(0, np.inf, price), Piece(-np.inf, 0, -price))
        mass = programme.variable(nominal.mass, FREE)
        # Air that is too damp for free cooling earns no credit for being cool.
        credited = inputs.may_free_cool(nominal.temperature) | (nominal.temperature <= outdoor)
        gain = inputs.disturbances.heat_load + self.heating - self.cooling - shortfall
        air = equations.heat_balance(model, self._changes.damped(credited), outdoor, mass, gain)
        programme.require(air.residual(self.temperature, self._rate(self.temperature, start.temperature)))
        fabric = equations.mass_balance(model, self.temperature, outdoor)
        programme.require(fabric.residual(mass, self._rate(mass, start.mass)))

    def _add_co2(self) -> Affine:
        inputs = self._inputs
        limit = np.minimum(inputs.co2_max, CHANNELS["co2"].high)
        price = CO2_PRICE * self._kelvin_cost * inputs.horizon.hours
        co2 = self._programme.variable(self._nominal.co2, Piece(-np.inf, limit), Piece(0, np.inf, price))
        balance = equations.co2_balance(self._changes, 0.0, inputs.disturbances.co2_generation)
        self._programme.require(balance.residual(co2, self._rate(co2, inputs.state.co2)))
        return co2

    def _add_moisture(self, budget_kh: float) -> Affine:
        inputs, programme, nominal = self._inputs, self._programme, self._nominal
        limit = float(humidity_ratio(inputs.settings.limits.dew_point_c - DEW_POINT_MARGIN_K))
        kh_per_gram = self._open_hours * (dew_point(limit + 3) - dew_point(limit)) / 3
        excess = Piece(0, np.inf, DEW_POINT_PRICE * self._kelvin_cost * kh_per_gram)
        moisture = programme.variable(nominal.humidity_ratio, Piece(-np.inf, limit), excess)
        coil = equations.coil_link(
            inputs.model, self.cooling.damped(self._coil_duty), self.temperature, moisture
        )
        outdoor = inputs.disturbances.outdoor_humidity_ratio
        balance = equations.moisture_balance(self._changes, outdoor, inputs.moisture_load, coil)
        programme.require(balance.residual(moisture, self._rate(moisture, inputs.state.humidity_ratio)))
        once = np.where(np.arange(programme.stages), 0, np.inf)
        overdraft = programme.variable(0.0, Piece(0, once, DEW_POINT_OVERDRAFT_PRICE * self._kelvin_cost))
        programme.limit_total(programme.piece(moisture, 1) * kh_per_gram - overdraft, budget_kh)
        return moisture

    def _add_dust(self, name: DustName) -> Quantity:
        """The dust level as a share of its aim, or None where it is far under its limit."""
        inputs, ahead, dust = self._inputs, self._inputs.disturbances, self._inputs.model.dust[name]
        limit: float = getattr(inputs.settings.limits, name)
        start, missed = inputs.dust(name)

        def balance(ventilation: Quantity) -> equations.Balance:
            known = equations.dust_balance(
                inputs.model, dust, ventilation, ahead.outdoor_dust, ahead.co2_generation
            )
            return known._replace(gain=known.gain + missed)

        # Each stage's end is linear in its start, so the nominal levels need one pass.
        usual, hours, levels = balance(self._nominal.ventilation), inputs.horizon.hours, [start]
        for clean, kept in zip(
            usual.step(0.0, hours), usual.step(1.0, hours) - usual.step(0.0, hours), strict=True
        ):
            levels.append(clean + kept * levels[-1])
        supplied = dust.supply_share * (ahead.outdoor_dust.max() if dust.follows_outdoor else 1.0)
        if max(*levels, supplied) < DUST_WATCHED * limit:
            return None
        aim = limit * max(1 - DUST_SIGMAS * dust.error, 0.7)
        price = DUST_PRICE * self._kelvin_cost / limit * self._open_hours
        level = self._programme.variable(np.array(levels[1:]), Piece(-np.inf, aim), Piece(0, np.inf, price))
        self._programme.require(balance(self.ventilation).residual(level, self._rate(level, start)))
        return level / aim
