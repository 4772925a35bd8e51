"""Turns readings into the loads that caused them, which the cascade then forecasts."""

from edge_agent.control.balances import Balances, Inputs
from edge_agent.control.zone_model import ZoneModel
from edge_agent.sensing.window import Window

LOADS = ("heat_load", "co2_load")  # in kW, and in ppm an hour


def with_loads(model: ZoneModel, window: Window) -> Window:
    balances = Balances(model, Inputs(window))
    crowd = {"co2_load": balances.crowd} if model.co2 else {}
    return window.with_series({"heat_load": balances.heat_load, **crowd})
