import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.core.errors import UserError
from tests.passengers import made
from training.passengers.load_factor.choices import Method
from training.passengers.load_factor.trains import read_attributes, type_keys
from training.passengers.load_factor.upper import UPPER, Upper
from training.tabular.tables import read_table

PREDICTED = "predicted_load_factor"


def fit(train, table, options=""):
    table.to_csv("trains.csv", index=False)
    train(f"load-factor fit trains.csv --out model.json {options}")


def predict(train, table):
    table.drop(columns="load_factor").to_csv("new.csv", index=False)
    result = train("load-factor predict new.csv --model model.json --out out.csv")
    return pd.read_csv("out.csv"), result.stderr


@pytest.mark.parametrize(
    ("method", "most"), [("default", 0.02), ("paper", 0.07), ("svm", 0.1), ("tree", 0.08)]
)
def test_trains_that_never_ran_are_predicted_and_their_columns_kept(train, method, most):
    fit(train, made.trains(200), f"--method {method}")
    new = made.trains(seed=1)
    predicted, _ = predict(train, new)
    pd.testing.assert_frame_equal(predicted.iloc[:, :7], new.iloc[:, :7], check_dtype=False)
    assert (predicted[PREDICTED] - new["load_factor"]).abs().mean() < most


@pytest.mark.parametrize("method", ["default", "paper"])
def test_attributes_that_a_timetable_lacks_are_left_out(train, method):
    known, new, lacking = made.trains(60), made.trains(20, seed=1), ["type", "arrival"]
    fit(train, known.drop(columns=lacking), f"--method {method}")
    expected, _ = predict(train, new)
    fit(train, known, f"--method {method}")
    predicted, warnings = predict(train, new.drop(columns=lacking))
    assert predicted[PREDICTED].tolist() == expected[PREDICTED].tolist()
    assert "has no type, arrival" in warnings


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("attribute", ["type", "departure"])
def test_one_attribute_and_one_load_factor_are_enough(train, method, attribute):
    table = made.trains(12)[[attribute]].assign(load_factor=0.4, note=1)
    fit(train, table, f"--method {method}")
    assert predict(train, table)[0][PREDICTED].tolist() == [0.4] * 12


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_new_type_and_empty_cells_get_a_prediction_and_a_warning(train, method):
    fit(train, made.trains(60), f"--method {method}")
    predicted, warnings = predict(train, made.trains(3).assign(type="maglev", duration_min=[50, np.nan, 60]))
    assert predicted[PREDICTED].between(0.03, 1).all()
    assert "'maglev' are new" in warnings
    assert "1 trains have empty cells" in warnings


def test_percentages_hours_and_chinese_headings_give_the_same_model(train):
    table = made.trains(40)
    fit(train, table)
    expected, _ = predict(train, table)
    table["load_factor"] = (table["load_factor"] * 100).round(1)
    table["duration_min"] = [f"{minutes // 60}:{minutes % 60:02}" for minutes in table["duration_min"]]
    names = {"load_factor": "客座率(%)", "duration_min": "历时", "type": "列车类型", "departure": "始发时间"}
    fit(train, table.rename(columns=names))
    assert predict(train, made.trains(40))[0][PREDICTED].tolist() == pytest.approx(
        expected[PREDICTED], abs=2e-3
    )


def test_units_in_cells_and_headings_and_spellings_of_a_type(tmp_path):
    (tmp_path / "trains.csv").write_text(
        "Type,Duration (h),distance\nLocal,1.5,10 mi\nｌｏｃａｌ.,74 min,20\n"
    )
    trains = read_attributes(read_table(tmp_path / "trains.csv"))
    assert type_keys(trains) == ["local", "local"]
    np.testing.assert_allclose(trains[["duration_min", "distance_km"]], [[90, 16.09344], [74, 20]])


def test_the_decision_table_holds_every_train_and_agrees_with_predict(train):
    table = made.trains()
    fit(train, table, "--method paper --table decisions.csv")
    decisions, (predicted, _) = pd.read_csv("decisions.csv"), predict(train, table)
    by = [PREDICTED, "abstained", "type"]
    assert decisions.groupby(by)["trains"].sum().to_dict() == predicted.groupby(by).size().to_dict()
    assert ((decisions["votes"] < 0.5) <= (decisions["abstained"] == "yes")).all()
    assert decisions["departure_hour"].str.fullmatch(r"(up to|over|[\d.]+ to) [\d.]+").all()


