"""What a zone adds to the optimiser's problem: its temperatures, heat flows, water, CO2 and dust.

Each variable is an `Affine` with one value a stage, and each balance is the tangent of its equation in
building/equations.py. Costs are in the tariff's currency.
"""

import numpy as np

from edge_agent.building import equations, plant
from edge_agent.building.parameters import SLOW_EMITTER_H, TracerName
from edge_agent.building.psychrometrics import dew_point, humidity_ratio
from edge_agent.building.simulator import ZonePoint
from edge_agent.control.mpc.comfort import (
    DEW_POINT_MARGIN_K,
    FOUL_AIR_FACTOR,
    MISSING_HEAT_PRICE,
    ComfortPrices,
)
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.programme import Affine, Piece, Programme
from edge_agent.core.arrays import Floats, Quantity
from edge_agent.core.channels import CHANNELS

IDLE_K_PER_H = 0.3  # less heat than this, for the zone's air, is no reason to move a set-point
STORING_K, MIN_COIL_DUTY = 4.0, 0.25
TRIAL_FLOW = 0.02  # a resting fan has no useful tangent, so it is taken at this flow
FREE = Piece(-np.inf, np.inf)
TRUSTED_FLOW, TRUSTED_RISE = (
    0.15,
    0.3,
)  # how far from the nominal flow a tangent is trusted; fresh air may rise more
REACH_SLACK_K = 0.3
DUST_KNOTS = np.array([0, 0.2, 0.7, 3])  # over the limit, as shares of it
SLAB_H, WARM_K = 24, 1.0


