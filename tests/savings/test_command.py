"""`edge-train savings`, from a config and a store or a file to the page and its JSON."""

import json
from contextlib import closing

import pandas as pd
import pytest

from edge_agent.config import load_config
from edge_agent.core.errors import UserError
from edge_agent.core.times import iso
from edge_agent.storage.database import Database
from edge_agent.storage.trials import Trials
from tests.bundles import serve_model
from tests.daemons import write_config
from tests.offline import NOWHERE, START, Rig
from tests.savings.test_measured import nameplate_model, summer
from training.savings import estimate
from training.savings.commands import savings

ZONE = """hours.daily = ["06:00-22:00"]
bands.open = [19, 26]
plant = { volume_m3 = 8000, airflow_m3s = 0, cooling_kw = 200, heating_kw = 200 }
tariff = { per_kwh = 1, periods = [{ hours = ["00:00-07:00"], per_kwh = 0.2 }], demand = [] }"""
STATION = "<b>King's & Co"


@pytest.fixture
def site(tmp_path):
    """The config, and the simulated hall's history as an export."""
    config = write_config(tmp_path, NOWHERE, step_s=3_600, timezone="UTC", zone=ZONE)
    config.write_text(config.read_text().replace("qinghe", STATION))
    window = summer().history.readings["hall"]
    pd.DataFrame({"time": map(iso, window.times), **window.series}).round(2).to_csv(
        tmp_path / "hall.csv", index=False
    )
    serve_model(tmp_path, nameplate_model(summer().history))
    return config


def report(config, first=None, last=None):
    out, dates = (
        config.with_name("out.html"),
        (pd.Timestamp(each) if each else None for each in (first, last)),
    )
    savings(config, [config.with_name("hall.csv")], *dates, out=out)
    page = out.read_text()
    assert "<b>" not in page and "&lt;b&gt;King" in page
    return json.loads(out.with_suffix(".json").read_text())


def test_a_trial_is_measured_and_a_short_one_asks_for_more_days(site):
    with closing(Database(load_config(site).station.state_dir)) as database, database.transaction():
        Trials(database).add(summer().record.trials[0])
        for (system, start), conducts in summer().record.seconds.items():
            Trials(database).tally(system, start, *next(iter(conducts.items())))
    whole = report(site)
    saving = whole["energy_cost_saving_percent"]
    assert (whole["kind"], whole["conclusive"], whole["days"]) == ("measured", True, 48)
    assert 0 < saving["low"] < saving["estimate"] < saving["high"]
    assert "the agent cut the plant's energy cost" in whole["verdict"]
    short = report(site, "2026-08-01", "2026-08-10")
    assert (short["to"], len(short["daily"]), short["conclusive"]) == ("2026-08-10", 10, False)
    assert short["energy_cost_saving_percent"] == {"estimate": None, "low": None, "high": None}
    assert (
        "cannot tell yet, because too few days have been measured. It needs at least "
        f"{short['more_days_needed']}" in short["verdict"]
    )


def test_days_of_local_control_get_an_estimate_that_counts_on_less_than_the_replay(site):
    found = report(site, "2026-07-21", "2026-07-23")
    saving, replayed = found["energy_cost_saving_percent"], found["replayed_saving_percent"]["energy_cost"]
    assert (found["kind"], found["days"], found["replayed_days"]) == ("estimate", 3, 3)
    assert "This is an estimate" in found["verdict"]
    assert saving["low"] < saving["estimate"] < replayed < saving["high"] and replayed > 3
    assert found["agent"]["energy_cost"] == pytest.approx(
        found["local"]["energy_cost"] * (1 - saving["estimate"] / 100), rel=1e-3
    )
    for dates, cause in (
        (("2026-07-21", "2026-07-22"), "only 2 days"),
        (("2027-01-01", None), "history of hall is from 2026-07-13 to 2026-09-12"),
        (("2026-07-22", "2026-07-21"), "swap them"),
    ):
        with pytest.raises(UserError, match=cause):
            report(site, *dates)


@pytest.mark.parametrize("gap_every", [1_000, 30, 3])
def test_a_year_is_sampled_over_all_its_seasons_and_never_in_a_gap(gap_every):
    complete = [24 * day for day in range(365) if (day + 1) % gap_every]
    runs, _ = estimate._runs(complete, 24)
    replayed = [first + 24 * later for first, days in runs for later in range(days)]
    assert set(replayed) <= set(complete) and len(replayed) <= estimate.MAX_REPLAYED_DAYS
    assert {first // (24 * 92) for first in replayed} == {0, 1, 2, 3}


def test_days_on_which_the_agent_commanded_get_no_estimate(tmp_path):
    rig = Rig(tmp_path, now=START + 10, zone='mode = "active"')
    for step in range(40):
        rig.step({"temperature": 22 + step % 5 / 10})
    with pytest.raises(UserError, match="took commands from 2026-07-13"):
        savings(tmp_path / "station.toml", out=tmp_path / "out.html")
