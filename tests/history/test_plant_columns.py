"""Fans, meters and set-points, as building systems log them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.history.samples import read, rows, saved, values
from training.history.load import load_history


def plant(folder, header, *cells, columns, **options):
    text = rows(f"temp,{header}", [20] * len(cells[0]), *cells, **options)
    found = values(read(folder, text, columns=columns))
    del found["temperature"]
    return found


@pytest.mark.parametrize(
    ("unit", "cells", "shares"),
    [
        ("%", [0, 30, 100], [0, 0.3, 1]),
        ("50Hz", [0, 30, 50.03], [0, 0.6, 1]),
        ("60 Hz", ["0 Hz", "30 Hz", "60 Hz"], [0, 0.5, 1]),
        ("2-10V", [0, 6, 10], [0, 0.5, 1]),
        ("12000m3/h", [0, 3_000, 12_000], [0, 0.25, 1]),
        ("fraction", ["OFF", "On", "运行"], [0, 1, 1]),
    ],
)
def test_a_fan_as_it_is_logged(tmp_path, unit, cells, shares):
    assert plant(tmp_path, "Fan", cells, columns=[f"ventilation=Fan:{unit}"]) == {"ventilation": shares}


@pytest.mark.parametrize(
    ("unit", "cells", "kw"),
    [
        ("kWh", [1, 2, 1, 0.5], [12, 24, 12, 6]),
        ("Wh", [1_000, 2_000, 1_000, 500], [12, 24, 12, 6]),
        ("kWh-interval/4", [1, 2, 3, 4], [3, 6, 9, 12]),
        ("kWh-total", [9_000, 9_001, 9_003, 9_003], [12, 24, 0, None]),
        ("kWh-total", [9_000, 0, 9_002, 9_003], [12, 12, 12, None]),
        ("kWh-total", [9_000, 9_001, 9_500, 9_003, 9_004], [12, 12, 12, 12, None]),
        ("kWh-total", [9_000, "", "", 9_003], [12, 12, 12, None]),
        ("MWh-total", [9, 9.001, 9.003, 9.003], [12, 24, 0, None]),
        ("kW*7.5", ["on", "off", "on", "on"], [7.5, 0, 7.5, 7.5]),
    ],
)
def test_a_meter_as_it_is_logged(tmp_path, unit, cells, kw):
    assert plant(tmp_path, "M", cells, columns=[f"plant_kw=M:{unit}"]) == {"plant_kw": kw}


@given(st.lists(st.integers(100, 500), min_size=4, max_size=30), st.sampled_from([60, 300, 900, 3_600]))
def test_no_energy_is_lost_at_any_interval(tmp_path_factory, kwh, step_s):
    folder, kwh = tmp_path_factory.getbasetemp(), kwh * 5
    air = saved(folder, rows("temp", [20] * 3), "air.csv")
    for unit, cells in (("interval", kwh), ("total", 10**6 + np.cumsum([0, *kwh]))):
        meter = saved(folder, rows("M", cells, step_s=step_s), "meter.csv")
        window = load_history([air, meter], columns=[f"power_kw=M:kWh-{unit}"]).window
        assert np.nansum(window["power_kw"]) / 12 == pytest.approx(sum(kwh), abs=1e-3)


def test_a_cooled_room_with_two_meters_and_one_set_point(tmp_path):
    cells = [1, 0, 2, ""], [0.1, 0, 0.2, 0.1], [25, 25, 24, 24], [30, 0.1, 50, 25]
    columns = ["power_kw=water:kWh/4", "power_kw=fan:kWh", "ventilation=hz:50Hz", "running=hz"]
    found = plant(
        tmp_path, "water,fan,sp,hz", *cells, columns=[*columns, "cooling_setpoint=sp", "heating_setpoint=12"]
    )
    assert found == {
        "heating_setpoint": [12, 0, 12, 12],
        "cooling_setpoint": [25, 50, 24, 24],
        "ventilation": [0.6, 0, 1, 0.5],
        "power_kw": [4.2, 0, 8.4, 1.2],
    }
    both = plant(tmp_path, "sp", [200, 250], columns=["setpoint=sp:C*0.1"])
    assert both == {"heating_setpoint": [20, 25], "cooling_setpoint": [20, 25]}


def test_a_meter_that_is_silent_for_a_while_leaves_a_gap_in_the_sum(tmp_path):
    found = plant(tmp_path, "a,b", [1, "", 1], [2, 2, 2], columns=["power_kw=a", "power_kw=b"])
    assert found == {"power_kw": [3, None, 3]}


def test_a_setting_that_is_logged_on_change_stands_until_the_next(tmp_path):
    changes = {0: "On", 10: "Off", 17: "On", 36: "Off"}
    found = plant(tmp_path, "Fan", [changes.get(n, "") for n in range(40)], columns=["ventilation=Fan"])
    assert found["ventilation"] == [1] * 10 + [0] * 7 + [1] * 19 + [0] * 4
