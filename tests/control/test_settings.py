from datetime import datetime

import numpy as np
import pytest
from pydantic import ValidationError

from edge_agent.control.mpc.horizon import horizon
from edge_agent.control.presets import PRESETS
from edge_agent.control.schedule import Timetable, open_steps
from edge_agent.control.settings import ControlSettings
from edge_agent.control.tariff import prices
from edge_agent.core.calendar import Calendar
from edge_agent.core.schema import explain
from edge_agent.core.window import Window

CHINA = Calendar("Asia/Shanghai", "CN")


def at(*texts, offset="+08:00"):
    return np.array([int(datetime.fromisoformat(text + offset).timestamp()) for text in texts])


def test_hours_go_by_weekday_and_holiday_and_run_past_midnight():
    hours = {"daily": ["06:00-22:00"], "friday": ["06:00-01:30"], "sunday": [], "holiday": ["09:00-12:00"]}
    cases = {
        "2026-07-16T05:55": False,
        "2026-07-16T06:00": True,
        "2026-07-16T22:00": False,
        "2026-07-18T01:25": True,  # Friday night
        "2026-07-18T01:30": False,
        "2026-07-19T12:00": False,  # Sunday
        "2026-10-01T08:00": False,  # National Day
        "2026-10-01T09:00": True,
    }
    assert Timetable(ControlSettings(hours=hours), CHINA).schedule(at(*cases), 300).is_open.tolist() == list(
        cases.values()
    )


def test_hours_follow_the_local_clock_over_daylight_saving():
    times = at("2026-03-28T04:30", "2026-03-29T04:30", offset="Z")
    zone = ControlSettings(hours={"daily": ["06:00-22:00"]})
    assert Timetable(zone, Calendar("Europe/Berlin")).schedule(times, 300).is_open.tolist() == [False, True]


def test_seasons_may_span_the_new_year():
    times = at("2027-01-10T12:00", "2027-03-15T23:00", "2027-03-16T00:00", "2027-07-01T12:00")
    found = Timetable(ControlSettings(presets=["GB 50226"]), CHINA).schedule(times, 300)
    assert found.band.tolist() == [[18, 20], [18, 20], [18, 26], [26, 28]]
    assert found.may_cool.tolist() == [False, False, True, True]


def test_prices_go_by_local_hour_and_kind_of_day():
    tariff = ControlSettings(tariff={"per_kwh": list(range(24)), "rest_day_per_kwh": 0.5}).tariff
    assert prices(tariff, CHINA, at("2026-07-17T09:55", "2026-07-18T09:55")).tolist() == [9, 0.5]


def test_a_key_that_is_set_wins_over_presets_and_a_later_preset_over_an_earlier():
    limits = ControlSettings(presets=["GB 37488", "GB/T 18883"], limits={"pm25": 35}).limits
    assert (limits.co2_ppm, limits.pm25, limits.pm10) == (1000, 35, 150)
    assert all(ControlSettings(presets=[name]).presets == (name,) for name in PRESETS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"hours": {"daily": ["5-24"]}}, 'hours.daily.0: write a span as "05:00-24:00"'),
        ({"hours": {"monday": ["06:00-06:00"]}}, 'all day is "00:00-24:00"'),
        ({"bands": {"open": [26, 18]}}, "bands.open: write the lower temperature first"),
        ({"bands": {"open": [20, 20.5]}}, "narrower than limits.gap_k"),
        ({"bands": {"closed": [20, 30]}}, "must contain the open band"),
        ({"bands": {"seasons": [{"first": "31-05", "last": "09-01"}]}}, 'as in "06-15"'),
        ({"limits": {"heating_range": [5, 15]}}, "must contain the edges"),
        ({"limits": {"deadband_k": 2}}, "lower deadband_k"),
        ({"tariff": {"per_kwh": [0.1] * 23}}, "tariff.per_kwh: give one price, or 24"),
        ({"presets": ["GB 1"]}, "choose from GB 50226"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(given, message):
    with pytest.raises(ValidationError) as error:
        ControlSettings.model_validate(given)
    assert message in explain(error.value)


@pytest.mark.parametrize("step_s", [60, 300, 900, 3600])
def test_blocks_cover_two_days_and_none_straddles_a_price_of_the_first_30_hours(step_s):
    zone = ControlSettings(hours={"daily": ["05:30-23:00"]}, tariff={"per_kwh": [1] * 7 + [3] * 12 + [2] * 5})
    blocks = horizon(
        zone.tariff, CHINA, {"hall": Timetable(zone, CHINA)}, int(at("2026-07-16T13:00")[0]), step_s
    )
    assert blocks.hours.sum() == pytest.approx(48) and blocks.cuts.size < 45
    planned, real, near = (
        blocks.spread(blocks.price),
        prices(zone.tariff, CHINA, blocks.times),
        30 * 3600 // step_s,
    )
    assert (planned[:near] == real[:near]).all() and planned.sum() == pytest.approx(real.sum())


@pytest.mark.parametrize("step_s", [60, 300, 3600])
def test_a_windows_open_steps_are_those_of_the_timetable_wherever_it_starts(step_s):
    zone = ControlSettings(hours={"daily": ["06:10-13:00", "22:00-01:30"], "holiday": ["09:00-12:00"]})
    calendar, chance = Calendar("Europe/Berlin", "DE"), np.random.default_rng(0)
    for start, steps in chance.integers(0, (20 * 86_400, 3_000), (30, 2)).tolist():
        grid = Window(int(at("2026-03-20T00:00")[0]) + start, step_s, steps, {})  # summer time, then Easter
        wanted = Timetable(zone, calendar).is_open(grid.times, step_s)
        assert open_steps(zone.hours, calendar, grid).tolist() == wanted.tolist()
