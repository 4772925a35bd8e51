"""The units that a column may be in, and what a column without one must look like.

A channel's units follow from its canonical unit, so a new channel needs no entry here. Beside plain
units there are three forms for plant, as it is logged:

    kWh, kWh-total      Energy in each interval, or a meter's running total, for a channel in kW
    50Hz, 2-10V         The full scale or the range of a channel that is a share from 0 to 1
    kWh/4, C*0.1        Any unit with a factor, such as a chiller's COP or a register's scale
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.numbers import plain
from edge_agent.sensing.units import conversion
from training.history.readings import SERIES

TOTAL = "total"  # a counter's running total, where entries a step are wanted
KWH = {"Wh": 0.001, "kWh": 1.0, "MWh": 1_000.0}

# How headings spell the units that the agent knows.
_SPELLINGS = {
    "°C": "[°*]?c|deg(rees?)?c|celsius|°|摄氏度?|度",
    "°F": "[°*]?f|deg(rees?)?f|fahrenheit|华氏度?",
    "K": "°?k|kelvin",
    "%": "%|%r[hf]|rh%|%h|pct|percent|%vol|vol%|%open",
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
_NUMBER = r"\d+(?:\.\d+)?"


class Logged(Enum):
    VALUE = auto()  # the channel's own quantity
    TOTAL = auto()  # a running total of entries or kWh
    INTERVAL = auto()  # kWh in each interval
    ENERGY = auto()  # kWh, and the values must show which of those two


@dataclass(frozen=True)
class Unit:
    """canonical = value · scale + offset"""

    name: str
    scale: float = 1.0
    offset: float = 0.0
    logged: Logged = Logged.VALUE
    is_stated: bool = False  # a form that only a user writes, so it outranks the units in the cells

    @property
    def is_canonical(self) -> bool:
        return (self.scale, self.offset, self.logged) == (1, 0, Logged.VALUE)

    def convert(self, values: Floats) -> Floats:
        """Rounded, so that 78.98 °F is 26.1 °C and not a hair more."""
        return values if (self.scale, self.offset) == (1, 0) else (values * self.scale + self.offset).round(6)


@cache
def units_of(channel: str) -> dict[str, Unit]:
    own, units = SERIES[channel].unit, {}
    for name in _SPELLINGS:
        with suppress(ValueError, KeyError):  # KeyError: the agent converts nothing to this unit
            units[name] = Unit(name, *conversion(channel, name))
    if not any(unit.is_canonical for unit in units.values()):
        units[own] = Unit(own)
    if SERIES[channel].summed:
        units[TOTAL] = Unit(TOTAL, logged=Logged.TOTAL, is_stated=True)
    for name, kwh in KWH.items() if own == "kW" else ():
        units[name] = Unit(name, kwh, logged=Logged.ENERGY)
        for logged in (Logged.INTERVAL, Logged.TOTAL):
            stated = f"{name}-{logged.name.lower()}"
            units[stated] = Unit(stated, kwh, logged=logged, is_stated=True)
    return units


def _spelled(text: str) -> str:
    # Files that passed through the wrong code page have Â°C, ¡ãC or 掳C for °C.
    return re.sub(r"[\s_^.·â掳]|¡ã", "", plain(text).lower())


def find_unit(channel: str, text: str) -> Unit | None:
    """A unit as a heading or a cell may spell it."""
    spelled = _spelled(text)
    for name, unit in units_of(channel).items():
        if spelled and re.fullmatch(_SPELLINGS.get(name) or re.escape(_spelled(name)), spelled):
            return unit
    return None


def stated_unit(channel: str, text: str) -> Unit | None:
    """The same, or one of the forms that a user may give with `--column`."""
    if unit := find_unit(channel, text):
        return unit
    if found := re.fullmatch(rf"(.*?)\s*([*/])\s*({_NUMBER})", text):
        unit, number = find_unit(channel, found[1]) if found[1] else own_unit(channel), float(found[3])
        if unit and number:
            scale = unit.scale * number if found[2] == "*" else unit.scale / number
            return replace(unit, name=text, scale=scale, is_stated=True)
    found = re.fullmatch(rf"(?:({_NUMBER})\s*-\s*)?({_NUMBER})\s*(?:[^\d\s.,*/-].*)?", text)
    if found and not SERIES[channel].unit and (low := float(found[1] or 0)) < (high := float(found[2])):
        return Unit(text, 1 / (high - low), -low / (high - low), is_stated=True)
    return None


def own_unit(channel: str) -> Unit:
    return next(unit for unit in units_of(channel).values() if unit.is_canonical)


def known_units(channel: str) -> list[str]:
    """Those worth offering in a message."""
    plain_units = [name for name in units_of(channel) if not name.startswith(("Wh", "MWh", "kWh-i"))]
    return plain_units if SERIES[channel].unit else ["50Hz", "60Hz", "0-10V", *plain_units]


def suspected_unit(channel: str, values: Floats) -> str | None:
    """The unit that unlabelled values seem to be in, if it is not the channel's own."""
    sample = values[:: max(1, len(values) // 10_000)]
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return None
    usual, high = np.quantile(sample, [0.5, 0.99])
    unit = SERIES[channel].unit
    if unit == "°C" and 45 < usual < 330:
        return "K" if usual > 240 else "F"
    if unit == "%" and usual > 0.02 and high <= 1:
        return "fraction"
    if unit == "µg/m³" and 0 < usual < 0.3 and high < 1:
        return "mg/m3"
    if unit == "ppm" and 0.025 < usual < 2:
        return "%"
    if unit == "" and high > 1.5:
        return "%"
    if unit not in ("entries", "kW"):
        return None
    rises = np.diff(values[np.isfinite(values)])
    changes = np.count_nonzero(rises)
    if (
        len(rises) > 50
        and changes > len(rises) / 4
        and min((rises < 0).sum(), (rises > 0).sum()) < 0.03 * changes
    ):
        return TOTAL if unit == "entries" else "kWh-total"
    return None
