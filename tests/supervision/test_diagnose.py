"""`edge-train diagnose`, and what training leaves out."""

import json

import numpy as np
import pytest

from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import UserError
from edge_agent.core.times import iso
from tests.bundles import serve_model
from tests.control import hall
from tests.control.hall import STEP_S, WINTER
from tests.daemons import write_config
from tests.history.test_building_models import run
from tests.offline import NOWHERE
from tests.supervision import faulty_hall as defects
from tests.supervision.faulty_hall import HEALTHY, ONSET, FaultyHall
from tests.supervision.test_responses import ZONE
from training.cli import app
from training.diagnosis.faults import without_faults
from training.history.summary import canonical_table
from training.tabular.tables import write_table


def test_the_report_names_a_past_fault_and_a_present_one_with_its_cost(tmp_path):
    window = FaultyHall(WINTER).run(defects.DEAD_CO2, 1).run(HEALTHY, 1).run(defects.OVERRIDE, 2).window()
    write_table(canonical_table(window), tmp_path / "hall.csv")
    config = write_config(tmp_path, NOWHERE, None, step_s=STEP_S, timezone="UTC", zone=ZONE)
    serve_model(tmp_path, hall.model_of(*WINTER))
    told = run(app, "diagnose", tmp_path / "hall.csv", "--config", config, "--out", tmp_path / "faults.html")
    assert told.startswith("2 faults were found") and "with 1 still present" in told
    dead, held = json.loads((tmp_path / "faults.json").read_text())["faults"]
    assert (dead["kind"], dead["ended"][:10]) == ("co2-sensor-dead", iso(ONSET + DAY_S)[:10])
    assert (held["kind"], held["ended"]) == ("override", None) and held["cost_a_day"] > 0
    assert iso(ONSET + 2 * DAY_S - STEP_S) <= held["since"] <= iso(ONSET + 2 * DAY_S)
    page = (tmp_path / "faults.html").read_text()
    assert page.index("Override: hall") < page.index("Dead CO2 sensor: hall") and page.count("<img") == 3


def test_a_few_air_readings_get_a_report_that_says_what_could_not_be_checked(tmp_path):
    rows = "".join(f"{iso(ONSET + 300 * step)},{21 + step / 10}\n" for step in range(5))
    (tmp_path / "air.csv").write_text(f"time,temperature\n{rows}")
    told = run(app, "diagnose", tmp_path / "air.csv", "--out", tmp_path / "faults.html")
    assert told.startswith("No fault was found") and "none could be fitted" in told
    assert (tmp_path / "faults.html").read_text().count("no: it needs") == 7
    with pytest.raises(UserError, match="give it with --config"):
        run(app, "diagnose", tmp_path / "air.csv", "--system", "main", "--out", tmp_path / "faults.html")


@pytest.mark.parametrize(
    ("defect", "spoilt"),
    [
        (defects.DRIFT, {"temperature"}),
        (defects.SUNLIT, {"outdoor_temperature", "outdoor_humidity"}),
        (defects.DEAD_FAN, {"temperature", "humidity", "co2", "pm25", "power_kw"}),
        (defects.OVERRIDE, set()),
    ],
)
def test_training_gets_nothing_that_a_fault_has_spoilt_and_all_the_rest(defect, spoilt):
    window = FaultyHall(WINTER).run(defect, 2).window()
    history, notes = without_faults(hall.history_of(window), hall.model_of(*WINTER))
    kept = history.readings["hall"]
    for name in window.series.keys() - {"outdoor_humidity"} | spoilt:  # which is stuck at 100 % in frost
        assert np.isnan(kept[name][-(2 * 96 - 24) :]).all() == (name in spoilt), name
        assert np.isfinite(kept[name][: 12 * 96]).all(), name
    assert len(notes) == bool(spoilt)
