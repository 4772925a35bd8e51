import json
from contextlib import suppress
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.outlook import OutlookSeries
from edge_agent.sensing.feeds import PRICES, WEATHER, FeedError, parse_csv, parse_json

BERLIN, BOTH, NAN = ZoneInfo("Europe/Berlin"), (*WEATHER, *PRICES), np.nan
START = 1_783_893_600  # 2026-07-13 00:00 in Berlin
HOURLY = {"start": START, "step_s": 3600}


def message(**keys):
    return parse_json(json.dumps(keys).encode(), BOTH, BERLIN)


def table(text):
    return parse_csv(text.encode(), BOTH, BERLIN)


def has(series, by_hour, start=START):
    found = series.at(start + np.array([round(hour * 3600) for hour in by_hour]))
    return found == pytest.approx(list(by_hour.values()), nan_ok=True)


def test_weather_is_interpolated_and_prices_are_held():
    found = message(
        **HOURLY, outdoor_temperature=[20, None, 24, 25], per_kwh=[0.1, None, -0.2], wind=["calm"]
    )
    assert has(found["outdoor_temperature"], {-0.1: NAN, 0: 20, 0.5: 21, 3: 25, 3.1: NAN})
    assert has(found["per_kwh"], {-0.1: NAN, 0: 0.1, 0.99: 0.1, 1: NAN, 2.99: -0.2, 3: NAN})
    assert set(found) == {"outdoor_temperature", "per_kwh"}


def test_the_last_of_a_bare_list_of_prices_holds_as_long_as_the_others():
    prices = OutlookSeries(START + np.array([0, 3600]), np.array([1.0, 2.0]), "pushed", held=True)
    assert has(prices, {1.99: 2, 2: NAN})


def test_the_sun_of_the_preceding_hour_stands_at_that_hours_middle():
    assert has(message(**HOURLY, irradiance=[0, 100, 300])["irradiance"], {0.5: 100, 1: 200, 1.5: 300})


def test_a_forecast_that_passes_a_physical_limit_a_little_is_cut_off_at_it():
    found = message(**HOURLY, outdoor_humidity=[90, 103], irradiance=[0, 1_650])
    assert has(found["outdoor_humidity"], {0: 90, 1: 100})
    assert found["irradiance"].values.max() == 1_600
    with pytest.raises(FeedError, match="irradiance cannot be 3000"):
        message(**HOURLY, irradiance=[0, 3_000])


def test_a_long_gap_in_the_weather_is_not_bridged():
    found = message(times=[START + hour * 3600 for hour in (0, 3, 12, 13)], temperature=[10, 13, 20, 22])
    assert has(found["outdoor_temperature"], {1: 11, 3: 13, 4: NAN, 12: 20, 12.5: 21})


def test_prices_may_change_their_interval_and_missing_rows_stay_unknown():
    times = [START + round(hour * 3600) for hour in (0, 1, 1.25, 1.5, 5, 5.25)]
    found = message(times=times, per_mwh=[10, 20, 30, 40, 50, 60])["per_kwh"]
    assert has(found, {0.9: 0.01, 1.3: 0.03, 1.7: 0.04, 1.75: NAN, 5.4: 0.06, 5.5: NAN})


@pytest.mark.parametrize(
    "text",
    [
        "time,outdoor_temperature,per_kwh\n2026-07-13 00:00,20,0.436\n2026-07-13 01:00,25,1.058\n",
        "\ufeffA\r\nTime;Temperature (°C);per_kwh\r\n2026/7/13 0:00;20,0;0,436\r\n2026/7/13 1:00;25;1,058",
        "per_mwh (€/MWh)\ttime\ttemperature [F]\n1058\t2026-07-12T23:00Z\t77\n436\t2026-07-12T22:00Z\t68\n",
        f"time,note,temperature,per_kwh\n{START}000,a,20,.436\n# later\n{START + 3600},,25,1.058\n,,,\n",
    ],
)
def test_a_table_gives_the_same_however_it_is_saved(text):
    found = table(text)
    assert has(found["outdoor_temperature"], {0: 20, 1: 25})
    assert has(found["per_kwh"], {0: 0.436, 1.9: 1.058, 2: NAN})


def test_the_hour_that_comes_twice_goes_by_the_order_of_the_rows():
    rows = [f"2026-10-25 0{hour}:00,{price}" for price, hour in enumerate((1, 2, 2, 3))]
    assert has(table("\n".join(["time,per_kwh", *rows]))["per_kwh"], {0: 0, 1: 1, 2: 2, 3: 3}, 1_792_882_800)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,price\n2026-07-13 00:00,1", "no line names the column time, and one of"),
        ("time,per_kwh\n07/01/2026 00:00,1", "line 2: cannot read the time"),
        ("time,per_kwh\n2026-03-29 02:30,1", "the clocks change"),
        ("time;per_mwh\n2026-07-13 00:00;1.234", "can be read two ways"),
        ('time,per_mwh\n2026-07-13 00:00,"1,234"\n2026-07-13 01:00,9.5', "can be read two ways"),
        ("time,per_kwh\n2026-07-13 00:00,0,5", "line 2: has more cells"),
        ("time,per_kwh (EUR/MWh)\n2026-07-13 00:00,80", "names two units"),
        ("time,per_kwh (ct/kWh)\n2026-07-13 00:00,8", "whole currency units"),
        ("time,temperature\n2026-07-13 00:00,293", "outdoor_temperature cannot be 293"),
        ("time,temperature\n2026-07-13 00:00,1\n2026-07-13 00:00,2", "two rows for 2026-07-12T22:00:00Z"),
        ("time,temperature\n", "has no values"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(text, cause):
    with pytest.raises(FeedError, match=cause):
        table(text)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"start": START, "per_kwh": [1]}, "start and step_s"),
        (HOURLY | {"price": [1]}, "has no list named"),
        (HOURLY | {"per_kwh": 1}, "not a list of numbers"),
        (HOURLY | {"per_kwh": [True]}, "not a list of numbers"),
        (HOURLY | {"per_kwh": [1], "per_mwh": [1]}, "gives per_kwh twice"),
        (HOURLY | {"per_kwh": [1] * 50_001}, "over 50,000 rows"),
        (HOURLY | {"note": " " * 2_000_000}, "over 2 MB"),
        ({"times": [START], "per_kwh": [1, 2]}, "2 values for 1 times"),
        ({"times": [0], "per_kwh": [1]}, "before 2010"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause(keys, cause):
    with pytest.raises(FeedError, match=cause):
        message(**keys)


ANY = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just(10**400)
TIMES = st.lists(st.integers(0, 200).map(lambda n: START + 900 * n), min_size=3, max_size=3) | st.lists(ANY)
VALUES = st.lists(st.none() | st.floats(0, 50), min_size=3, max_size=3) | st.lists(ANY) | ANY


@given(
    st.just(HOURLY)
    | st.fixed_dictionaries({"times": TIMES})
    | st.fixed_dictionaries({"start": ANY, "step_s": ANY}),
    st.dictionaries(st.sampled_from(BOTH), VALUES, max_size=2),
)
def test_any_message_is_refused_or_gives_finite_values_at_rising_times(times, lists):
    with suppress(FeedError):
        for series in message(**times, **lists).values():
            assert (np.diff(series.times) > 0).all() and not np.isinf(series.values).any()
