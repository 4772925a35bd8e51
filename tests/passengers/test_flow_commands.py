import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from edge_agent.core.errors import UserError
from edge_agent.cycle import ServedSystem, State, cycle
from tests.offline import Rig
from tests.passengers import made
from training.passengers.flow.choices import Method
from training.passengers.flow.counts import load_counts

FROM = "--from 2026-03-18"


def backtest(train, table, options=""):
    table.to_csv("counts.csv", index=False)
    train(f"flow backtest counts.csv {FROM} --out forecasts.csv {options}")
    return pd.read_csv("forecasts.csv")


def options_of(method):
    return f"--method {method}" + " --k 3" * (method in (Method.PAPER, Method.KNN))


def test_the_backtest_forecasts_every_row_from_local_midnight(train):
    forecasts = backtest(train, made.counts())
    assert list(forecasts) == ["series", "time", "forecast"]
    assert forecasts.iloc[0, :2].tolist() == ["north", "2026-03-17T21:00:00Z"]
    assert forecasts.groupby("series").size().to_dict() == {"north": 54, "south": 54}


@pytest.mark.parametrize("method", list(Method))
@pytest.mark.parametrize("steps", [1, 3])
def test_no_forecast_depends_on_a_count_that_it_should_not_have_seen(train, method, steps):
    table, options = made.counts(series=["north"]), f"{options_of(method)} --steps {steps}"
    whole, cut = backtest(train, table, options), table[:-25].copy()
    cut.loc[cut.index[-steps:], "north"] = 90_000
    pd.testing.assert_frame_equal(backtest(train, cut, options), whole[:-25])


@pytest.mark.parametrize("method", list(Method))
def test_a_saved_model_makes_the_papers_recursive_forecast_over_a_night(train, method):
    table = made.counts(series=["north"])
    recursive = backtest(train, table, f"{options_of(method)} --recursive --steps 20")
    table[:-54].to_csv("past.csv", index=False)
    train(f"flow fit past.csv --out model.json {options_of(method)}")
    predicted = train("flow predict --model model.json --steps 20").stdout
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(predicted)), recursive)


def test_newer_counts_carry_a_model_on_and_a_weekend_is_skipped(train):
    table = made.counts(22)
    expected = backtest(train, table).groupby("series").nth(54)
    table[:100].to_csv("old.csv", index=False)
    table[90:-18].to_csv("new.csv", index=False)
    train("flow fit old.csv --out model.json")
    train("flow predict new.csv --model model.json --out next.csv")
    assert pd.read_csv("next.csv").to_numpy().tolist() == expected.to_numpy().tolist()
    assert set(expected["time"]) == {"2026-03-22T21:00:00Z"}


def test_the_daemon_forecasts_the_same_numbers(train):
    last = backtest(train, made.counts(series=["north"])).iloc[-5]
    counts, now = load_counts(Path("counts.csv")), pd.Timestamp(last["time"]).timestamp()
    served = ServedSystem(alone("north", ControlSettings()), counts.calendar, 3600)
    outcome = cycle(served, State(), {"north": counts.alone("north")}, now)
    assert outcome.forecasts["north"].bands["passengers"][0, 1] == pytest.approx(last["forecast"], abs=0.01)


def test_with_a_config_and_no_file_the_stored_counts_are_used(train, tmp_path):
    rig = Rig(tmp_path)
    for _ in range(20):
        rig.step({"temperature": 21.0, "passengers": 12})
    train("flow fit --config station.toml --out model.json")
    predicted = pd.read_csv(
        io.StringIO(train("flow predict --config station.toml --model model.json").stdout)
    )
    assert predicted[["series", "forecast"]].to_numpy().tolist() == [["hall", 12]]


def test_a_long_shuffled_table_in_local_time_gives_the_same(train):
    wide = made.counts()
    long = wide.assign(time=wide["time"].str[:16]).melt("time", var_name="Station", value_name="Entries")
    long.loc[3, "Station"] = "ＮＯＲＴＨ"
    shuffled = backtest(train, long.sample(frac=1, random_state=1), "--timezone Asia/Shanghai")
    pd.testing.assert_frame_equal(
        shuffled.sort_values(["series", "time"], ignore_index=True),
        backtest(train, wide.assign(remarks="checked")),
    )


def test_the_report_compares_all_methods_and_names_stay_text(train):
    name = "=1+<script>$x$"
    assert set(backtest(train, made.counts(series=[name]), "--report page.html")["series"]) == {f"'{name}"}
    assert "<script>" not in Path("page.html").read_text()
    wape = {row["method"]: row["WAPE %"] for row in json.loads(Path("page.json").read_text())["errors"]}
    assert set(wape) == set(Method)
    assert wape["default"] == min(wape.values())
    assert wape["paper"] < wape["persistence"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(north=t["north"].mask(t.index == 3, -4)), r"line 5, column 'north': '-4'"),
        (lambda t: pd.concat([t, t[7:8].assign(south=1)]), r"line 9, column 'south'.*differs"),
        (
            lambda t: t.replace("2026-03-02T07:00:00+08:00", "2026-03-02T07:10:00+08:00"),
            "line 4.*3600-second",
        ),
        (lambda t: t.assign(time=t["time"].str[:16]), "give --timezone"),
        (lambda t: t[::18], "use edge-train ridership"),
        (lambda t: t[:100], "give an earlier --from"),
        (lambda t: t[-60:], "has 6 counts to learn from"),
        (lambda t: t.assign(north=np.nan, south=np.nan), "there are no counts"),
    ],
)
def test_mistakes_are_named(train, spoil, message):
    with pytest.raises(UserError, match=message):
        backtest(train, spoil(made.counts()))


def test_a_misspelt_role_is_refused(train):
    with pytest.raises(UserError, match="unknown role"):
        backtest(train, made.counts(), "--column pasengers=north")
