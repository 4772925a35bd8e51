"""The zone's physical model, as identified from its history and stored in its bundle."""

from typing import Literal

from edge_agent.schema import Strict


class ZoneModel(Strict):
    version: Literal[1] = 1
    air_changes: float  # an hour, at full ventilation
    leakage: float
