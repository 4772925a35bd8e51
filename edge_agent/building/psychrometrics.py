"""Water in air at sea-level pressure, by the Magnus formula. Water is in grams a kilogram of dry air."""

import numpy as np

from edge_agent.core.arrays import Floats

PRESSURE_HPA = 1013.25
AIR_KWH_PER_M3_K = 1.2 * 1.006 / 3600
LATENT_K_PER_G = 2.45  # condensing 1 g/kg takes as much heat as cooling the same air by this much


def humidity_ratio(temperature: Floats | float, humidity: Floats | float = 100.0) -> Floats:
    vapour_hpa = 6.112 * np.exp(17.62 * temperature / (243.12 + temperature)) * humidity / 100
    return np.asarray(622 * vapour_hpa / (PRESSURE_HPA - vapour_hpa))


def dew_points(grams: Floats) -> Floats:
    grams = np.maximum(grams, 0.01)
    magnus = np.log(grams * PRESSURE_HPA / (622 + grams) / 6.112)
    return np.asarray(243.12 * magnus / (17.62 - magnus))


def dew_point(grams: float) -> float:
    return float(dew_points(np.array(grams)))


def enthalpy(temperature: Floats, grams: Floats) -> Floats:
    """In kJ a kilogram of dry air."""
    return 1.006 * temperature + grams / 1000 * (2501 + 1.86 * temperature)
