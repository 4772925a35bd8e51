import json
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.config import load_config
from edge_agent.control.tariff import bill, prices
from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import ConfigError

CONFIG = """
station = { name = "s", timezone = "UTC" }
mqtt.url = "mqtt://localhost"
[zones.hall]
sensors = [{ topic = "a", preset = "airgradient" }]
tariff.urdb = "rate.json"
"""
EVENING, NEVER = [0] * 16 + [1] * 5 + [0] * 3, [0] * 24
RATE = {
    "name": "Made-up time of use",
    "energyratestructure": [[{"rate": 0.1, "unit": "kWh"}], [{"rate": 0.2, "adj": 0.05}]],
    "energyweekdayschedule": [NEVER] * 5 + [EVENING] * 4 + [NEVER] * 3,
    "energyweekendschedule": [NEVER] * 12,
    "demandratestructure": [[{"rate": 0}], [{"rate": 20}]],
    "demandweekdayschedule": [EVENING] * 12,
    "demandweekendschedule": [[0] * 18 + [1] + [0] * 5] * 12,
    "flatdemandstructure": [[{"rate": 5, "max": 100}, {"rate": 5}]],
    "flatdemandmonths": [0] * 12,
    "demandratchetpercentage": [0] * 12,
    "coincidentratestructure": None,
    "fixedchargefirstmeter": 30,
}
YEAR = np.arange(1_767_225_600, 1_798_761_600, 3600)  # 2026


def imported(folder, content, beside=""):
    (folder / "rate.json").write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )
    (folder / "station.toml").write_text(CONFIG + beside, encoding="utf-8")
    return load_config(folder / "station.toml").zones["hall"].tariff


def test_a_rate_gives_the_bill_worked_by_hand(tmp_path):
    tariff, june = imported(tmp_path, RATE), YEAR[151 * 24]
    found = bill(tariff, Calendar(), june, 3600, np.full(720, 10.0))
    assert found.energy == pytest.approx(10 * (720 * 0.1 + 22 * 5 * 0.15))
    assert found.demand == 10 * (5 + 20)  # one peak over the weekdays' and the weekends' hours
    assert tariff.left_out == ("the fixed charge",)


def test_the_apis_wrapper_and_a_file_saved_on_windows_give_the_same_tariff(tmp_path):
    saved = json.dumps(RATE, indent=2).replace("\n", "\r\n")
    forms = [{"items": [RATE]}, [RATE], saved.encode("utf-8-sig"), saved.encode("utf-16")]
    assert {imported(tmp_path, form) for form in forms} == {imported(tmp_path, RATE)}


def test_a_rate_without_demand_structures_says_nothing_of_demand(tmp_path):
    energy = {key: value for key, value in RATE.items() if key.startswith("energy")}
    assert imported(tmp_path, energy).demand is None
    assert imported(tmp_path, energy, "tariff.demand = []").demand == ()


@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), periods=st.integers(1, 6))
def test_every_hour_of_the_year_has_the_price_in_the_grid(tmp_path_factory, seed, periods):
    rng = np.random.default_rng(seed)
    rates, grids, fuel = rng.normal(size=periods), rng.integers(periods, size=(2, 12, 24)), rng.random(12)
    rate = {
        "energyratestructure": [[{"rate": rate}] for rate in rates],
        "energyweekdayschedule": grids[0].tolist(),
        "energyweekendschedule": grids[1].tolist(),
        "fueladjustmentsmonthly": fuel.tolist(),
    }
    clock = [datetime.fromtimestamp(time, UTC) for time in YEAR.tolist()]
    wanted = [rates[grids[t.weekday() // 5, t.month - 1, t.hour]] + fuel[t.month - 1] for t in clock]
    assert np.allclose(prices(imported(tmp_path_factory.mktemp("rate"), rate), Calendar(), YEAR), wanted)


TIERS = [[{"rate": 0.1, "max": 500}, {"rate": 0.2}]] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RATE | {"energyratestructure": TIERS}, "energyratestructure has tiers"),
        (RATE | {"flatdemandstructure": TIERS}, "flatdemandstructure has tiers"),
        (RATE | {"lookbackPercent": 0.5}, "lookbackpercent is a ratchet"),
        (RATE | {"demandratchetpercentage": [0.8] * 12}, "is a ratchet"),
        (RATE | {"coincidentratestructure": [[{"rate": 3}]]}, "the grid's own peak"),
        (RATE | {"flatdemandunit": "kVA"}, "only kW can be priced"),
        (RATE | {"demandratestructure": [[{"rate": 1, "unit": "kW daily"}]] * 2}, "not priced by the kW"),
        (RATE | {"demandratestructure": [[{"rate": -1}]] * 2}, "a credit"),
        (RATE | {"demandwindow": 45}, "does not divide an hour"),
        (RATE | {"flatdemandmonths": None}, "does not say in which months"),
        (RATE | {"energyratestructure": [[{"rate": 1}]]}, "no rate for period 1"),
        (RATE | {"energyratestructure": [[{"unit": "kWh"}]] * 2}, "no rate for period 0"),
        (RATE | {"energyweekdayschedule": [NEVER] * 11}, "energyweekdayschedule: must have at least"),
        ({"items": [RATE, RATE]}, "holds 2 rates"),
        ({"error": {"code": "API_KEY_MISSING"}}, "detail=full"),
        pytest.param(b"<html>", "not valid JSON", id="a page"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        pytest.param(b" " * 5_000_001, "larger than", id="large"),
    ],
)
def test_what_cannot_be_held_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(ConfigError, match=r"zones\.hall\.tariff: .*rate\.json") as error:
        imported(tmp_path, content)
    assert message in str(error.value)


def test_keys_beside_the_file_replace_the_part_that_cannot_be_held(tmp_path):
    ratchet = imported(tmp_path, RATE | {"lookbackpercent": 0.5}, "tariff.demand = [{ per_kw = 9 }]")
    assert [charge.per_kw for charge in ratchet.demand] == [9] and ratchet.periods
    tiers = imported(tmp_path, RATE | {"energyratestructure": TIERS}, "tariff.per_kwh = 0.2")
    assert set(prices(tiers, Calendar(), YEAR)) == {0.2} and len(tiers.demand) == 2
