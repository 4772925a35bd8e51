"""The units that a column may be in, and what a column without one must look like."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.channels import CHANNELS
from edge_agent.sensing.units import conversion
from training.tabular.numbers import plain

TOTAL = "total"  # a counter's running total, where entries a step are wanted


# How headings spell the units that the agent knows.
_SPELLINGS = {
    "°C": "°?c|deg(rees?)?c|celsius|°|摄氏度?|度|癈",
    "°F": "°?f|deg(rees?)?f|fahrenheit|华氏度?|癋",
    "K": "°?k|kelvin",
    "%": "%|%r[hf]|rh%|%h|pct|percent|%vol|vol%",
    "fraction": "fraction|0-1",
    "ppm": "ppmv?|[uμ]mol/mol",
    "ppb": "ppb",
    "µg/m³": "([uμ]|mc)g/?m[3?]|微克/立方米",
    "mg/m³": "mg/?m[3?]|毫克/立方米",
    "count": "people|persons?|pax|entries|counts?|人|人次",
    "kW": "kw|千瓦",
    "W": "w|watts?|瓦",
    "W/m²": "w/m[2?]|瓦/平方米",
}


@dataclass(frozen=True)
class Unit:
    name: str
    scale: float = 1.0
    offset: float = 0.0

    @property
    def is_canonical(self) -> bool:
        return (self.scale, self.offset) == (1, 0) and self.name != TOTAL

    def convert(self, values: Floats) -> Floats:
        """Rounded, so that 78.98 °F is 26.1 °C and not a hair more."""
        return values if self.is_canonical else (values * self.scale + self.offset).round(6)


@cache
def units_of(channel: str) -> dict[str, Unit]:
    units = {TOTAL: Unit(TOTAL)} if CHANNELS[channel].summed else {}
    for name in _SPELLINGS:
        with suppress(ValueError):
            units[name] = Unit(name, *conversion(channel, name))
    return units


def find_unit(channel: str, text: str) -> Unit | None:
    # Files that passed through the wrong code page have Â°C, ¡ãC, 掳C or 癈 for °C.
    spelled = re.sub(r"[\s_^.â掳]|¡ã", "", plain(text).lower())
    units = units_of(channel).items()
    return next((unit for name, unit in units if re.fullmatch(_SPELLINGS.get(name, name), spelled)), None)


def own_unit(channel: str) -> Unit:
    return next(unit for unit in units_of(channel).values() if unit.is_canonical)


def known_units(channel: str) -> str:
    return ", ".join(units_of(channel))


def suspected_unit(channel: str, values: Floats) -> str | None:
    """The unit that unlabelled values seem to be in, if it is not the channel's own."""
    sample = values[:: max(1, len(values) // 10_000)]
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return None
    usual, high = np.quantile(sample, [0.5, 0.99])
    unit = CHANNELS[channel].unit
    if unit == "°C" and 45 < usual < 330:
        return "K" if usual > 240 else "F"
    if unit == "%" and usual > 0.02 and high <= 1:
        return "fraction"
    if unit == "µg/m³" and 0 < usual < 0.3 and high < 1:
        return "mg/m3"
    if channel == "co2" and 0.025 < usual < 2:
        return "%"
    if unit == "" and high > 1.5:
        return "%"
    rises = np.diff(values[np.isfinite(values)] if unit == "entries" else [])
    if len(rises) > 50 and np.count_nonzero(rises) > len(rises) / 4:
        return TOTAL if min((rises < 0).sum(), (rises > 0).sum()) < 0.03 * np.count_nonzero(rises) else None
    return None
