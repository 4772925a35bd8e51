"""The simulated plant's own control, which runs whatever nothing commands. It is good practice, well tuned.

From an hour before opening until closing, the set-points sit on the edges of the open band, and fresh air
follows CO2. At other times the band is the closed one and no fresh air is asked for. Supply air is reset by
trim and respond: it creeps up until a box is nearly open or a zone is damp. Chilled water follows it.

The time clock is the plainer baseline: the same hours and bands, with all else fixed at its design value.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edge_agent.control.schedule import Timetable
from edge_agent.control.system import System
from edge_agent.core.arrays import clip
from edge_agent.core.calendar import DAY_S, Calendar
from training.simulation.air import saturated
from training.simulation.zone import Zone

Values = dict[str, dict[str, float]]  # by place and channel

START_S = 3600
CO2_BAND_PPM = 200  # under the limit, over which the damper opens
SUPPLY_RANGE_C, TRIM_K_PER_H, RESPOND_K_PER_H = (13.0, 18.0), 1.5, 4.0
BUSY_FLOW, DAMP_MARGIN_K = 0.85, 1.0
WATER_BELOW_SUPPLY_K, WATER_RANGE_C = 7.0, (7.0, 10.0)
DESIGN_VENTILATION = 0.4  # holds CO2 under its limit in the rush hour


class Hours(NamedTuple):
    is_open: bool
    running: bool  # open, or about to
    band: tuple[float, float]


class LocalControl:
    def __init__(self, system: System, calendar: Calendar, step_s: int) -> None:
        self._system, self._step_s = system, step_s
        self._timetables = {name: Timetable(zone, calendar) for name, zone in system.zones.items()}
        self._ahead: dict[int, dict[str, Hours]] = {}
        mixing = (name for name, each in system.air_handlers.items() if each.kind == "variable-volume")
        self._supply_c = dict.fromkeys(mixing, SUPPLY_RANGE_C[1])

    def hours(self, time: int) -> dict[str, Hours]:
        """By zone, for the step that starts at `time`. They are looked up a day at a time, for speed."""
        if time not in self._ahead:
            times = np.arange(time, time + DAY_S, self._step_s)
            self._ahead = {each: {} for each in times.tolist()}
            for name, timetable in self._timetables.items():
                running = timetable.schedule(times, self._step_s + START_S)
                columns = (timetable.is_open(times, self._step_s), running.is_open, running.band)
                for step, *row in zip(
                    self._ahead.values(), *(each.tolist() for each in columns), strict=True
                ):
                    step[name] = Hours(*row)
        return self._ahead[time]

    def setpoints(self, time: int, zones: Mapping[str, Zone]) -> Values:
        system = self._system
        values: Values = {place: {} for place in system.places}
        for name, (_, running, band) in self.hours(time).items():
            limits, handler = system.zones[name].limits, values[system.links[name].air_handler]
            values[name] |= {"heating_setpoint": band[0], "cooling_setpoint": band[1]}
            demand = min(
                max(1 + (zones[name].air.co2 - limits.co2_ppm) / CO2_BAND_PPM, limits.min_ventilation), 1
            )
            handler["ventilation"] = max(handler.get("ventilation", 0.0), demand * running)
        for name, supply_c in self._supply_c.items():
            values[name]["supply_setpoint"] = round(supply_c, 1)
        water_c = min(self._supply_c.values(), default=0) - WATER_BELOW_SUPPLY_K
        for name in system.chillers.keys() - system.zones.keys():
            values[name]["chilled_water_setpoint"] = round(clip(water_c, WATER_RANGE_C), 1)
        return values

    def time_clock(self, time: int) -> Values:
        """The set-points in which a time clock differs from the rule."""
        system, hours = self._system, self.hours(time)
        values: Values = {place: {} for place in system.places}
        for name in system.air_handlers:
            running = any(hours[zone].running for zone in system.on_handler(name))
            values[name] |= {
                "ventilation": DESIGN_VENTILATION * running,
                "supply_setpoint": SUPPLY_RANGE_C[0],
            }
        for name in system.chillers:
            values[name]["chilled_water_setpoint"] = WATER_RANGE_C[0]
        return values

    def trim_and_respond(self, zones: Mapping[str, Zone]) -> None:
        """Once in each step."""
        for handler, supply_c in self._supply_c.items():
            requested = any(
                zones[name].cooling_flow > BUSY_FLOW
                or zones[name].air.water
                > saturated(self._system.zones[name].limits.dew_point_c - DAMP_MARGIN_K)
                for name in self._system.on_handler(handler)
            )
            move_k = (-RESPOND_K_PER_H if requested else TRIM_K_PER_H) * self._step_s / 3600
            self._supply_c[handler] = clip(supply_c + move_k, SUPPLY_RANGE_C)
