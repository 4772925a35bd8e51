"""Starting values taken from standards. They claim no compliance, and any key that is set wins."""

from typing import Any

OUTDOOR_CO2_PPM = 420.0
PERSON_CO2_M3H = 0.02  # standing or walking slowly
USUAL_DWELL_H = 0.3  # of a passenger, where it cannot be identified

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "GB 50226": {
        "bands": {
            "seasons": [
                {"first": "06-01", "last": "09-15", "open": [26, 28], "heating": False},
                {"first": "11-15", "last": "03-15", "open": [18, 20], "cooling": False},
            ]
        },
    },
    "GB 37488": {"limits": {"co2_ppm": 1500, "pm10": 150}},
    "GB/T 18883": {"limits": {"co2_ppm": 1000, "pm25": 50}},
    "EN 16798-1 I": {"limits": {"co2_ppm": OUTDOOR_CO2_PPM + 550}},
    "EN 16798-1 II": {"limits": {"co2_ppm": OUTDOOR_CO2_PPM + 800}},
    "EN 16798-1 III": {"limits": {"co2_ppm": OUTDOOR_CO2_PPM + 1350}},
    "ASHRAE Guideline 36": {"limits": {"gap_k": 0.5}},
}


def with_presets(zone: dict[str, Any]) -> dict[str, Any]:
    """A zone's table with its presets filled in. Of two presets, the later wins."""
    names, filled = zone.get("presets"), dict(zone)
    for name in reversed(names) if isinstance(names, list | tuple) else ():
        if not isinstance(name, str) or name not in PRESETS:
            raise ValueError(f"presets: {name!r} is unknown; choose from {', '.join(PRESETS)}")
        for table, values in PRESETS[name].items():
            if isinstance(given := filled.get(table, {}), dict):
                filled[table] = values | given
    return filled
