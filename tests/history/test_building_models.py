"""A building model from a simulated history, through storage, to the daemon; and its retraining."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from edge_agent import cli
from edge_agent.config import load_config
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.given_plan import given_plan
from edge_agent.serving import model_in_service
from tests.bundles import serve_model
from tests.control import hall
from tests.control.hall import HUMID, MONDAY, STEP_S, WINTER
from tests.offline import Rig
from tests.shared_plant import (
    shared_config,
    shared_history,
    stamped,
    write_shared_config,
)
from training.cli import app
from training.history.load_system import Request, load_system
from training.history.summary import canonical_table
from training.identification.comparison import compare
from training.retraining import fleet
from training.tabular.tables import write_table

DAY_S = 86_400
LINE = "building model of qinghe/bill: "


def run(program, *arguments):
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def store(rig, readings, start, end):
    """Send these steps, and run the cycle at their end."""
    rig.clock.advance_to(end - 1)
    for place, window in readings.items():
        for day in range(start, end, DAY_S):
            rig.send(json.dumps(stamped(window, day, min(day + DAY_S, end))).encode(), f"sensors/{place}")
    rig.clock.advance(10)
    assert rig.tick()
    return rig.reports["hall"].status


def test_the_model_in_a_fitted_bundle_plans_until_a_later_one_has_a_path_of_its_own(tmp_path):
    window = hall.commissioned(*WINTER).window().between(MONDAY, MONDAY + 8 * DAY_S)
    write_table(canonical_table(window), tmp_path / "hall.csv")
    run(app, "fit", tmp_path / "hall.csv", "--out", tmp_path / "model", "--method=lstm", "--effort=0.01")
    zone = 'bundle = "model"\nhours.daily = ["06:00-22:00"]'
    rig = Rig(tmp_path, now=window.end - 10, step_s=STEP_S, timezone="UTC", zone=zone)
    status = store(rig, {"hall": window}, window.end - DAY_S, window.end)
    assert (status.planner, status.alarms) == ("optimiser", [])
    assert "building.json" in load_bundle(tmp_path / "model").manifest.hashes

    fitted = model_in_service(rig.config, rig.config.systems["hall"])
    for days, serves in ((-1, False), (1, True)):
        other = type(fitted).model_validate(
            fitted.model_dump() | {"trained_until": window.end + days * DAY_S}
        )
        serve_model(tmp_path, other)
        assert rig.step().status.building_model == (other.version if serves else fitted.version)


def test_a_shared_system_is_identified_served_retrained_and_rolled_back(tmp_path, monkeypatch):
    monkeypatch.setattr(fleet, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    readings, config = shared_history(WINTER, 11), tmp_path / "station.toml"
    rig = Rig(tmp_path, now=MONDAY, step_s=STEP_S, **shared_config(hall='bundle = "model"', deck=""))
    week = MONDAY + 7 * DAY_S
    assert store(rig, readings, MONDAY, week).planner == "rule"
    assert "Building model" in run(app, "identify", "--config", config)
    first = model_in_service(rig.config, rig.config.systems["bill"])
    assert first.zones["deck"].supply_changes == pytest.approx(
        hall.AIRFLOW_M3S * 3600 / hall.VOLUME_M3, rel=0.15
    )
    status = store(rig, readings, week, week + DAY_S)
    assert (status.planner, status.building_model) == ("optimiser", first.version)

    zone, forecasts = ("--config", config, "--zone", "hall"), tmp_path / "forecasts.csv"
    assert first.version in run(app, "fit", *zone, "--out", tmp_path / "model", "--effort=0.01")
    assert "co2_load" in load_bundle(tmp_path / "model").manifest.target_names
    monkeypatch.setattr("edge_agent.cycle.given_plan", spy := Mock(wraps=given_plan))
    store(rig, readings, week + DAY_S, now := week + DAY_S + 40 * STEP_S)
    run(app, "replay", *zone, "--bundle", tmp_path / "model", "--from", iso(now), "--out", forecasts)
    # A replay knows no plan, so it gives the forecasts from before they are adjusted to one.
    replayed, served = pd.read_csv(forecasts), spy.call_args.args[2]["hall"].bands
    for name in ("temperature", "co2", "co2_load", "heat_load"):
        assert replayed[replayed.channel == name].p50.tolist() == pytest.approx(
            served[name][:, 1].tolist(), rel=1e-3
        )

    retrain = ("retrain", "--config", config, "--only", "buildings")
    assert run(app, *retrain).startswith(f"{LINE}waiting: a comparison with {first.version} needs 2.5 days")
    # The mass that the serving model knows of is now far too small.
    link = rig.config.building_model_path("bill")
    zones = {name: each.model_dump() | {"mass_kw_per_k": 0.3} for name, each in first.zones.items()}
    (link / "building.json").write_text(json.dumps(first.model_dump() | {"zones": zones}))
    spoilt = store(rig, readings, now, MONDAY + 11 * DAY_S).building_model
    assert run(app, *retrain).startswith(f"{LINE}promoted")
    assert model_in_service(rig.config, rig.config.systems["bill"]).trained_until == MONDAY + 9 * DAY_S
    assert rig.step().status.building_model != spoilt
    assert spoilt in run(cli.app, "rollback", "--config", config, "--system", "bill")
    assert rig.step().status.building_model == spoilt
    assert run(app, *retrain).startswith(f"{LINE}waiting: rolled back")


def test_a_model_that_predicts_no_better_does_not_win():
    history, good = hall.history_of(hall.commissioned(*WINTER).run(2).window()), hall.model_of(*WINTER)
    leaky = good.model_copy(
        update={"zones": {"hall": good.zones["hall"].model_copy(update={"leakage": 1.0})}}
    )
    verdicts = [
        compare(*pair, history.record(), good.trained_until)
        for pair in ((good, leaky), (leaky, good), (good, good))
    ]
    assert [verdict.wins for verdict in verdicts] == [True, False, False]


def wide_table(readings):
    shared = {"weather": "", "cold": ""}
    columns = {
        f"{shared.get(place, f'{place}.')}{name}": values
        for place, window in readings.items()
        for name, values in window.series.items()
        if (place, name) != ("deck", "passengers")
    }
    table = pd.DataFrame({"time": map(iso, readings["hall"].times), **columns})
    return table.rename(columns={"hall.passengers": "passengers"})


def loaded(folder, *tables, columns=()):
    paths = [folder / f"{index}.csv" for index in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        table.to_csv(path, index=False)
    site = load_config(write_shared_config(folder))
    return load_system(Request(paths, columns=columns), site, site.systems["bill"])


def test_wide_tables_give_each_place_its_columns(tmp_path):
    readings = shared_history(HUMID, 2)
    table = wide_table(readings).rename(columns={"bill.power_kw": "Main meter", "hall.co2": "Hall.CO2 (ppm)"})
    table["main.ventilation (%)"] = table.pop("main.ventilation") * 100
    meters = table[["time"]].assign(**{name: table.pop(name) for name in ("Main meter", "bill.plant_kw")})
    history = loaded(tmp_path, table, meters, columns=["bill.power_kw=Main meter", "main.supply_setpoint=14"])
    assert (history.readings["main"]["supply_setpoint"] == 14).all()
    history, stuck = history.without_stuck()
    assert not stuck
    for place, window in readings.items():
        for name, values in window.series.items():
            wanted = readings["hall"][name] if name == "passengers" else values
            np.testing.assert_allclose(
                history.readings[place][name], wanted, atol=1e-4, err_msg=f"{place}.{name}"
            )


def test_a_place_whose_columns_are_empty_is_left_out(tmp_path):
    table = wide_table(shared_history(HUMID, 2)).assign(
        **{f"bill.{name}_kw": None for name in ("power", "plant", "fuel")}
    )
    assert loaded(tmp_path, table).readings.keys() == {"hall", "deck", "main", "cold", "weather"}


@pytest.mark.parametrize(
    ("edit", "columns", "cause"),
    [
        (lambda table: table, ["roof.temperature=T"], "PLACE.CHANNEL=HEADING, with one of hall, deck"),
        (lambda table: table, ["temperature=T"], "PLACE.CHANNEL=HEADING"),
        (lambda table: table, ["hall.warmth=T"], "unknown role"),
        (lambda table: table, ["hall.co2=C"], "--column hall.co2=C names none of"),
        (lambda table: table.assign(**{"hall.temp": 20}), [], "could both be hall.temperature"),
        (lambda table: table[["time", "outdoor_temperature"]], [], "no column names a place"),
    ],
)
def test_a_wide_table_that_is_unclear_is_refused(tmp_path, edit, columns, cause):
    with pytest.raises(HistoryError, match=cause):
        loaded(tmp_path, edit(wide_table(shared_history(HUMID, 2))), columns=columns)
