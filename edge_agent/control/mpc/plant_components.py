"""What air handlers, chillers, heat sources and the meter add to the optimiser's problem.

Each takes the tangents of its equations in building/plant.py. Loads flow from the zones to the chillers
and heat sources, and from there to the meter, which prices them.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.building import equations, plant
from edge_agent.building.simulator import Controls, TrajectoryPoint
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.peaks import PeakCharge
from edge_agent.control.mpc.programme import Affine, Piece, Programme, nominal_of
from edge_agent.control.mpc.zone_component import TRIAL_FLOW, TRUSTED_FLOW, TRUSTED_RISE, ZoneComponent
from edge_agent.core.arrays import Quantity

FAN_KNOTS = np.array([-1, -0.15, -0.04, 0.04, 0.15, 0.35, 1])  # about the nominal flow
STEADY_LOAD = 4.0  # in units of a chiller's `cycling_kw`; above this it runs without a break
PLANT_POWER_MARGIN = 0.08  # under a demand charge, since the plant never follows the plan exactly
TOKEN_PRICE = 0.01  # of fresh air that nothing needs, in units of `kelvin_cost`


class AirHandlerComponent:
    def __init__(
        self,
        programme: Programme,
        inputs: MpcInputs,
        name: str,
        zones: Sequence[ZoneComponent],
        nominal: TrajectoryPoint,
        controls: Controls,
    ) -> None:
        self._programme, self._zones, self.model = programme, zones, inputs.model.air_handlers[name]
        low, high = inputs.ventilation_range(name)
        self.cooling_kw: Quantity = 0.0
        self.heating_kw: Quantity = 0.0
        if not self.model.mixes:
            self.ventilation = self._add_fan(controls.ventilation[name], low, high)
            for zone in zones:
                zone.flow = self.ventilation
            self.air = plant.SupplyAir(self.ventilation, 1.0, inputs.disturbances.stages.outdoor_c, 0.0, 0.0)
            self._add_zone_balances()
            return
        token = TOKEN_PRICE * inputs.kelvin_cost(zones[0].name) * inputs.horizon.hours
        usual = controls.ventilation[name]
        trusted = Piece(np.maximum(usual - TRUSTED_FLOW, low), np.minimum(usual + TRUSTED_RISE, high), token)
        self.ventilation = programme.variable(usual, trusted)
        for zone in zones:
            # A box that does not cool passes max(its minimum, the fresh air), which lies under this chord.
            programme.require(zone.flow - self.ventilation, high=np.inf)
            slope = (
                np.maximum(trusted.high, zone.min_flow) - np.maximum(trusted.low, zone.min_flow)
            ) / np.maximum(trusted.high - trusted.low, 1e-6)
            chord = np.maximum(trusted.low, zone.min_flow) + slope * (self.ventilation - trusted.low)
            programme.require(chord - zone.flow, high=np.inf, where=zone.box_rests)
        boxes = plant.weighted_mean((zone.model.supply_kw_per_k, zone.flow) for zone in zones)
        flow = self._add_fan(boxes.nominal, 0.0, 1.0)
        programme.require(flow - boxes)
        return_c = programme.shared(
            plant.weighted_mean((self._weight(zone), zone.temperature) for zone in zones)
        )
        self.air = plant.condition_air(
            self.model,
            flow,
            self.ventilation,
            return_c,
            inputs.disturbances.stages.outdoor_c,
            nominal.economising[name],
            controls.supply_setpoint[name],
            controls.water_c[self.model.chiller],
        )
        kw_per_k = sum(zone.model.supply_kw_per_k for zone in zones)
        self.cooling_kw = self._not_negative(plant.coil_kw(kw_per_k, self.air, self._add_zone_balances()))
        self.heating_kw = self._not_negative(kw_per_k * flow * self.air.heated_k)

    def _add_fan(self, nominal: Quantity, low: Quantity, high: Quantity) -> Affine:
        """The fan's curve is convex, so it is priced by chords, which are shortest near the nominal flow."""
        knots = (nominal + FAN_KNOTS[:, None]).clip(low, high)
        widths = np.diff(knots, axis=0)
        curve = plant.fan_kw(self.model, knots)
        slopes = np.diff(curve, axis=0) / np.maximum(widths, 1e-9)
        flow = self._programme.variable(
            nominal, Piece(knots[0], knots[1]), *(Piece(0.0, width) for width in widths[1:])
        )
        self.fan_kw = curve[0] - slopes[0] * knots[0] + self._programme.weighted_pieces(flow, slopes)
        return flow

    @staticmethod
    def _weight(zone: ZoneComponent) -> Quantity:
        """Of a zone's air in the return air. It changes too little with the plan to need a tangent."""
        return zone.model.supply_kw_per_k * np.maximum(nominal_of(zone.flow), TRIAL_FLOW)

    def _add_zone_balances(self) -> Quantity:
        """Returns the water that the coil condenses, in g/kg."""
        condensed = 0.0
        for zone in self._zones:
            zone.add_heat_balance(self.air.temperature)
        for tracer in dict.fromkeys(tracer for zone in self._zones for tracer in zone.levels):
            sensed = [zone for zone in self._zones if tracer in zone.levels]
            returned = self._programme.shared(
                plant.weighted_mean((self._weight(zone), zone.levels[tracer]) for zone in sensed)
                if self.model.mixes
                else 0.0
            )
            for zone in sensed:
                supply = equations.mixed_level(
                    zone.model.tracers[tracer], self.air.outdoor_share, zone.outdoor(tracer), returned
                )
                if tracer == "humidity_ratio":
                    # Whether the coil is wet is the nominal trajectory's to say.
                    dried = plant.dried_ratio(
                        self.model, self.air._replace(cooled_k=nominal_of(self.air.cooled_k)), supply
                    )
                    condensed, supply = supply - dried, dried
                zone.add_tracer_balance(tracer, supply)
        return condensed

    def _not_negative(self, load_kw: Affine) -> Quantity:
        """A tangent may run below zero, where the real coil would rest."""
        if not load_kw.nominal.any():
            return 0.0
        load = self._programme.variable(load_kw.nominal, Piece(0, np.inf))
        self._programme.require(load - load_kw, high=np.inf)
        return load


