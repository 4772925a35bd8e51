"""The canonical channels, in the order of the canonical table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Channel:
    unit: str
    low: float
    high: float
    summed: bool = False  # a step holds the sum of its readings, not their mean


CHANNELS = {
    "temperature": Channel("°C", -40, 70),
    "humidity": Channel("%", 0, 100),
    "co2": Channel("ppm", 250, 20_000),
    "pm25": Channel("µg/m³", 0, 2_000),
    "pm10": Channel("µg/m³", 0, 5_000),
    "passengers": Channel("entries", 0, 1_000_000, summed=True),
    "occupancy": Channel("people", 0, 200_000),
    "outdoor_temperature": Channel("°C", -60, 60),
    "outdoor_humidity": Channel("%", 0, 100),
    "outdoor_pm25": Channel("µg/m³", 0, 2_000),
    "heating_setpoint": Channel("°C", 0, 50),
    "cooling_setpoint": Channel("°C", 0, 50),
    "ventilation": Channel("", 0, 1),
    "power_kw": Channel("kW", 0, 50_000),
    "plant_kw": Channel("kW", 0, 50_000),  # the plant's sub-meter, where `power_kw` has other loads too
    "fuel_kw": Channel("kW", 0, 50_000),  # gas or district heat, as it is billed
    "supply_setpoint": Channel("°C", 0, 60),
    "chilled_water_setpoint": Channel("°C", -10, 30),
    "supply_temperature": Channel("°C", -30, 70),
    "supply_air": Channel("", 0, 1.5),  # both are shares of the air handler's full flow
    "outdoor_air": Channel("", 0, 1.5),
    "irradiance": Channel("W/m²", -20, 1_600),  # a pyranometer reads a little under zero at night
}
METERS = ("power_kw", "plant_kw", "fuel_kw")
AIR = ("temperature", "humidity", "co2", "pm25", "pm10")
OUTDOOR = ("outdoor_temperature", "outdoor_humidity", "outdoor_pm25")
WEATHER = "weather"  # the place that holds the outdoor channels
READ_BACK = ("heating_setpoint", "cooling_setpoint", "ventilation")
RESETS = ("supply_setpoint", "chilled_water_setpoint")  # of an air handler, and of a chiller
FAULTY_CO2_PPM = 300  # less than any outdoor air holds

# What sensors send in place of a value: full-scale registers and saturated dust sensors.
SENTINELS = frozenset({999.9, 1999.9, 9999.0, 32767.0, 65535.0, 655.35, 6553.5})
_IN_HUNDREDS = frozenset({"co2", "irradiance", *METERS})


def sentinels_of(name: str) -> frozenset[float]:
    """999.9 means a saturated dust sensor, but it is an ordinary level of CO2 or power."""
    return SENTINELS - {655.35, 999.9, 1999.9} if name in _IN_HUNDREDS else SENTINELS
