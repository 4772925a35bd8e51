import numpy as np
import pytest

from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import AIR
from edge_agent.core.errors import HistoryError
from edge_agent.core.window import Window
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.models.bundle import load_bundle
from tests.synthetic import MONDAY, synthetic_history
from training.forecasting.export import Graph, check_parity
from training.forecasting.fit import fit_bundle
from training.forecasting.network import initial_weights
from training.forecasting.network_training import predict
from training.forecasting.prior.chance import Chance
from training.forecasting.prior.pretraining import TWO_HOURS
from training.forecasting.prior.sites import gathered, two_hour_rows


def fitted(history, folder, **options):
    result = fit_bundle(history, folder / "bundle", Calendar(), **{"effort": 0.01, **options})
    return result, load_bundle(folder / "bundle")


def test_a_seed_fixes_every_byte(tmp_path):
    first, again, other = (fitted(synthetic_history(2), tmp_path, seed=seed)[0] for seed in (0, 0, 1))
    assert first.version == again.version
    assert first.manifest.hashes != other.manifest.hashes


def test_a_day_of_constant_temperature_alone_gives_a_constant_forecast(tmp_path):
    history = Window(MONDAY, 3_600, 24, {"temperature": np.full(24, 21.0), "co2": np.full(24, np.nan)})
    result, bundle = fitted(history, tmp_path)
    assert bundle.manifest.target_names == ("temperature",) and "temperature" in result.summary
    np.testing.assert_allclose(
        forecaster.forecast(bundle, history, Calendar())[0].bands["temperature"], 21, atol=0.05
    )


@pytest.mark.parametrize(
    ("calendar", "country"),
    [
        (Calendar("Asia/Shanghai"), "CN"),
        (Calendar("Europe/Berlin", "AT"), "AT"),
        (Calendar("Etc/GMT-8"), None),
    ],
)
def test_holidays_are_the_time_zones_unless_a_country_is_given(tmp_path, calendar, country):
    history = synthetic_history(2, 3_600, channels=["temperature"])
    result = fit_bundle(history, tmp_path / "bundle", calendar, effort=0.01)
    assert load_bundle(tmp_path / "bundle").calendar == Calendar(calendar.timezone, country)
    assert (f"those of {country}" in result.summary) == bool(country)


def test_extra_inputs_are_read_and_a_sensor_that_ended_early_is_still_served(tmp_path):
    history = synthetic_history(
        4, channels=("temperature", "co2", "passengers", "outdoor_temperature"), missing=0.1
    )
    whole = history.slid_to(history.end, history.steps)
    history["co2"][600:] = np.nan
    result, bundle = fitted(history, tmp_path)
    assert [each.name for each in bundle.manifest.inputs] == ["passengers", "outdoor_temperature"]
    assert list(result.validation) == ["temperature"]
    usual, crowded = (
        forecaster.forecast(bundle, whole, Calendar(), None, each)[0] for each in (None, np.full(24, 900.0))
    )
    assert (usual.bands["co2"][:, 1] != crowded.bands["co2"][:, 1]).any()


def test_the_paper_trains_on_its_145_rows_and_never_reads_temperature(tmp_path):
    history = synthetic_history(145 / 288)
    _, bundle = fitted(history, tmp_path, method="paper", effort=1)
    hotter = history.with_series({"temperature": history["temperature"] + 5})
    first, second = (forecaster.forecast(bundle, each, Calendar())[0] for each in (history, hotter))
    assert first.bands.keys() == set(AIR)
    np.testing.assert_array_equal(first.bands["temperature"][:, 1], second.bands["temperature"][:, 1])


@pytest.mark.parametrize(
    ("history", "method", "cause"),
    [
        (synthetic_history(0.2), "cascade", "too short"),
        (synthetic_history(0.2).tail(0), "cascade", "too short"),
        (synthetic_history(1, channels=["temperature"]), "paper", "--method cascade"),
    ],
)
def test_a_history_that_cannot_teach_is_refused(tmp_path, history, method, cause):
    with pytest.raises(HistoryError, match=cause):
        fitted(history, tmp_path, method=method)
    assert not list(tmp_path.iterdir())


def test_an_export_that_differs_from_its_network_is_caught():
    graph, ones = Graph(), np.ones((1, 2), np.float32)
    doubled = graph.to_bytes(graph.times(graph.input("x", [2]), 2))
    check_parity(doubled, [ones], 2 * ones)
    with pytest.raises(RuntimeError, match="differs"):
        check_parity(doubled, [ones], ones)


@pytest.fixture(scope="module")
def new_sites():
    return gathered((two_hour_rows((99, site), 300) for site in range(8)), 8)


@pytest.mark.parametrize("member", range(TWO_HOURS.members))
def test_the_shipped_network_matches_the_features_and_is_skilful_on_new_sites(new_sites, member):
    *inputs, changes, weights = (each.astype(np.float32) for each in new_sites)
    prior, blank = TWO_HOURS.load()[member], initial_weights(Chance(0), [each.shape[1:] for each in inputs])
    assert {name: each.shape for name, each in prior.items()} == {
        name: each.shape for name, each in blank.items()
    }
    low, centre, high = np.moveaxis(predict(prior, inputs), -1, 0)
    assert (weights * np.abs(changes - centre)).sum() < 0.9 * (weights * np.abs(changes)).sum()
    assert 0.75 < ((low <= changes) & (changes <= high))[weights > 0].mean() < 0.85
