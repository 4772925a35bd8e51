"""Retraining on histories with wrong dates, stuck sensors and lost points. The histories are simulated."""

import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from edge_agent.config import load_config
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.links.influx import Influx, Refused
from edge_agent.serving import model_in_service
from tests.bundles import amend, put_model, small_bundle
from tests.control.hall import AIRFLOW_M3S, VOLUME_M3, WINTER, commissioned, model_of
from tests.daemons import write_config
from tests.history.test_retraining import cycling, retrain
from tests.offline import NOWHERE
from tests.synthetic import MONDAY
from training.retraining import fleet

DAY_S = 86_400
PLANT = f"plant.volume_m3 = {VOLUME_M3}\nplant.airflow_m3s = {AIRFLOW_M3S}"


@pytest.fixture(autouse=True)
def training_in_this_process(monkeypatch):
    """A fresh process would spend most of each test on importing and compiling."""
    monkeypatch.setattr(fleet, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))


def hall(days=14, **series):
    """In hourly steps, which are quick to train on."""
    window = commissioned(*WINTER).window()
    hourly = {name: values.reshape(-1, 4).mean(axis=1) for name, values in window.series.items()}
    hourly["passengers"] *= 4
    window = replace(window, start=MONDAY, step_s=3_600, steps=window.steps // 4, series=hourly | series)
    return window.between(MONDAY, MONDAY + days * DAY_S)


def hunting(days=14, start=MONDAY):
    """A temperature alone, on which any new model wins."""
    temperature = np.array([cycling(step) for step in range(24 * days)])
    return replace(hall(days), start=start, series={"temperature": temperature})


def retrained(folder, influxdb, *windows):
    """The zone's line, and the manifest that serves afterwards."""
    zone = f'bundle = "model"\n{PLANT}'
    config = write_config(folder, NOWHERE, influxdb, step_s=3_600, timezone="UTC", zone=zone)
    lines = [
        f"reading,station=qinghe,zone=hall {name}={value} {at * 1000}"
        for window in windows
        for name, values in window.series.items()
        for at, value in zip(window.times.tolist(), values.tolist(), strict=True)
    ]
    Influx(load_config(config).influxdb).write("\n".join(lines).encode(), Refused())
    line = retrain("--config", config, "--effort", 0.01)[0]["qinghe/hall"]
    return line, load_bundle(folder / "model").manifest if (folder / "model").exists() else None


def building_model(folder):
    config = load_config(folder / "station.toml")
    return model_in_service(config, config.systems["hall"])


def serve(folder, **changes):
    amend(shutil.copytree(small_bundle(3_600), folder / "model"), **changes)


def test_days_stamped_years_ahead_lose_their_hold_on_retraining(tmp_path, influxdb):
    ahead = hunting(3, start=(int(time.time()) // DAY_S + 1_500) * DAY_S)
    serve(tmp_path, trained_until=ahead.end)
    line, serving = retrained(tmp_path, influxdb, hunting(), ahead)
    assert line.startswith("promoted") and "stray stamps" in line
    assert serving.trained_from == MONDAY and serving.trained_until < hunting().end


def test_stuck_co2_is_not_learnt_and_decides_nothing(tmp_path, influxdb):
    line, serving = retrained(tmp_path, influxdb, hall(co2=np.full(14 * 24, 400.0)))
    assert line.startswith("promoted") and "co2 is stuck" in line
    assert not re.search(r"co2 [+-]", line)
    assert not [each for each in (*serving.targets, *serving.inputs) if each.name.startswith("co2")]
    assert building_model(tmp_path).zones["hall"].crowd is None


def test_a_promoted_bundle_keeps_the_building_model_that_the_old_one_held(tmp_path, influxdb):
    serve(tmp_path, trained_until=MONDAY)
    put_model(tmp_path / "model", model := model_of(*WINTER).model_copy(update={"trained_until": MONDAY}))
    line, serving = retrained(tmp_path, influxdb, hunting())
    assert line.startswith("promoted") and serving.trained_until > MONDAY
    assert building_model(tmp_path).model_dump() == model.model_dump()