def chiller_power(
    programme: Programme, inputs: MpcInputs, name: str, load_kw: Quantity, controls: Controls
) -> Quantity:
    """The cost of merely running is concave in the load, so its tangent would keep a resting chiller at rest.

    Where the chiller cycles or rests, that cost is spread over the load of a steady run instead.
    """
    chiller, rated_kw = inputs.model.chillers[name], inputs.system.chillers[name].cooling_kw
    if not isinstance(load_kw, Affine):
        return 0.0
    if rated_kw and load_kw.nominal.max() > 0.5 * rated_kw:
        programme.require(load_kw, low=-np.inf, high=np.maximum(rated_kw, load_kw.nominal))
    steady_kw = np.maximum(load_kw.nominal, STEADY_LOAD * chiller.cycling_kw)
    is_open = np.any(
        [inputs.horizon.schedules[zone].is_open for zone in inputs.system.served_by(name)], axis=0
    )
    runs = is_open & (load_kw.nominal > chiller.cycling_kw)
    running_kw = plant.running_kw(chiller, load_kw) * runs + load_kw * (
        plant.running_kw(chiller, steady_kw) / steady_kw * ~runs
    )
    return (
        load_kw / plant.chiller_cop(chiller, inputs.disturbances.stages.outdoor_c, controls.water_c[name])
        + running_kw
    )


class MeterComponent:
    """Prices energy, and each peak: one variable that is at least the power in each of its stages."""

    def __init__(
        self,
        programme: Programme,
        inputs: MpcInputs,
        electric_kw: Affine,
        fuel_kw: Quantity,
        charges: Sequence[PeakCharge],
    ) -> None:
        hours = inputs.horizon.hours
        programme.minimise(
            electric_kw * (hours * inputs.electricity_price) + fuel_kw * (hours * inputs.fuel_price)
        )
        self.electric_kw, self.fuel_kw = electric_kw, fuel_kw
        self.headroom_kw: list[Quantity] = []
        if not charges:
            return
        power = programme.variable(electric_kw.nominal, Piece(-np.inf, np.inf))
        programme.require(power - electric_kw)
        for charge in charges:
            peak = programme.scalar(*charge.pieces)
            headroom_kw = peak - (1 + PLANT_POWER_MARGIN) * power - inputs.disturbances.other_kw
            programme.require(headroom_kw, high=np.inf, where=charge.stages)
            self.headroom_kw.append(headroom_kw + np.where(charge.stages, 0, np.inf))
