"""Turns readings into the loads that caused them, which the cascade then forecasts."""

from edge_agent.building.estimator import Balances, Inputs
from edge_agent.building.parameters import ZoneModel
from edge_agent.core.window import Window

LOADS = ("heat_load", "co2_load")  # in kW, and in ppm an hour


def with_loads(model: ZoneModel, window: Window) -> Window:
    balances = Balances(model, Inputs(window))
    crowd = {"co2_load": balances.crowd} if model.co2 else {}
    return window.with_series({"heat_load": balances.heat_load, **crowd})
