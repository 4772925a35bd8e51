from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.building.estimator import LOADS
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.plant import chiller_cop, heating_efficiency
from edge_agent.core.smoothing import reach, smooth
from edge_agent.core.window import Window
from tests.control import hall
from tests.control.hall import (
    HUMID,
    MILD,
    WINTER,
    ZONE,
    commissioned,
    history_of,
    identified,
    model_of,
    zone_with,
)

CHANGES = hall.AIRFLOW_M3S * 3600 / hall.VOLUME_M3


def with_loads(model, window):
    return history_of(window).of_forecaster(ZONE, model)


def without(window, *names):
    return replace(
        window, series={name: values for name, values in window.series.items() if name not in names}
    )


@pytest.mark.parametrize("climate", [WINTER, HUMID])
def test_it_recovers_the_hall(climate):
    model = model_of(*climate)
    zone = model.zones[ZONE]
    assert zone.supply_changes == pytest.approx(CHANGES, rel=0.1)
    assert zone.mass_kw_per_k == pytest.approx(hall.MASS_KW_PER_K, rel=0.25)
    assert zone.mass_kw_per_k * zone.mass_lag_h == pytest.approx(25 + 110, rel=0.4)
    assert zone.crowd.per_entry == pytest.approx(0.35 * 19_000 / hall.VOLUME_M3, rel=0.15)
    assert zone.tracers["pm25"].supply_share == pytest.approx(0.7, abs=0.15)
    cops = (
        heating_efficiency(model.heat_sources[ZONE], climate[0]),
        chiller_cop(model.chillers[ZONE], climate[0], 7.0),
    )
    assert cops[climate is HUMID] == pytest.approx(hall.COP, rel=0.15)
    assert BuildingModel.model_validate_json(model.model_dump_json()) == model


def test_it_needs_no_nameplates_where_there_is_a_meter_and_a_gate():
    found = identified(commissioned(*WINTER).window(), plant={})
    assert found.model.zones[ZONE].supply_changes == pytest.approx(CHANGES, rel=0.2)
    assert found.model.zones[ZONE].air_kwh_per_k == pytest.approx(hall.AIR_KWH_PER_K, rel=0.35)
    assert "unseen days" in found.summary


@pytest.mark.parametrize("missing", ["power_kw", "passengers", "co2", "humidity", "outdoor_pm25"])
def test_it_does_without_an_optional_channel(missing):
    found = identified(without(commissioned(*MILD).window(), missing))
    assert found.model, found.summary
    assert found.model.zones[ZONE].mass_kw_per_k == pytest.approx(hall.MASS_KW_PER_K, rel=0.5)


def test_it_takes_hourly_steps_with_gaps():
    window = commissioned(*WINTER).window()
    series = {name: values.reshape(-1, 4).mean(axis=1) for name, values in window.series.items()}
    series["passengers"] *= 4
    for values in series.values():
        values[100:130] = np.nan
    found = identified(Window(window.start, 3600, window.steps // 4, series))
    assert found.model.zones[ZONE].mass_kw_per_k == pytest.approx(hall.MASS_KW_PER_K, rel=0.35)


def steady(window):
    return window.with_series({"temperature": 21 + np.random.default_rng(0).normal(0, 0.05, window.steps)})


def with_another_meter(window):
    return window.with_series({"power_kw": np.random.default_rng(0).permutation(window["power_kw"])})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda window: without(window, "outdoor_temperature"), "lacks outdoor_temperature"),
        (lambda window: window.tail(300), "needs 7 days"),
        (lambda window: replace(window, step_s=1), "from a minute to an hour"),
        (steady, "misses the temperature"),
        (with_another_meter, "No building model"),
    ],
)
def test_it_declines_when_the_history_cannot_tell(spoil, cause):
    found = identified(spoil(commissioned(*WINTER).window()))
    assert found.model is None and cause in found.summary


def test_loads_are_causal_and_the_same_from_a_window_as_from_the_history():
    model, history = model_of(*WINTER), commissioned(*WINTER).run(4).window()
    window = history.between(history.start, history.end - 86_400).tail(zone_with(model).window_steps)
    whole = with_loads(model, history).between(window.start, window.end)
    for name in LOADS:
        np.testing.assert_allclose(with_loads(model, window)[name][-10:], whole[name][-10:])


def test_the_loads_do_not_follow_the_plant():
    """The same crowd and sun under other set-points and airflow."""
    model, usual, other = model_of(*WINTER), commissioned(*WINTER).run(1), commissioned(*WINTER)
    for _ in range(96):
        other.step(22, 26, 0.7)
    loads = [with_loads(model, each.window()).tail(64) for each in (usual, other)]
    assert loads[1]["co2_load"].mean() == pytest.approx(loads[0]["co2_load"].mean(), rel=0.1)
    assert (
        abs(loads[1]["heat_load"].mean() - loads[0]["heat_load"].mean())
        < 0.1 * 3.4 * other.truth("power_kw", 1).mean()
    )


@given(st.lists(st.floats(-100, 100) | st.just(np.nan), min_size=1, max_size=40), st.floats(0, 8))
def test_smoothing_is_a_weighted_mean_of_the_known_past(values, memory):
    recent = np.array(values[::-1][: reach(memory)])
    weights = (memory / (1 + memory)) ** np.arange(recent.size) * np.isfinite(recent)
    if weights.sum() > 1e-100:
        expected = weights @ np.nan_to_num(recent) / weights.sum()
        assert smooth(np.array(values), memory)[-1] == pytest.approx(expected, abs=1e-6)


def test_it_learns_a_sensors_offset_with_a_fan_that_is_not_metered():
    window = commissioned(*WINTER).window()
    fanless = window["power_kw"] - hall.FAN_KW * window["ventilation"] ** 2.6
    window = window.with_series({"temperature": window["temperature"] + 2.5, "power_kw": fanless})
    found = identified(window, plant=hall.settings().plant.model_dump() | {"fan_kw": 0})
    assert found.model.zones["hall"].sensor_offset_k == pytest.approx(2.5, abs=0.2)


def test_it_states_the_days_that_it_really_used():
    window = commissioned(*WINTER).window()
    gap = window.slid_to(window.end + 50 * 86_400, window.steps + 50 * 96)
    for name, values in gap.series.items():
        values[-96:] = window[name][-96:]
    assert "from 15 days" in identified(gap).summary


def test_it_names_clocks_that_disagree():
    window = commissioned(*WINTER).window()
    late = {name: np.roll(window[name], 8 * 4) for name in ("temperature", "humidity", "co2")}
    assert "8 hours late, so their clocks disagree" in identified(window.with_series(late)).summary
