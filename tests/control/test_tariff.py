import re
import tomllib
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from edge_agent.config import Config
from edge_agent.control.tariff import bill, billing_period, demand_rates, peaks, prices
from edge_agent.control.tariff_settings import Tariff
from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import ConfigError
from edge_agent.core.schema import explain

CHINA, UTC = Calendar("Asia/Shanghai", "CN"), Calendar()
ZONES = st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Santiago", "America/Havana"])
quick = settings(max_examples=40, derandomize=True, deadline=None)


def at(text, calendar=UTC):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(calendar.timezone)).timestamp())


def priced(tariff, calendar, cases):
    times = np.array([at(text, calendar) for text in cases])
    return dict(zip(cases, prices(tariff, calendar, times).tolist(), strict=True))


def test_the_first_period_that_covers_a_time_prices_it():
    periods = [
        {"per_kwh": -0.2, "hours": ["11:30-13:10"], "days": ["holiday"]},
        {"per_kwh": 3, "hours": ["18:00-21:00"], "first": "12-15", "last": "01-15", "days": ["working"]},
        {"per_kwh": 2, "hours": ["17:00-22:00"], "months": [1, 7]},
        {"per_kwh": 0.4, "hours": ["23:00-07:00"], "days": ["saturday"]},
    ]
    cases = {
        "2026-10-01T11:29": 1,
        "2026-10-01T11:30": -0.2,
        "2026-10-01T13:10": 1,
        "2026-01-04T18:00": 3,  # a Sunday that is worked
        "2026-01-11T18:00": 2,
        "2026-01-15T20:59": 3,
        "2026-01-16T18:00": 2,
        "2026-07-18T06:59": 0.4,
        "2026-07-18T23:00": 0.4,
        "2026-07-19T01:00": 0.7,  # Saturday's span does not run into Sunday
    }
    assert priced(Tariff(per_kwh=1, rest_day_per_kwh=0.7, periods=periods), CHINA, cases) == cases | {
        "2026-10-01T11:29": 0.7,
        "2026-10-01T13:10": 0.7,
    }


def test_a_suppliers_holidays_replace_the_countrys():
    tariff = Tariff(per_kwh=1, periods=[{"per_kwh": 2, "days": ["rest"]}], holidays=[date(2026, 7, 1)])
    cases = {"2026-07-01T12:00": 2, "2026-10-01T12:00": 1, "2026-01-04T12:00": 2}
    assert priced(tariff, CHINA, cases) == cases


def test_saying_nothing_of_demand_differs_from_having_none():
    times = np.arange(0, 900, 300)
    assert Tariff().demand is None and Tariff(demand=[]).demand == ()
    assert demand_rates(Tariff(), UTC, times).shape == (0, 3)
    assert peaks(Tariff(), UTC, 0, 300, np.ones(3)).shape == (0,)


def test_a_bill_worked_by_hand():
    tariff = Tariff(
        per_kwh=0.1,
        periods=[{"per_kwh": 0.3, "hours": ["16:00-21:00"]}],
        demand=[{"per_kw": 10}, {"per_kw": 20, "hours": ["16:00-21:00"], "interval_minutes": 30}],
        fuel_per_kwh=0.05,
    )
    power = np.full(288, 100.0)
    power[10 * 12] = 400  # 200 kW over its quarter-hour
    power[17 * 12 + 5 : 17 * 12 + 7] = 220  # split between two half-hours of 120 kW
    found = bill(tariff, UTC, at("2026-06-10"), 300, power, fuel_kw=np.full(288, 50.0))
    assert found.periods[0].peak_kw.tolist() == [200, 120]
    assert found.energy == pytest.approx((1900 + 25) * 0.1 + (500 + 20) * 0.3)
    assert (found.demand, found.fuel) == (4400, 60) and found.total == found.energy + 4460
    assert bill(tariff, UTC, at("2026-06-10"), 300, power, prorate=True).demand == pytest.approx(4400 / 30)


