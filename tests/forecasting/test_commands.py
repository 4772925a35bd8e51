import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from edge_agent.core.errors import UserError
from edge_agent.core.times import iso
from edge_agent.forecasting.models.bundle import load_bundle
from tests.bundles import small_bundle
from tests.synthetic import synthetic_history
from training.cli import app
from training.evaluation.backtest_report import verdict
from training.evaluation.replay import WRITTEN_TOGETHER, replay, write_replay
from training.forecasting.prior.pretraining import TWO_DAYS, TWO_HOURS

HISTORY = synthetic_history(4)
LAST_HOUR = iso(HISTORY.end - 3_600)


@pytest.fixture
def csv(tmp_path):
    path = tmp_path / "hall.csv"
    pd.DataFrame({"time": map(iso, HISTORY.times.tolist()), **HISTORY.series}).to_csv(path, index=False)
    return path


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_fit_stops_at_until_and_prints_its_error_beside_the_last_reading(csv):
    out = csv.with_name("bundle")
    result = run(
        "fit",
        csv,
        "--out",
        out,
        "--until",
        "2026-01-08 08:00",
        "--timezone",
        "Asia/Shanghai",
        "--effort",
        0.01,
    )
    manifest = load_bundle(out).manifest
    assert (iso(manifest.trained_until), manifest.timezone) == ("2026-01-08T00:00:00Z", "Asia/Shanghai")
    assert "last reading" in result.stdout and "pm10" in result.stdout
    assert "Training" in result.stderr and "Training" not in result.stdout


@pytest.mark.parametrize("step_s", [300, 3_600])
def test_replay_writes_every_step_from_the_given_time(csv, step_s):
    out = csv.with_name("forecasts.csv")
    run("replay", csv, "--bundle", small_bundle(step_s), "--from", LAST_HOUR, "--out", out)
    table = pd.read_csv(out)
    assert list(table) == ["issued_at", "time", "channel", "p10", "p50", "p90", "source"]
    assert len(table) == 13 * 5 * 24
    assert table.issued_at[0] == table.time[0] == LAST_HOUR and table.issued_at.max() == iso(HISTORY.end)


def test_replay_refuses_a_late_start_and_keeps_the_history(csv):
    before = csv.read_bytes()
    with pytest.raises(UserError, match=r"hall\.csv.*earlier --from"):
        run(
            "replay",
            csv,
            "--bundle",
            small_bundle(),
            "--from",
            "2030-01-01",
            "--out",
            csv.with_name("out.csv"),
        )
    with pytest.raises(UserError, match="history itself"):
        run("replay", csv, "--bundle", small_bundle(), "--from", LAST_HOUR, "--out", csv)
    assert csv.read_bytes() == before


def test_backtest_writes_one_page_and_its_figures(csv):
    out = csv.with_name("report.html")
    result = run("backtest", csv, "--out", out, "--effort", 0.01)
    figures, page = json.loads(out.with_suffix(".json").read_text()), out.read_text()
    assert figures["verdict"] in result.stdout and figures["verdict"] in page
    assert figures["ratio_to_last_reading"] < 0.8 and len(figures["leads"]) == 5 * 24
    assert figures["importance_percent"]["co2"]["earlier days"] > 10
    assert page.count('src="data:image/svg') == page.count("src=") == 3


def test_the_verdict_names_what_went_badly():
    channels = pd.DataFrame({"ratio": [0.9, 1.6], "coverage": [0.8, 0.5]}, index=["temperature", "co2"])
    assert verdict(channels, 7_200) == (
        "Up to 2 hours ahead, the forecasts erred 20 % more than repeating the last reading (worse on CO2), "
        "and their bands held 50 to 80 % of the measurements, where 80 % is the aim."
    )


def test_pretrain_writes_weights_like_the_shipped_ones(tmp_path):
    run("pretrain", "--out", tmp_path / "weights", "--effort", 0.001)
    for general in (TWO_HOURS, TWO_DAYS):
        made = general.load(tmp_path / "weights")
        shipped = {name: each.shape for name, each in general.load()[0].items()}
        assert all({name: each.shape for name, each in weights.items()} == shipped for weights in made)
        assert len({weights["head"].tobytes() for weights in made}) == general.members


def test_a_replay_written_in_parts_is_one_table_that_replaces_the_last(tmp_path):
    bundle, history = load_bundle(small_bundle(3_600)), synthetic_history(50, 3_600)
    start, out = history.end - (2 * WRITTEN_TOGETHER + 7) * 3_600, tmp_path / "forecasts.csv"
    out.write_text("an earlier replay\n")
    rows = write_replay(bundle, history, start, bundle.calendar, out)
    written, whole = pd.read_csv(out, parse_dates=["issued_at", "time"]), replay(bundle, history, start)
    assert rows == len(whole)
    pd.testing.assert_frame_equal(written, whole, check_dtype=False, atol=1e-4)