class ZoneComponent:
    def __init__(
        self,
        programme: Programme,
        inputs: MpcInputs,
        name: str,
        nominal: ZonePoint,
        ventilation: Floats,
        prices: ComfortPrices,
    ) -> None:
        self._programme, self._inputs, self.name, self._nominal, self._prices = (
            programme,
            inputs,
            name,
            nominal,
            prices,
        )
        self.model, self._loads = inputs.model.zones[name], inputs.disturbances.stages.zones[name]
        self._handler, self._schedule = (
            inputs.model.air_handlers[self.model.air_handler],
            inputs.horizon.schedules[name],
        )
        self._ventilation = ventilation  # the nominal one
        self.idle_kw = IDLE_K_PER_H * self.model.air_kwh_per_k
        # The least flow of its box while the fan must run.
        self.min_flow = plant.min_flow(self._handler, inputs.ventilation_range(self.model.air_handler)[0])
        self.flow: Quantity = 0.0  # the air handler sets it, unless the zone has a box
        self.cooling: Quantity = 0.0
        self.box_rests: Quantity = False  # where it opens only for fresh air
        self._add_plant()
        self.mass, self.emitter_kw = programme.variable(nominal.state.mass, FREE), self._add_emitter()
        self.levels = {tracer: self._add_level(tracer) for tracer in nominal.state.levels}

    def _add_plant(self) -> None:
        """The temperature, the heating, and the cooling or the box's flow, with their bounds."""
        inputs, nominal, variable = self._inputs, self._nominal, self._programme.variable
        temperature, (coldest, warmest) = nominal.state.temperature, inputs.reaches[self.name]
        boxed, heated = self._handler.mixes, nominal.heating_kw > self.idle_kw
        # What the box passes when it is not cooling, whatever fresh air is chosen.
        idle_flow = np.maximum(self.min_flow, self._ventilation)
        cooled = nominal.flow > idle_flow + TRIAL_FLOW if boxed else nominal.cooling_kw > self.idle_kw
        # The plant's reach bounds the temperature only where it is at work; the weather may go further.
        low, high = self._held_band()
        low = np.where(cooled, np.clip(np.minimum(coldest, temperature), low, high), low)
        high = np.where(heated, np.clip(np.maximum(warmest, temperature), low, high), high)
        self.temperature = variable(temperature, Piece(low, high))
        # Cold is stored only for a zone that will be at the top of its band at some later time.
        warm_later = np.logical_or.accumulate((temperature > inputs.bands[self.name][:, 1] - WARM_K)[::-1])[
            ::-1
        ]
        may_cool = (
            (temperature >= coldest - REACH_SLACK_K) & self._schedule.may_cool & (warm_later | (not boxed))
        )
        # A thermostat cannot heat and cool at once, so the plan must not dry the air that way.
        dew_point_c = inputs.zones[self.name].settings.limits.dew_point_c
        damp = inputs.disturbances.stages.outdoor["humidity_ratio"] > humidity_ratio(dew_point_c)
        may_heat = (temperature <= warmest + REACH_SLACK_K) & (heated | ~damp)
        self.heating = variable(nominal.heating_kw, Piece(0, self._loads.heating_max_kw * may_heat))
        if boxed:
            most = np.maximum(nominal.flow + TRUSTED_FLOW, self._ventilation + TRUSTED_RISE)
            least = np.maximum((nominal.flow - TRUSTED_FLOW) * (may_cool & ~heated), self.min_flow)
            self.flow = variable(np.maximum(nominal.flow, TRIAL_FLOW), Piece(least, np.minimum(most, 1)))
            self.box_rests = ~may_cool | heated
            return
        ratio = nominal.state.levels.get("humidity_ratio", 0.0)
        self._sensible_max_kw = self._loads.cooling_max_kw / (
            1 + equations.latent_kw(self.model, self._coil_duty, temperature, ratio)
        )
        self.cooling = variable(nominal.cooling_kw, Piece(0, self._sensible_max_kw * may_cool))

    def _held_band(self) -> tuple[Floats, Floats]:
        """What thermostats on the band's edges would hold. Proportional ones sag under load."""
        model, nominal, (low, high) = self.model, self._nominal, self._inputs.bands[self.name].T
        heating_kw = nominal.heating_kw
        if model.heating_lag_h >= SLOW_EMITTER_H:  # a slab goes by the day's load, not the moment's
            heating_kw = nominal.state.emitter_kw[np.cumsum(self._inputs.horizon.hours) <= SLAB_H].max()
        sag_k = np.maximum(equations.heating_setpoint(model, 0.0, heating_kw), 0)
        return low - sag_k, high - equations.cooling_setpoint(model, 0.0, nominal.cooling_kw)

    @property
    def _coil_duty(self) -> Floats:
        """The share of more cooling that also dries the air.

        A closed zone soon dries out. The tangent of a resting coil misses that, and would never start it.
        """
        duty = np.clip(self._nominal.cooling_kw / (STORING_K * self.model.mass_kw_per_k), MIN_COIL_DUTY, 1)
        return np.where(self._schedule.is_open, 1, duty)

    def _add_level(self, tracer: TracerName) -> Affine:
        """A tracer's level, as the part under its limit and the priced part over it."""
        inputs, limits = self._inputs, self._inputs.zones[self.name].settings.limits
        price = self._prices[self.name, tracer] * inputs.horizon.hours * self._schedule.is_open
        if tracer == "co2":
            aim: Quantity = np.minimum(inputs.disturbances.air[self.name].co2_max, CHANNELS["co2"].high)
            over = [
                Piece(0, np.maximum(limits.co2_ppm - aim, 0) / 2, price),
                Piece(0, np.inf, price * FOUL_AIR_FACTOR),
            ]
        elif tracer == "humidity_ratio":
            aim = humidity_ratio(limits.dew_point_c - DEW_POINT_MARGIN_K)
            over = [Piece(0, np.inf, price * (dew_point(aim + 2) - dew_point(aim)) / 2)]
        else:
            aim = getattr(limits, tracer)
            knots = aim * DUST_KNOTS  # the chords of a parabola; the last has no end
            widths = (*np.diff(knots[:-1]), np.inf)
            over = [
                Piece(0, width, price * slope)
                for width, slope in zip(widths, knots[:-1] + knots[1:], strict=True)
            ]
        return self._programme.variable(self._nominal.state.levels[tracer], Piece(-np.inf, aim), *over)

    def _rate(self, state: Affine, start: float) -> Quantity:
        return (state - state.previous(start)) / self._inputs.horizon.hours

    def add_heat_balance(self, supply_c: Quantity) -> None:
        inputs, programme, model, nominal = self._inputs, self._programme, self.model, self._nominal.state
        outdoor_c, start = inputs.disturbances.stages.outdoor_c, inputs.states[self.name]
        price = inputs.horizon.hours * MISSING_HEAT_PRICE * inputs.horizon.mean_price
        shortfall = programme.variable(0.0, Piece(0, np.inf, price), Piece(-np.inf, 0, -price))
        mass, flow = self.mass, self.flow
        if not self._handler.mixes:
            # Air that is too damp for free cooling earns no credit for being cool.
            flow = flow.damped(
                inputs.may_free_cool(self.name, nominal.temperature) | (nominal.temperature <= outdoor_c)
            )
        if model.fan_needed:
            programme.require(self.cooling - self._sensible_max_kw * self.flow, low=-np.inf)
        supplied_kw = equations.supplied_heat(model, flow, supply_c, self.temperature)
        gain = self._loads.heat_kw + self.emitter_kw + supplied_kw - self.cooling - shortfall
        air = equations.heat_balance(model, gain, self._loads.crowd, outdoor_c, mass)
        programme.require(air.residual(self.temperature, self._rate(self.temperature, start.temperature)))
        programme.require(
            equations.mass_balance(model, self.temperature, outdoor_c).residual(
                mass, self._rate(mass, start.mass)
            )
        )

    def _add_emitter(self) -> Affine:
        """The heat that reaches the air. Only a slow emitter's lag is worth a state of its own."""
        model, programme = self.model, self._programme
        if model.heating_lag_h < SLOW_EMITTER_H:
            return self.heating
        emitter = programme.variable(self._nominal.state.emitter_kw, FREE)
        balance = equations.emitter_balance(model, self.heating)
        programme.require(
            balance.residual(emitter, self._rate(emitter, self._inputs.states[self.name].emitter_kw))
        )
        # The set-point never leaves the band, so the valve is at least as open as the band's edge makes it.
        edge = self._inputs.bands[self.name][:, 0]
        programme.require(
            equations.heating_setpoint(model, self.temperature, self.heating) - edge,
            high=np.inf,
            where=self._schedule.is_open & (self._nominal.heating_kw > 0) & (self._loads.heating_max_kw > 0),
        )
        return emitter

    def outdoor(self, tracer: TracerName) -> Quantity:
        return (
            self._inputs.disturbances.stages.outdoor[tracer]
            if self.model.tracers[tracer].follows_outdoor
            else 1.0
        )

    def add_tracer_balance(self, tracer: TracerName, supply: Quantity) -> None:
        model, level, loads = self.model, self.levels[tracer], self._loads
        source, outdoor = loads.sources[tracer], self.outdoor(tracer)
        balance = equations.tracer_balance(
            model, model.tracers[tracer], source, loads.crowd, outdoor, self.flow, supply
        )
        if tracer == "humidity_ratio" and not self._handler.mixes:
            balance = balance.linked(
                equations.coil_link(model, self.cooling.damped(self._coil_duty), self.temperature, level)
            )
        self._programme.require(
            balance.residual(level, self._rate(level, self._inputs.states[self.name].levels[tracer]))
        )

    @property
    def coil_load_kw(self) -> Quantity:
        """Of the zone's own coil, sensible and latent."""
        if self._handler.mixes or "humidity_ratio" not in self.levels:
            return self.cooling
        drying_kw = self.cooling.damped(self._coil_duty)
        return self.cooling + equations.latent_kw(
            self.model, drying_kw, self.temperature, self.levels["humidity_ratio"]
        )
