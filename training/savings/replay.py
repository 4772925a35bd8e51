"""Local control and the planner, side by side on the building model.

Both start from the measured state and meet the loads that the history shows. Local control has the
set-points that were read back. The planner plans again in each step, from the state that it has brought
about, and sees the weather and the prices as they came. Since one model runs both, its bias mostly cancels.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge_agent.building.estimator import Estimates
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.psychrometrics import relative_humidity
from edge_agent.building.record import Record
from edge_agent.building.simulator import Controls, Thermostat, TrajectoryPoint, ZoneState, advance
from edge_agent.control.mpc.inputs import mpc_inputs
from edge_agent.control.mpc.nominal import at_stage
from edge_agent.control.mpc.planner import PlannerState, optimise
from edge_agent.control.mpc.programme import Unsolved
from edge_agent.control.schedule import Timetable
from edge_agent.control.setpoint import Plan, ZoneContext
from edge_agent.control.tariff import billing_period
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import WEATHER
from edge_agent.core.outlook import OutlookSeries
from edge_agent.forecasting.forecast import Forecast, horizon_steps
from training.savings.twin import Twin, bridged

SEEN_S = 8 * DAY_S  # the planner's daily profiles reach a week back


class Replay:
    """`local` and `agent` are copies of the history, with the simulated air and meters in each run."""

    def __init__(self, twin: Twin, service_step_s: int, prices: OutlookSeries | None) -> None:
        self._twin, self._loads, grid = twin, twin.loads(with_residuals=True), twin.grid
        self._planner_model = _for_steps(twin.model, min(service_step_s / grid.step_s, 1))
        self._other_kw = bridged(twin.estimated[twin.record.meter]["other_kw"])
        self._outlook = {
            name: OutlookSeries(grid.times, grid[name], "pushed")
            for name in ("outdoor_temperature", "outdoor_humidity", "outdoor_pm25", "irradiance")
            if grid.has(name)
        } | ({"per_kwh": prices} if prices else {})
        self.local, self.agent = self._writable(), self._writable()
        self.unplanned_steps, self.failure = 0, ""
        self._memory = PlannerState()

    def run(self, first: int, steps: int) -> None:
        """Where there is no plan, the agent's side has local control's set-points."""
        twin = self._twin
        local = agent = at_stage(twin.states, max(first - 1, 0))
        began = int(twin.grid.times[first])
        # The peaks that local control had set in this billing period are not the agent's to reach again.
        earlier = [(billing_period(twin.system.meter.tariff, twin.calendar, began)[0], began)]
        for step in range(first, first + steps):
            loads, read_back = at_stage(self._loads, step), at_stage(twin.controls, step)
            try:
                controls = self._commands(self._plan(step, agent, earlier), read_back) if step else read_back
            except Unsolved as failure:
                controls, self.unplanned_steps, self.failure = (
                    read_back,
                    self.unplanned_steps + 1,
                    str(failure),
                )
            local = self._note(self.local, step, advance(twin.model, local, loads, read_back))
            agent = self._note(self.agent, step, advance(twin.model, agent, loads, controls))

    def _plan(self, step: int, states: Mapping[str, ZoneState], earlier: list[tuple[int, int]]) -> Plan:
        twin, now = self._twin, int(self._twin.grid.times[step])
        record = self.agent.between(now - SEEN_S, now)
        series = {place: window.between(now - SEEN_S, now) for place, window in twin.estimated.items()}
        zones = {
            name: ZoneContext(
                Timetable(settings.model_copy(update={"mode": "shadow"}), twin.calendar),  # so, no probes
                record.places[name],
                {str(tracer): level for tracer, level in states[name].levels.items()},
                self._forecast(name, step),
                expected_passengers=None,
                previous=None,
                spent_changes=0,
                follows_plan=True,
            )
            for name, settings in twin.system.zones.items()
        }
        estimates = Estimates(twin.model.version, series, states)
        inputs = mpc_inputs(
            twin.system, twin.calendar, self._planner_model, zones, record, estimates, self._outlook
        )
        optimised = optimise(inputs, self._memory, in_control=True, local_spans=earlier)
        self._memory = optimised.state
        return optimised.plan

    def _forecast(self, zone: str, step: int) -> Forecast:
        """In service, fresh air follows the crowd within minutes. So here the next step's crowd is known."""
        grid = self._twin.grid
        ahead = np.arange(step, step + horizon_steps(grid.step_s)).clip(max=grid.steps - 1)
        bands = {"co2_load": np.repeat(self._loads.zones[zone].crowd[ahead, None], 3, axis=1)}
        return Forecast(int(grid.times[step]), grid.step_s, bands, "replay", None)

    def _commands(self, plan: Plan, read_back: Controls) -> Controls:
        firsts, model = {name: steps[0] for name, steps in plan.zones.items()}, self._twin.model
        resets = {place: values[0] for place, values in plan.resets.items()}
        return Controls(
            {name: Thermostat(*first.temperatures) for name, first in firsts.items()},
            {model.zones[name].air_handler: first.ventilation for name, first in firsts.items()},
            {name: resets.get(name, own) for name, own in read_back.supply_setpoint.items()},
            {name: resets.get(name, own) for name, own in read_back.water_c.items()},
        )

    def _note(self, record: Record, step: int, point: TrajectoryPoint) -> dict[str, ZoneState]:
        meter = record.places[record.meter]
        meter["plant_kw"][step], meter["fuel_kw"][step] = point.electric_kw, point.fuel_kw
        meter["power_kw"][step] = point.electric_kw + self._other_kw[step]
        for name, state in point.states.items():
            window = record.places[name]
            window["temperature"][step] = state.temperature
            for tracer, level in state.levels.items():
                if tracer == "humidity_ratio":
                    window["humidity"][step] = relative_humidity(state.temperature, level)
                else:
                    window[tracer][step] = level
        return point.states

    def _writable(self) -> Record:
        record = self._twin.record
        meters = {record.meter: ("power_kw", "plant_kw", "fuel_kw"), WEATHER: ()}
        places = {
            place: window.with_series(
                {name: window[name].copy() for name in (*window.series, *meters.get(place, ()))}
            )
            for place, window in record.places.items()
        }
        return replace(record, places=places, _held={})


def _for_steps(model: BuildingModel, share: float) -> BuildingModel:
    """The CO2 margin covers one step's error, and a step in service is only this share of the replay's."""
    zones = {
        name: zone.model_copy(
            update={"crowd": zone.crowd.model_copy(update={"load_error": share * zone.crowd.load_error})}
        )
        for name, zone in model.zones.items()
        if zone.crowd
    }
    return model.model_copy(update={"zones": model.zones | zones})
