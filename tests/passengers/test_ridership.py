import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.core.errors import UserError
from tests.passengers import made
from training.passengers.inputs import parse_day
from training.passengers.ridership import paper
from training.passengers.ridership.choices import Method
from training.passengers.ridership.daily import load_daily
from training.passengers.ridership.facts import day_facts
from training.passengers.ridership.weather import day_and_night


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(paper, "ROUNDS", 40)
    monkeypatch.setattr(paper, "FOREST_TREES", 20)


def short():
    return made.ridership("2024-07-01", "2024-10-20")


def backtest(train, table, options="", first="2024-09-25"):
    table.to_csv("daily.csv", index=False)
    train(f"ridership backtest daily.csv --from {first} --country CN --out forecasts.csv {options}")
    return pd.read_csv("forecasts.csv", index_col="date")["forecast"]


def test_the_default_follows_growth_rain_the_moon_and_make_up_days(train):
    table = made.ridership()
    forecast = backtest(train, table.drop(index=range(400, 420)), first="2024-12-01")
    error = (forecast / table.set_index("date")["passengers"] - 1).abs().dropna()
    assert len(error) == 91
    assert error.mean() < 0.025
    assert (
        error[["2025-01-26", "2025-01-29", "2025-02-08"]].max() < 0.1
    )  # a working Sunday, New Year, a Saturday


@pytest.mark.parametrize("method", list(Method))
@pytest.mark.parametrize("days", [1, 5])
def test_no_forecast_depends_on_a_count_that_it_should_not_have_seen(train, method, days):
    table, options = short(), f"--method {method} --days {days}"
    whole, cut = backtest(train, table, options), table[:-17].copy()
    cut.loc[cut.index[-days:], "passengers"] = 9
    pd.testing.assert_series_equal(backtest(train, cut, options), whole[:-17], check_dtype=False)


@pytest.mark.parametrize("method", list(Method))
def test_a_saved_model_forecasts_14_days_as_the_backtest_does(train, method):
    table = short()
    expected = backtest(train, table, f"--method {method} --days 14", first="2024-10-20")
    table[:-14].to_csv("past.csv", index=False)
    table[-14:].drop(columns="passengers").to_csv("weather.csv", index=False)
    train(f"ridership fit past.csv --country CN --method {method} --out model.json")
    predicted = pd.read_csv(io.StringIO(train("ridership predict weather.csv --model model.json").stdout))
    assert predicted["date"].tolist() == table["date"][-14:].tolist()
    assert predicted["forecast"].iloc[-1] == pytest.approx(expected.item())


def test_newer_counts_move_the_forecast_on_and_weather_is_optional(train):
    table = short().drop(columns="weather")
    table[:-10].to_csv("past.csv", index=False)
    table[-10:].assign(passengers=2 * table["passengers"]).to_csv("new.csv", index=False)
    train("ridership fit past.csv --country CN --out model.json")
    train("ridership predict new.csv --model model.json --days 1 --out next.csv")
    ((date, forecast),) = pd.read_csv("next.csv").to_numpy()
    assert date == "2024-10-21"
    assert forecast == pytest.approx(2 * table["passengers"].iloc[-7], rel=0.25)


def test_a_closure_does_not_spoil_the_days_after_it(train):
    table = short().set_index("date")
    table.loc["2024-10-15", "passengers"] = 0
    forecast = backtest(train, table.reset_index())
    assert forecast["2024-10-17":].to_numpy() == pytest.approx(table["passengers"]["2024-10-17":], rel=0.15)


@pytest.mark.parametrize("method", list(Method))
def test_a_gap_of_months_still_gets_forecasts(train, method):
    table = made.ridership("2024-04-01", "2024-09-30")
    forecast = backtest(train, pd.concat([table[:60], table[-5:]]), f"--method {method}")
    assert forecast.between(20_000, 70_000).tolist() == [True] * 5


def test_the_papers_holiday_classes_and_make_up_days(tmp_path):
    made.ridership().to_csv(tmp_path / "daily.csv", index=False)
    facts = day_facts(load_daily(tmp_path / "daily.csv"), "CN")
    classes = pd.Series(paper.holiday_classes(facts), facts.table.index)
    days = [parse_day(f"2024-{day}") for day in ("02-17", "02-18", "05-04", "10-06", "10-12", "10-13")]
    assert classes[days].tolist() == [1, 0, 3, 2, 0, 0]
    assert facts.table["working"][days].tolist() == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("chinese", "english", "grades"),
    [
        ("晴", "Sunny", (0, 0)),
        ("多云~阴", "partly-cloudy / OVERCAST", (1, 1)),
        ("多云，有轻度霾", "Cloudy, haze", (2, 2)),
        ("阴有雷阵雨~晴", "thunderstorms~clear", (3, 0)),
        ("雨夹雪", "Light Rain", (4, 4)),
        ("小到中雨", "moderate_rain", (5, 5)),
        ("大到暴雨", "Heavy snow", (6, 6)),
        ("多云，无雨", "cloudy, no rain", (1, 1)),
        ("傍晚", "n.a.", (None, None)),
    ],
)
def test_weather_words(chinese, english, grades):
    assert day_and_night(chinese) == day_and_night(english) == grades


def test_chinese_headings_and_fahrenheit_are_understood(tmp_path):
    (tmp_path / "a.csv").write_text(
        "日期,客运量,最高气温,最低气温\n2024-07-01,5,30℃,20℃\n2024-07-03,6,10℃,0℃\n"
    )
    (tmp_path / "b.csv").write_text("Date,Rides,High (°F),low_f\n2024-07-03,6,50,32\n2024-07-01,5,86,68\n")
    daily = load_daily(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(daily, load_daily(tmp_path / "b.csv"))
    np.testing.assert_array_equal(daily["high"], [30, np.nan, 10])


def test_the_report_has_the_papers_figures_and_admits_to_observed_weather(train):
    backtest(train, short(), "--report page.html")
    page, figures = Path("page.html").read_text(), json.loads(Path("page.json").read_text())
    for words in ("Pearson", "against rounds", "importance", "features a tree", "as it was observed"):
        assert words in page
    assert figures["mape_by_days_ahead"]["default"][0] == pytest.approx(figures["errors"][0]["MAPE %"])


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda t: t, "--to 2024-09-01", "no row lies from --from to --to"),
        (lambda t: t, "--to 1.10.24", "write it as 2026-07-13"),
        (lambda t: t, "--since 2024-09-20", "has 5 counted days"),
        (lambda t: t.rename(columns={"passengers": "x"}), "", "--column passengers=NAME"),
        (lambda t: pd.concat([t, t[:1].assign(passengers=1)]), "", "line 2.*differs"),
        (lambda t: t.assign(low_c="3-"), "", "line 2.*unknown unit"),
        (lambda t: t.assign(high_c=86), "", "line 2.*°F"),
    ],
)
def test_mistakes_are_named(train, spoil, options, message):
    with pytest.raises(UserError, match=message):
        backtest(train, spoil(short()), options)
