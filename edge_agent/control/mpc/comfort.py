"""The prices of discomfort. Limits are soft, so that a plan always exists."""

from typing import TypeAlias

from edge_agent.building.parameters import DUSTS, TracerName
from edge_agent.control.mpc.baseline import Baseline
from edge_agent.control.mpc.inputs import MpcInputs

# In units of `MpcInputs.kelvin_cost`.
MISSING_HEAT_PRICE = 400.0  # for each such kelvin that the plant cannot give; above any demand charge
CO2_PRICE = 1.0  # a ppm·h, in the first half of the margin under the limit
FOUL_AIR_FACTOR = 100.0  # beyond that; above any demand charge
DEW_POINT_PRICE = 1.0  # a K·h, with no debt
DEW_POINT_MARGIN_K = 0.3

# By zone and tracer: the price of an hour at one unit over the limit. Dust is priced by the square of that.
# Damp is counted in kelvin of dew point.
ComfortPrices: TypeAlias = dict[tuple[str, TracerName], float]


def comfort_prices(inputs: MpcInputs, baseline: Baseline) -> ComfortPrices:
    prices: ComfortPrices = {}
    for name, zone in inputs.zones.items():
        unit, limits = inputs.kelvin_cost(name), zone.settings.limits
        prices[name, "co2"] = CO2_PRICE * unit
        prices[name, "humidity_ratio"] = (
            DEW_POINT_PRICE * unit * baseline.price_factor(name, "humidity_ratio")
        )
        for dust in DUSTS:
            factor = max(baseline.price_factor(name, dust), 1.0)  # never under the stated price
            prices[name, dust] = limits.dust_price * unit / getattr(limits, dust) ** 2 * factor
    return prices
