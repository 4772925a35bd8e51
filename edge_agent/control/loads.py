"""Turns readings into the loads that caused them, through the zone's balances."""

import numpy as np

from edge_agent.control.presets import OUTDOOR_CO2_PPM
from edge_agent.control.zone_model import ZoneModel
from edge_agent.sensing.window import Window

LOADS = ("heat_load", "co2_load")  # kW and ppm an hour


def with_loads(model: ZoneModel, window: Window) -> Window:
    co2 = window["co2"]
    rise = np.diff(co2, prepend=np.nan) * 3600 / window.step_s
    removed = (model.air_changes * window["ventilation"] + model.leakage) * (co2 - OUTDOOR_CO2_PPM)
    return window.with_series({"co2_load": rise + removed})