def test_given_prices_win_where_they_are_known_and_gaps_are_counted():
    found = bill(Tariff(per_kwh=2), UTC, 0, 3600, np.array([1, 1, np.nan]), per_kwh=np.array([-5, np.nan, 1]))
    assert (found.total, found.missing_s) == (-3, 3600)
    assert bill(Tariff(per_kwh=1, demand=[{"per_kw": 1}]), UTC, 0, 300, np.empty(0)).total == 0
    with pytest.raises(ConfigError, match="set fuel_per_kwh"):
        bill(Tariff(), UTC, 0, 300, np.ones(1), fuel_kw=np.ones(1))


def test_only_complete_intervals_make_a_peak():
    tariff = Tariff(per_kwh=1, demand=[{"per_kw": 1}, {"per_kw": 1, "hours": ["12:00-13:00"]}])
    power = np.array([900, 30, 60, 90, 900, np.nan, 900, 900, 900])
    assert peaks(tariff, UTC, 600, 300, power).tolist() == [60, 0]


def test_each_billing_period_has_its_own_peak_and_a_change_of_season_splits_the_charges():
    demand = [{"per_kw": 31, "months": [5]}, {"per_kw": 62, "months": [6]}]
    tariff, start = Tariff(per_kwh=0, demand=demand, billing_day=11), at("2026-05-31")
    found = bill(tariff, UTC, start, 3600, np.repeat([100.0] + [200] * 10 + [50], 24))
    assert [period.peak_kw.tolist() for period in found.periods] == [[100, 200], [0, 50]]
    assert found.demand == pytest.approx(21 * 100 + 20 * 200 + 62 * 20 / 30 * 50)
    rates = demand_rates(tariff, UTC, np.array([start, at("2026-06-10")]))
    assert rates == pytest.approx(np.array([[21, 0], [0, 20]]))


@pytest.mark.parametrize(
    ("keys", "time", "period"),
    [
        ({}, "2026-12-31T23:59", ("2026-12-01", "2027-01-01")),
        ({"billing_day": 31}, "2026-03-01", ("2026-02-28", "2026-03-31")),
        ({"billing_day": 15}, "2026-01-15", ("2026-01-15", "2026-02-15")),
        ({"billing_dates": ["2026-01-09", "2026-02-11"]}, "2026-02-10", ("2026-01-09", "2026-02-11")),
        ({"billing_dates": ["2026-01-09", "2026-02-11"]}, "2026-01-08", ("2025-12-09", "2026-01-09")),
        ({"billing_dates": ["2026-01-09", "2026-02-11"]}, "2026-04-01", ("2026-03-11", "2026-04-11")),
    ],
)
def test_billing_periods_begin_at_local_midnight(keys, time, period):
    assert billing_period(Tariff(**keys), CHINA, at(time, CHINA)) == tuple(at(end, CHINA) for end in period)


@quick
@given(ZONES, st.integers(1, 31), st.lists(st.integers(1, 60), max_size=4))
def test_billing_periods_tile_the_year(timezone, day, gaps):
    dates = [date(2026, 3, day) + timedelta(days=int(days)) for days in np.cumsum(gaps)]
    tariff, calendar = Tariff(billing_dates=dates) if dates else Tariff(billing_day=day), Calendar(timezone)
    time = billing_period(tariff, calendar, at("2026-01-01"))[0]
    for _ in range(14):
        start, end = billing_period(tariff, calendar, time)
        assert start == time < end and billing_period(tariff, calendar, end - 1) == (start, end)
        time = end


