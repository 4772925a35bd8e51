"""Moist air, as the simulated station reckons it. It shares no formula with the building model."""

import math
from typing import NamedTuple

KWH_PER_M3_K = 1.2 / 3600
LATENT_K = 2.45  # the warming of air by the heat of 1 g/kg of vapour
OUTDOOR_CO2_PPM = 420.0


class Air(NamedTuple):
    temperature: float
    water: float  # g/kg
    co2: float
    pm25: float

    @property
    def humidity(self) -> float:
        return min(100 * self.water / saturated(self.temperature), 100)

    @property
    def enthalpy_k(self) -> float:
        return self.temperature + LATENT_K * self.water

    def mixed_with(self, other: "Air", share: float) -> "Air":
        """`share` is that of the other air."""
        return Air(*[own + share * (its - own) for own, its in zip(self, other, strict=True)])


def saturated(temperature: float) -> float:
    """The water of saturated air, in g/kg."""
    return 3.8 * math.exp(17.4 * temperature / (240 + temperature))
