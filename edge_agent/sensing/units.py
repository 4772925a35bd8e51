"""Units that devices and exports use, as a scale and an offset to the canonical one."""

import unicodedata

from edge_agent.core.channels import CHANNELS, METERS

_SAME = (1.0, 0.0)
_FAHRENHEIT = (5 / 9, -160 / 9)
_CONVERSIONS: dict[str, dict[str, tuple[float, float]]] = {
    "°C": dict.fromkeys(("c", "cel", "degc", "celsius"), _SAME)
    | dict.fromkeys(("f", "degf", "fahrenheit"), _FAHRENHEIT)
    | {"k": (1.0, -273.15)},
    "%": dict.fromkeys(("%", "%rh", "rh", "rh%", "percent"), _SAME) | {"fraction": (100.0, 0.0)},
    "ppm": {"ppm": _SAME, "ppb": (0.001, 0.0), "%": (10_000.0, 0.0)},
    "µg/m³": {"ug/m3": _SAME, "mg/m3": (1e3, 0.0), "kg/m3": (1e9, 0.0)},
    "": {"fraction": _SAME, "%": (0.01, 0.0), "percent": (0.01, 0.0)},
    "kW": {"kw": _SAME, "w": (0.001, 0.0)},
    "kWh": {"kwh": _SAME, "wh": (0.001, 0.0), "mwh": (1e3, 0.0), "therm": (29.3071, 0.0)}
    | {"j": (1 / 3.6e6, 0.0), "kj": (1 / 3.6e3, 0.0), "mj": (1 / 3.6, 0.0), "gj": (1e3 / 3.6, 0.0)},
    "W/m²": {"w/m2": _SAME, "kw/m2": (1e3, 0.0)},
    "entries": {"entries": _SAME, "count": _SAME},
    "people": {"people": _SAME, "count": _SAME},
}


def conversion(channel: str, unit: str, total: bool = False) -> tuple[float, float]:
    """Canonical = value * scale + offset. Raises ValueError for a unit the channel cannot have.

    A meter's `total` is in kWh.
    """
    known = _CONVERSIONS["kWh" if total and channel in METERS else CHANNELS[channel].unit]
    spelling = unicodedata.normalize("NFKC", unit).lower().replace("μ", "u").replace("°", "").replace(" ", "")
    if spelling not in known:
        if channel in METERS and spelling in _CONVERSIONS["kWh"]:
            raise ValueError(f"{unit!r} is a unit of energy; for a cumulative register, set total = true")
        other = ", or leave it out and give its kWh as scale" if total and channel in METERS else ""
        raise ValueError(f"{unit!r} is no unit of {channel}; use one of {', '.join(known)}{other}")
    return known[spelling]
