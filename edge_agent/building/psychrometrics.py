"""Moist air at sea-level pressure, by the Magnus formula. Humidity ratios are in g/kg of dry air."""

import numpy as np

from edge_agent.core.arrays import Quantity

PRESSURE_HPA = 1013.25
AIR_KWH_PER_M3_K = 1.2 * 1.006 / 3600
LATENT_K_PER_G = 2.45  # condensing 1 g/kg takes as much heat as cooling the same air by this much


def humidity_ratio(temperature: Quantity, humidity: Quantity = 100.0) -> Quantity:
    """From °C and per cent of relative humidity."""
    vapour_hpa = 6.112 * np.exp(17.62 * temperature / (243.12 + temperature)) * humidity / 100
    return 622 * vapour_hpa / (PRESSURE_HPA - vapour_hpa)


def relative_humidity(temperature: Quantity, ratio: Quantity) -> Quantity:
    """In per cent: the inverse of `humidity_ratio`."""
    saturated = humidity_ratio(temperature)
    return 100 * ratio / (622 + ratio) * (622 + saturated) / saturated


def dew_point(ratio: Quantity) -> Quantity:
    ratio = np.maximum(ratio, 0.01)
    magnus = np.log(ratio * PRESSURE_HPA / (622 + ratio) / 6.112)
    return 243.12 * magnus / (17.62 - magnus)


def enthalpy(temperature: Quantity, ratio: Quantity) -> Quantity:
    """In kJ/kg of dry air."""
    return 1.006 * temperature + ratio / 1000 * (2501 + 1.86 * temperature)
