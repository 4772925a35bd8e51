"""From a ridership forecast or a timetable to the expected-passengers file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import UserError
from edge_agent.forecasting.passengers.expected import read_expected
from tests.passengers import made

HALL = "--zone hall --timezone Asia/Shanghai --out expected.csv"
TIMETABLE = "train,departure,seats,predicted_load_factor\nG1,09:00,1000,0.9\nG2,00:10,500,0.4\n"


def entries(start, step_s, steps, zone="hall", timezone="Asia/Shanghai"):
    start = int(pd.Timestamp(start, tz=timezone).timestamp())
    return read_expected(Path("expected.csv"), Calendar()).on_grid(zone, start, step_s, steps)


def test_a_days_ridership_takes_the_shape_of_the_zones_counts(train):
    made.counts(series=["gate", "hall"]).to_csv("counts.csv", index=False)
    Path("days.csv").write_text("date,forecast\n2026-10-01,2000000\n2026-10-03,1000000\n")
    with pytest.raises(UserError, match=r"times the counts in counts.csv.*--share 0.003"):
        train(f"ridership expected days.csv --counts counts.csv {HALL}")
    train(f"ridership expected days.csv --counts counts.csv --share 0.01 {HALL}")
    np.testing.assert_allclose(entries("2026-10-01", 86_400, 3), [20_000, np.nan, 10_000], rtol=1e-3)
    shape = made.daily_shape(np.arange(5, 23))
    np.testing.assert_allclose(entries("2026-10-01 05:00", 3600, 18), 20_000 * shape / shape.sum(), rtol=0.15)


def test_opening_hours_follow_the_clocks_on_a_day_of_25_hours(train):
    Path("days.csv").write_text("date,passengers\n2026-10-25,2500\n")
    place = "--zone =hall --timezone Europe/Paris"
    train(f"ridership expected days.csv --hours 00:00-24:00 {place} --out expected.csv")
    np.testing.assert_allclose(
        entries("2026-10-25", 3600, 26, "=hall", "Europe/Paris"), [100] * 25 + [np.nan], 1e-3
    )
    assert ",'=hall," in Path("expected.csv").read_text()


def test_a_trains_passengers_arrive_before_it_leaves_on_the_days_that_it_runs(train):
    days = "--from 2026-10-09 --to 2026-10-11 --days working"
    Path("timetable.csv").write_text(TIMETABLE)
    train(f"load-factor expected timetable.csv {days} --country CN {HALL}")
    curve = 900 * np.array([np.nan, 1, 2, 3, 4, 5, 4, 3, 2, 1, np.nan]) / 25
    np.testing.assert_allclose(entries("2026-10-10 08:10", 300, 11), curve)  # a working Saturday
    np.testing.assert_allclose(entries("2026-10-08 23:00", 86_400, 3), [1100, 1100, np.nan])


def test_a_timetable_may_give_dates_zones_and_shares(train):
    Path("timetable.csv").write_text(
        "date,zone,departure,seats,load_factor,boarding_share\n2026-10-01,hall,09:00,,1,0.5\n"
        "2026-10-01,east,09:00,900,1,\n2026-10-02,hall,25:00,200,50%,\n"
    )
    train(f"load-factor expected timetable.csv --seats 800 --share 0.2 --lead 5 {HALL}")
    np.testing.assert_allclose(entries("2026-10-01", 86_400, 3), [400, np.nan, 20])
    assert entries("2026-10-01 08:55", 300, 1) == [400]


def test_a_departure_with_a_date_runs_only_on_that_day(train):
    Path("timetable.csv").write_text("departure,seats,load_factor\n2026-10-02 09:00,500,1\n")
    train(f"load-factor expected timetable.csv --from 2026-10-01 --to 2026-10-03 {HALL}")
    np.testing.assert_allclose(entries("2026-10-01", 86_400, 3), [np.nan, 500, np.nan])


def test_a_new_train_adds_to_the_usual_day_or_to_another_file(train):
    made.counts(series=["gate"]).assign(gate=120).to_csv("counts.csv", index=False)
    Path("timetable.csv").write_text(TIMETABLE)
    train(f"load-factor expected timetable.csv --from 2026-10-12 --counts counts.csv {HALL}")
    assert entries("2026-10-12 08:15", 2700, 1) == pytest.approx(900 + 90)
    Path("fair.csv").write_text("time,zone,passengers\n2026-10-12 08:00,hall,60\n2026-10-20 08:00,hall,60\n")
    train(f"load-factor expected timetable.csv --from 2026-10-12 --add fair.csv {HALL}")
    np.testing.assert_allclose(entries("2026-10-12", 7 * 86_400, 2), [900 + 60 + 24, 60])


@pytest.mark.parametrize(
    ("timetable", "options", "message"),
    [
        (TIMETABLE, "", "say when the trains run"),
        (TIMETABLE, "--from 2026-10-01 --to 2027-10-01", "at most 92 days"),
        (TIMETABLE, "--from 2026-10-12 --days off", "leaves none of the dates"),
        (TIMETABLE.replace("seats", "x"), "--from 2026-10-01", "give --seats"),
        (
            TIMETABLE.replace("predicted_load_factor", "x"),
            "--from 2026-10-01",
            "run edge-train load-factor predict",
        ),
        (TIMETABLE.replace("500", ""), "--from 2026-10-01", "line 3, column 'seats'"),
        (TIMETABLE, "--from 2026-10-01 --share 0", "no passengers are expected"),
    ],
)
def test_mistakes_are_named_and_leave_the_agents_file_alone(train, timetable, options, message):
    Path("timetable.csv").write_text(timetable)
    Path("expected.csv").write_text("as it was")
    with pytest.raises(UserError, match=message):
        train(f"load-factor expected timetable.csv {options} {HALL}")
    assert Path("expected.csv").read_text() == "as it was"
