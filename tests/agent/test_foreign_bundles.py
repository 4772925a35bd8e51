"""A bundle that was made for another place is named by `check`, and its building model never serves."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from edge_agent.config import load_config
from edge_agent.diagnostics.check import findings
from tests.bundles import put_model, small_bundle
from tests.control.hall import VOLUME_M3, WINTER, model_of
from tests.daemons import edge_agent, write_config
from tests.history.samples import rows, saved
from tests.offline import NOWHERE, Rig
from tests.synthetic import synthetic_history
from training.forecasting.commands import app

BUNDLE, AIR = 'bundle = "model"', {"temperature": 21, "co2": 600}
FORMAT_1_KEYS = {
    *("format", "version", "method", "step_s", "timezone", "country", "trained_from", "trained_until"),
    *("seed", "targets", "inputs", "scores", "hashes", "zone_model"),
}


def bundle_finding(config):
    return next(finding for finding in findings(config) if finding.subject.endswith("bundle"))


@pytest.mark.parametrize(
    ("timezone", "volume_m3", "sign"),
    [
        ("UTC", VOLUME_M3, None),
        ("Etc/UTC", 1.2 * VOLUME_M3, None),
        ("Asia/Shanghai", VOLUME_M3, "time zone UTC"),
        ("Europe/London", VOLUME_M3, "time zone UTC"),
        ("UTC", 2 * VOLUME_M3, "a volume of"),
        ("UTC", VOLUME_M3 / 2, "a volume of"),
    ],
)
def test_a_bundle_with_no_name_is_judged_by_its_time_zone_and_volume(tmp_path, timezone, volume_m3, sign):
    bundle = shutil.copytree(small_bundle(), tmp_path / "model")
    assert json.loads((bundle / "manifest.json").read_text()).keys() == FORMAT_1_KEYS
    put_model(bundle, model_of(*WINTER))
    rig = Rig(tmp_path, timezone=timezone, zone=f"{BUNDLE}\nplant.volume_m3 = {volume_m3}")
    finding, status = bundle_finding(rig.config), rig.step(AIR).status
    if sign:
        assert (finding.level, status.model) == ("FAIL", None)
        assert sign in finding.text and sign in str(status.alarms)
    else:
        assert finding.level == "ok"
        assert status.model and status.model in finding.text


def test_a_bundle_knows_the_zone_that_it_was_fitted_for(tmp_path):
    history = synthetic_history(2, 3_600)
    table = saved(tmp_path, rows("temperature", history["temperature"], step_s=3_600))
    config = write_config(tmp_path, NOWHERE, step_s=300, zone=BUNDLE)
    fit = ["fit", table, "--config", config, "--out", tmp_path / "model", "--method=lstm", "--effort=0.01"]
    assert CliRunner().invoke(app, list(map(str, fit))).exit_code == 0
    assert bundle_finding(load_config(config)).level == "ok"
    for name in ("qinghe", "zones.hall"):
        other = saved(tmp_path, config.read_text().replace(name, f"{name}2"), "other.toml")
        assert "made for zone qinghe/hall" in bundle_finding(load_config(other)).text

    put_model(tmp_path / "model", model_of(*WINTER))
    rig = Rig(tmp_path, zone=BUNDLE, extra=f'[zones.deck]\n{BUNDLE}\n[[zones.deck.sensors]]\ntopic = "deck"')
    assert rig.step(AIR).status.model
    assert rig.reports["deck"].status.model is None
    assert "made for zone qinghe/hall" in str(rig.reports["deck"].status.alarms)


def test_holiday_hours_need_a_country(tmp_path, mosquitto):
    config = write_config(tmp_path, mosquitto, zone="hours.holiday = []")
    refused = edge_agent("check", "--config", config)
    assert refused.returncode == 1
    assert "zones.hall.hours.holiday" in refused.stderr and "station.country" in refused.stderr
    assert load_config(write_config(tmp_path, mosquitto, zone="hours.holiday = []", station='country = "CN"'))
