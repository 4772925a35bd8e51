"""Which column is which, in what unit, and of what zone."""

import pytest

from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import HistoryError
from tests.history.samples import read, refusal, rows, saved, values
from training.history.load import load_history
from training.history.mapping.names import meaning_of

NAMES = {
    "temperature": "TEMP|T|AirTemp|Temp °C|temp_f|室内温度|温度/℃|Température|air.mean_temperature|干球温度",
    "humidity": "HUMI|RH|%RH|Relative Humidity (%)|相对湿度|sensor.co2_monitor_humidity",
    "co2": "CO₂|co2_ppm|Carbon dioxide|CO2浓度|二氧化碳(ppm)",
    "pm25": "PM2.5|pm2_5|PM 2,5|PM25 [ug/m3]|细颗粒物",
    "pm10": "PM10|pm10_0|可吸入颗粒物",
    "outdoor_temperature": "OAT|Outside Air Temp|Temperature (outdoor)|室外温度|新风温度",
    "passengers": "Entries|passengers_in|进站人数|客流量",
    "occupancy": "occupant_count|候车人数",
    "cooling_setpoint": "Cooling Set Point|cool_temp_sp|制冷设定温度",
    "power_kw": "power_kw|HVAC power (W)",
    "plant_kw": "plant_kw|Plant kW",
    "irradiance": "irradiance|Irradiance (W/m²)",
    None: "supply_air_temperature|送风温度|temp_setpoint|Dew point temp|HumidityRatio|Humidity (g/kg)|"
    "CO2 CATEGORY|outdoor_co2|temperature_count|temperature_p50|Max temp|passengers_out|出站人数|"
    "power|CO|eCO2|PM1.0",
}


@pytest.mark.parametrize("channel", NAMES)
def test_usual_names(channel):
    found = {name: (meaning := meaning_of(name)) and meaning.channel for name in NAMES[channel].split("|")}
    assert found == dict.fromkeys(found, channel)


def test_two_temperatures_are_a_choice(tmp_path):
    text = rows("Temp east,Temp west,CO2", [20], [68], [500])
    assert "'Temp east' and 'Temp west' could each be temperature" in refusal(tmp_path, text)
    chosen = read(tmp_path, text, columns=["temperature=temp WEST:F", "co2="])
    assert values(chosen) == {"temperature": [20]}
    assert "could each be" in refusal(tmp_path, rows("temp,temp", [20], [21]))


def test_plant_and_weather_columns_are_not_taken_for_the_hall(tmp_path):
    text = rows("supply_air_temperature,dry_bulb_temp,air_temperature,outdoor_rh", [14], [31], [26], [90])
    assert values(read(tmp_path, text)) == {"temperature": [26], "outdoor_humidity": [90]}


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("outdoor_temperature", [64, 66], "look like F"),
        ("pm25", [0.031, 0.034], "look like mg/m3"),
        ("ventilation", [40, 60], "look like %"),
        ("passengers", range(0, 600, 10), "look like total"),
        ("CO2 (mg/m3)", [900, 950], "not a unit of co2"),
        ("co2", ["900 ppm", "950 lux"], "line 3"),
        ("co2", ["GOOD", "POOR"], "holds words"),
    ],
)
def test_a_doubtful_unit_is_a_message(tmp_path, column, cells, message):
    assert message in refusal(tmp_path, rows(f"temperature,{column}", [20] * len(cells), cells))


def test_a_running_total_becomes_entries(tmp_path):
    text = rows("temperature,gate", [20] * 5, [100, 130, 135, 2, 12])
    assert values(read(tmp_path, text, columns=["passengers=gate:total"]))["passengers"] == [
        30,
        5,
        None,
        10,
        None,
    ]


@pytest.mark.parametrize(
    ("column", "message"),
    [("temperature", "ROLE=NAME"), ("tmp=T", "unknown role"), ("co2=C", "names none of")],
)
def test_a_mistaken_choice_is_a_message(tmp_path, column, message):
    assert message in refusal(tmp_path, rows("T", [20]), columns=[column])


def two_zones(column, names=("hall", "站台")):
    first, second = (rows(f"{column},temp", [name] * 3, [20 + 5 * n] * 3) for n, name in enumerate(names))
    return first + second.partition("\n")[2]


@pytest.mark.parametrize("column", ["zone", "Room", "区域", "device_id"])
def test_zones_are_never_averaged(tmp_path, column):
    assert "several series ('hall', '站台'); choose one, as in --zone hall" in refusal(
        tmp_path, two_zones(column)
    )
    assert values(read(tmp_path, two_zones(column), zone="站台")) == {"temperature": [25] * 3}
    assert values(read(tmp_path, two_zones(column), columns=["zone="])) == {"temperature": [22.5] * 3}
    assert "'hall'" in refusal(tmp_path, two_zones(column), zone="attic")


def test_a_zone_column_of_any_name_is_noticed(tmp_path):
    assert "--column zone=lieu --zone hall" in refusal(tmp_path, two_zones("lieu"))
    assert (
        values(read(tmp_path, two_zones("lieu"), zone="hall", columns=["zone=lieu"]))["temperature"]
        == [20] * 3
    )


def test_a_zone_is_chosen_within_its_station(tmp_path):
    places = [(station, zone) for station in ("north", "south") for zone in ("hall", "platform")]
    text = "time,station,zone,temp\n" + "".join(
        f"2026-07-13T00:00Z,{station},{zone},{20 + n}\n" for n, (station, zone) in enumerate(places)
    )
    assert "--zone hall/north" in refusal(tmp_path, text, zone="hall")
    assert values(read(tmp_path, text, zone="south/hall")) == {"temperature": [22]}


def test_a_zone_is_found_in_the_names_of_columns(tmp_path):
    text = rows("hall_temperature,platform_temperature,platform_co2,outdoor_temp", [20], [25], [900], [5])
    assert values(read(tmp_path, text, zone="hall")) == {"temperature": [20], "outdoor_temperature": [5]}


def test_the_config_gives_the_zone_the_time_zone_and_the_step(tmp_path):
    config = saved(
        tmp_path,
        '[station]\nname = "q"\ntimezone = "Asia/Shanghai"\ncountry = "CN"\nstep_seconds = 600\n'
        '[mqtt]\nurl = "mqtt://127.0.0.1"\n[[zones.hall.sensors]]\ntopic = "t"\n',
        "station.toml",
    )
    path = saved(tmp_path, two_zones("zone").replace("Z,", ","))
    history = load_history([path], config=config)
    assert (history.window.step_s, values(history.window)) == (600, {"temperature": [20, 20]})
    in_utc = load_history([path], config=config, timezone="UTC")
    assert in_utc.window.start - history.window.start == 8 * 3600
    assert (in_utc.calendar.timezone, in_utc.calendar.country) == ("Asia/Shanghai", "CN")


def test_files_of_different_zones_are_refused(tmp_path):
    paths = [saved(tmp_path, rows("zone,temp", [name], [20]), f"{name}.csv") for name in ("hall", "platform")]
    with pytest.raises(HistoryError, match="files of one zone"):
        load_history(paths)
    assert values(load_history(paths, zone="hall").window) == {"temperature": [20]}


def test_every_channel_is_known_by_its_own_name():
    assert [meaning_of(name).channel for name in CHANNELS] == list(CHANNELS)
