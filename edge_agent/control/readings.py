"""Gathering a system's readings, which arrive by place, into one record and into each zone's view."""

from collections.abc import Mapping

import numpy as np

from edge_agent.building.record import Record
from edge_agent.control.schedule import open_steps
from edge_agent.control.system import System
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import OUTDOOR, WEATHER
from edge_agent.core.window import Window


def gather(
    system: System, calendar: Calendar, readings: Mapping[str, Window], end: int, steps: int
) -> Record:
    """The `steps` steps up to `end`.

    Each zone's window gains the outdoor channels and its air handler's ventilation. Outdoor channels come
    from the weather's sensors, or else from the first place in the system that has them.
    """
    step_s = next(iter(readings.values())).step_s
    empty = Window(end - steps * step_s, step_s, steps, {})
    places = {
        name: readings[name].on_grid(end, steps) if name in readings else empty for name in system.places
    }
    own_weather = [readings[WEATHER].on_grid(end, steps)] if WEATHER in readings else []
    outdoors: dict[str, Floats] = {}
    for channel in (*OUTDOOR, "irradiance"):
        for window in (*own_weather, *places.values()):
            if channel in window.series:
                known = outdoors.setdefault(channel, window[channel])
                if known is not window[channel]:
                    outdoors[channel] = np.where(np.isnan(known), window[channel], known)
    for name, zone in system.zones.items():
        own, handler = places[name], places[system.links[name].air_handler]
        shared = {"ventilation": handler["ventilation"]} if "ventilation" in handler.series else {}
        is_open = open_steps(zone.hours, calendar, own).astype(float)
        places[name] = own.with_series(
            {**outdoors, **shared, **_both_setpoints(own, system, name), "is_open": is_open}
        )
    places[WEATHER] = places.get(WEATHER, empty).with_series(outdoors)
    return Record(places, system.name, system.meter.other_loads)


def _both_setpoints(window: Window, system: System, name: str) -> dict[str, Floats]:
    """A thermostat with one set-point heats and cools on either side of it. Either channel may carry it."""
    zone = system.zones[name]
    if not zone.plant.single_setpoint or window.has("heating_setpoint") == window.has("cooling_setpoint"):
        return {}
    middle, half_gap = np.fmax(window["heating_setpoint"], window["cooling_setpoint"]), zone.limits.gap_k / 2
    return {"heating_setpoint": middle - half_gap, "cooling_setpoint": middle + half_gap}