@quick
@given(
    ZONES,
    st.sampled_from([60, 300, 600, 900, 3600]),
    st.sampled_from([5, 15, 30, 60]),
    st.lists(st.integers(0, 1439), min_size=2, max_size=2, unique=True),
    st.integers(0, 2**32),
)
def test_a_bill_agrees_with_one_added_up_by_the_minute(timezone, step_s, interval, ends, seed):
    span = "-".join(f"{end // 60}:{end % 60:02}" for end in ends)
    when, calendar = {"hours": [span], "days": ["sunday"]}, Calendar(timezone)
    charge = {"per_kw": 7, "interval_minutes": interval, **when}
    tariff = Tariff(per_kwh=1, periods=[{"per_kwh": -3, **when}], demand=[charge])
    rng, start = np.random.default_rng(seed), at("2026-10-24T12:00")  # Berlin's clocks go back that night
    power = rng.uniform(0, 500, 36 * 3600 // step_s)
    power[rng.random(power.size) < 0.02] = np.nan

    minutes = np.repeat(power, step_s // 60)
    times = start + 60 * np.arange(minutes.size)
    clock = [datetime.fromtimestamp(time, ZoneInfo(timezone)) for time in times.tolist()]
    inside = [
        now.weekday() == 6 and (now.hour * 60 + now.minute - ends[0]) % 1440 < (ends[1] - ends[0]) % 1440
        for now in clock
    ]
    starts = [n for n in range(minutes.size - interval + 1) if inside[n] and not clock[n].minute % interval]
    peak = np.nanmax([0, *(minutes[n : n + interval].mean() for n in starts)])

    found = bill(tariff, calendar, start, step_s, power)
    assert found.energy == pytest.approx(np.nansum(minutes * np.where(inside, -3, 1)) / 60)
    assert found.demand == pytest.approx(7 * peak)
    assert peaks(tariff, calendar, start, step_s, power) == pytest.approx([peak])
    rates = demand_rates(tariff, calendar, times)[0]
    assert all((rates[n : n + interval] == 7).all() for n in starts)
    assert (rates > 0).sum() < (len(starts) + 2) * interval


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"periods": [{"per_kwh": 2}]}, "per_kwh is missing"),
        ({"demand": [{"per_kw": 2}]}, "per_kwh is missing"),
        ({"periods": [{"per_kwh": 2, "first": "06-01"}]}, "periods.0: a season needs both ends"),
        ({"periods": [{"per_kwh": 2, "days": ["weekdays"]}]}, "'working', 'rest', 'holiday', 'monday'"),
        ({"demand": [{"per_kw": 2, "interval_minutes": 25}]}, "must divide an hour"),
        ({"demand": [{"per_kw": 2, "months": [1], "windows": [{}]}]}, "inside each window"),
        ({"billing_dates": ["2026-02-01", "2026-01-01"]}, "2026-01-01 follows 2026-02-01"),
        ({"billing_dates": ["2026-02-01"], "billing_day": 5}, "not both"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(ValidationError) as error:
        Tariff.model_validate(keys)
    assert message in explain(error.value)


def test_holiday_prices_need_to_know_the_holidays():
    tariff = {"per_kwh": 1, "periods": [{"per_kwh": 2, "days": ["holiday"]}]}
    zone = {"sensors": [{"topic": "a", "preset": "airgradient"}], "tariff": tariff}
    station = {"station": {"name": "s", "timezone": "UTC"}, "mqtt": {"url": "mqtt://localhost"}}
    with pytest.raises(ValidationError, match=r"set station\.country"):
        Config.model_validate(station | {"zones": {"hall": zone}})


@pytest.mark.parametrize("heading", ["### Beijing", "### PG&E"])
def test_the_manuals_examples_give_the_bills_that_it_states(heading):
    page = (
        (Path(__file__).parents[2] / "docs/how-to/tariffs.md").read_text(encoding="utf-8").split(heading)[1]
    )
    tariff = Tariff(**tomllib.loads(page.split("```toml")[1].split("```")[0])["zones"]["hall"]["tariff"])
    power = np.full(31 * 24, 300.0)
    power[16] = 500
    found = bill(tariff, CHINA, at("2026-07-01", CHINA), 3600, power)
    assert re.findall(r"\| ([\d,.]+) \|\n", page)[:2] == [f"{found.energy:,.2f}", f"{found.demand:,.2f}"]
