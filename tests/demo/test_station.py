"""The simulated station is the judge of many tests, so it is held to plain physics itself."""

from datetime import date

import numpy as np
import pytest

from training.simulation import sample

WINTER, SUMMER = date(2026, 1, 15), date(2026, 7, 15)


@pytest.fixture
def station_on(tmp_path):
    config = sample.write_config(tmp_path / "station.toml", "shadow")
    return lambda day: sample.station_at(config, day, 1, 1, seed=1, part_minutes=5)


@pytest.mark.parametrize("day", [WINTER, SUMMER])
def test_both_baselines_keep_comfort_and_the_rule_is_cheaper(station_on, day):
    rule, time_clock = (sample.outcome(twin, 288) for twin in sample.baselines(station_on(day), 288).values())
    for outcome in (rule, time_clock):
        assert outcome["discomfort_kh"] < 0.2 and outcome["co2_ppmh"] == 0
        assert (outcome["fuel_kwh"] > 1000) == (day == WINTER)
        assert outcome["demand_cost"] > 0
    assert rule["total_cost"] < time_clock["total_cost"]


def test_the_plant_obeys_and_its_work_costs_power(station_on):
    def afternoon(**changes):
        told = {
            "hall": {"cooling_setpoint": 26},
            "ahu": {"ventilation": 0.2, "supply_setpoint": 14},
            "chiller": {"chilled_water_setpoint": 8},
        }
        station = station_on(SUMMER)
        for _ in range(15 * 12):
            station.step({place: own | changes.get(place, {}) for place, own in told.items()})
        return {
            name: value
            for place in ("hall", "ahu", "main")
            for name, value in station.truth[-1][place].items()
        }

    usual = afternoon()
    cooler, fresher = afternoon(hall={"cooling_setpoint": 24}), afternoon(ahu={"ventilation": 0.8})
    warm_air, cold_water = (
        afternoon(ahu={"supply_setpoint": 17}),
        afternoon(chiller={"chilled_water_setpoint": 6}),
    )
    assert (usual["temperature"], cooler["temperature"]) == pytest.approx((26, 24), abs=0.1)
    assert fresher["co2"] < usual["co2"] - 50
    assert warm_air["supply_air"] > usual["supply_air"] and warm_air["humidity"] > usual["humidity"]
    assert min(each["plant_kw"] for each in (cooler, fresher, cold_water)) > usual["plant_kw"]
    assert usual["power_kw"] - usual["plant_kw"] == pytest.approx(cooler["power_kw"] - cooler["plant_kw"])


def test_the_same_seed_gives_the_same_readings(station_on):
    first, second = (sample.history_of(station_on(SUMMER)).readings["hall"]["co2"] for _ in range(2))
    np.testing.assert_array_equal(first, second)
