"""A timetable or a ridership forecast makes the plant of a simulated hall prepare for a crowd."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.times import iso
from edge_agent.cycle import LOOK_AHEAD_STEPS, State
from edge_agent.forecasting.passengers.expected import read_expected
from tests.control.hall import STEP_S, commissioned, decided, model_of, zone_with
from tests.passengers import made

WINTER = (0, 2.0)
HALL = "--counts counts.csv --zone hall --timezone UTC --out expected.csv"


def save_counts(hall):
    window = hall.window()
    counts = pd.DataFrame({"time": map(iso, window.times), "hall": window["passengers"]})
    counts.to_csv("counts.csv", index=False)


def serve(zone, days, crowd, hours, told):
    """Run the hall under the cycle for some hours, and return each step's truth and reason by its hour."""
    hall, state, steps = commissioned(*WINTER).run(days), State(), {}
    hall.extra_entries, file = crowd, read_expected(Path("expected.csv"), Calendar())
    for _ in range(hours * 3600 // STEP_S):
        hour = hall.hour
        expected = file.on_grid("hall", hall.time, STEP_S, LOOK_AHEAD_STEPS) if told else None
        decision, state = decided(zone, state, hall.window(), hall.time, expected)
        command = decision.command
        hall.step(*command.temperatures, command.ventilation)
        steps[hour] = hall.rows[-1] | {"reason": command.reason}
    return pd.DataFrame.from_dict(steps, orient="index")


@pytest.mark.parametrize("planner", ["optimiser", "rule"])
def test_a_train_that_has_never_run(train, planner):
    hall = commissioned(*WINTER)
    save_counts(hall)
    made.trains(80).to_csv("trains.csv", index=False)
    Path("new.csv").write_text(
        "train,type,departure,arrival,duration_min,origin_daily_passengers,destination_daily_passengers,seats\n"
        "G999,express,17:00,18:00,60,20000,900,1000\n"
    )
    train("load-factor fit trains.csv --out model.json")
    train("load-factor predict new.csv --model model.json --out timetable.csv")
    train(f"load-factor expected timetable.csv --from {iso(hall.time)[:10]} --lead 30 {HALL}")

    boarding = hall.time + 17 * 3600 - np.array([2, 1]) * STEP_S
    zone = zone_with(model_of(*WINTER) if planner == "optimiser" else None)
    crowd = dict.fromkeys(boarding.tolist(), 415)
    told, untold = (serve(zone, 14 / 24, crowd, 4, told) for told in (True, False))
    assert told["reason"].loc[:16.25].str.contains("expected crowd").any()
    assert told["ventilation"].loc[15.5:16.25].mean() > untold["ventilation"].loc[15.5:16.25].mean() + 0.2
    assert told["co2"].max() < untold["co2"].max()


def test_a_holiday_that_the_sensors_have_never_seen(train):
    """The hall has two ordinary weeks behind it, and tomorrow is Peru's Independence Day."""
    hall, peru = commissioned(*WINTER).run(1), Calendar(country="PE")
    save_counts(hall)
    usual = hall.truth("passengers", 14).reshape(14, -1).mean(axis=0)
    days = hall.time // DAY_S + np.arange(-800, 0)
    daily = (
        usual.sum() * np.where(peru.is_holiday(days), 2.5, 1) * np.random.default_rng(0).normal(1, 0.02, 800)
    )
    pd.DataFrame({"date": days.astype("datetime64[D]"), "passengers": daily}).to_csv("daily.csv", index=False)
    train("ridership fit daily.csv --country PE --out model.json")
    train("ridership predict --model model.json --days 1 --out days.csv")
    train(f"ridership expected days.csv {HALL}")
    assert pd.read_csv("expected.csv")["passengers"].sum() == pytest.approx(2.5 * usual.sum(), rel=0.1)

    crowd = {hall.time + step * STEP_S: 1.5 * entries for step, entries in enumerate(usual) if entries}
    zone = zone_with(model_of(*WINTER))
    told, untold = (serve(zone, 1 + 5 / 24, crowd, 3, told) for told in (True, False))
    assert told["ventilation"].loc[:7].sum() > untold["ventilation"].loc[:7].sum() + 0.5
    assert told["co2"].loc[7:].mean() < untold["co2"].loc[7:].mean() - 50