def test_the_backtest_never_shows_a_model_the_train_that_it_scores(train):
    table = pd.concat([made.trains(30)] * 2, ignore_index=True)[:-1]
    predictions = []
    for load in (0.1, 1.2):
        table.loc[table["train"] == "G7", "load_factor"] = load
        table.drop(index=33).to_csv("trains.csv", index=False)
        train("load-factor backtest trains.csv --method tree --out out.csv")
        predictions.append(pd.read_csv("out.csv").set_index("train")[PREDICTED])
    assert predictions[0]["G7"].tolist() == predictions[1]["G7"].tolist()
    assert predictions[0].tolist() != predictions[1].tolist()


def test_the_report_holds_the_papers_comparisons(train):
    made.trains(80).replace("local", "<b>local").to_csv("trains.csv", index=False)
    train("load-factor backtest trains.csv --report page.html")
    figures = json.loads(Path("page.json").read_text())
    errors = pd.DataFrame(figures["errors"]).set_index("method")
    assert set(errors.index) == {*Method, "constant"}
    assert errors["mean error"].idxmin() == "default"
    assert errors["kappa"]["paper"] > 0.1
    assert len(figures["class_values"]) == 5
    for_staff, for_analysts = Path("page.html").read_text().split("For analysts")
    assert "&lt;b&gt;local" in for_staff and "fullest trains" in for_staff
    assert ("kappa" in for_staff, "kappa" in for_analysts) == (False, True)


@pytest.mark.parametrize("count", [30, 2_000])
@pytest.mark.parametrize("most", [1, 5])
def test_the_upper_figure_holds_nine_times_in_ten_for_full_trains_too(count, most):
    rng, holds = np.random.default_rng(0), []

    def trains(size):
        predicted = rng.uniform(0.05, 0.9, size)
        return predicted, np.minimum(predicted * rng.lognormal(0, 0.3, size), most)

    for _ in range(max(600 // count, 1)):
        (predicted, actual), (new, counted) = trains(count), trains(2_000)
        upper = Upper.fit(predicted, actual, actual.max()).of(new)
        holds.append([(counted <= upper)[rows].mean() for rows in (new > 0, new > 0.7)])
        assert (new <= upper).all() and upper.max() <= most
    overall, of_full = np.mean(holds, axis=0)
    assert 0.88 < overall < 0.96 and of_full > 0.85


def test_a_model_of_format_1_gets_the_same_upper_figure_and_the_planner_can_use_it(train):
    fit(train, made.trains(40))
    new = made.trains(20, seed=1)
    expected, _ = predict(train, new)
    saved = json.loads(Path("model.json").read_text())
    del saved["model"]["upper"]
    digest = hashlib.sha256(json.dumps(saved["model"], sort_keys=True).encode()).hexdigest()
    Path("model.json").write_text(json.dumps(saved | {"format": 1, "sha256": digest}))
    assert predict(train, new)[0][UPPER].tolist() == expected[UPPER].tolist()
    options = (
        f"--column predicted_load_factor={UPPER} --from 2026-10-01 --seats 100 --zone hall --timezone UTC"
    )
    train(f"load-factor expected out.csv --out due.csv {options}")
    assert pd.read_csv("due.csv")["passengers"].sum() == pytest.approx(100 * expected[UPPER].sum(), rel=0.01)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(load_factor=t["load_factor"] * 100), r"line 2.*end the heading in \(%\)"),
        (lambda t: t.drop(columns="load_factor"), "--column load_factor=NAME"),
        (lambda t: t[["train", "load_factor"]], "describes a train"),
        (lambda t: t[:4], "has 4 trains"),
        (
            lambda t: t.assign(departure=t["departure"].mask(t.index == 5, "soon")),
            "line 7, column 'departure'",
        ),
    ],
)
def test_mistakes_are_named(train, spoil, message):
    with pytest.raises(UserError, match=message):
        fit(train, spoil(made.trains(30)))
