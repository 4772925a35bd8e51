"""Configs with shared plant, and the building models that they refuse."""

import pytest

from edge_agent.config import load_config
from edge_agent.core.errors import BundleError, ConfigError
from edge_agent.diagnostics.check import findings
from edge_agent.serving import load_building_model
from tests.bundles import serve_model
from tests.control.hall import HUMID, WINTER, model_of
from tests.daemons import write_config
from tests.offline import NOWHERE, Rig
from tests.shared_plant import nameplate_model, shared_history, write_shared_config

GAS = '[heat_sources.boiler]\nkind = "gas"\n[weather]'


def changed(path, *pairs):
    text = path.read_text()
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    path.write_text(text)
    return path


def test_zones_that_share_nothing_are_systems_of_their_own(tmp_path):
    extra = '[zones.weather]\n[[zones.weather.sensors]]\ntopic = "roof"\n[weather]\ntopic = "forecast"'
    rig = Rig(tmp_path, zone="tariff.per_kwh = 0.3", extra=extra)
    hall = rig.config.systems["hall"]
    assert (list(rig.config.systems), hall.places, hall.commanded_plant) == (
        ["hall", "weather"],
        ["hall"],
        [],
    )
    assert hall.meter.tariff.per_kwh[0] == 0.3
    rig.send({"outdoor_temperature": 9}, "roof")
    assert "outdoor_temperature" not in rig.step({"temperature": 21}).status.data_age_s
    assert rig.reports.keys() == {"hall", "weather"}


def test_a_meter_ties_its_zones_together_and_takes_day_ahead_prices(tmp_path):
    config = load_config(changed(write_shared_config(tmp_path), "demand = []", 'day_ahead.topic = "prices"'))
    [system] = config.systems.values()
    assert (system.places, system.commanded_plant) == (["hall", "deck", "main", "cold", "bill"], ["main"])
    assert {"prices", "sensors/bill", "sensors/weather"} < set(config.topics)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (('air_handler = "main"', 'air_handler = "mian"'), r"zones.hall.air_handler is 'mian'.*one of main"),
        (('chiller = "cold"', ""), "no zone uses 'cold'"),
        (('meter = "bill"', ""), "share 'main' must share a bill"),
        (('meter = "bill"', 'meter = "bill"\ntariff.per_kwh = 1'), "tariff belongs under meters.bill"),
        (('meter = "bill"', 'meter = "bill"\nbuilding_model = "m"'), "belongs under meters.bill"),
        (('meter = "bill"', 'meter = "bill"\nbundle = "state/buildings/bill"'), "also a building_model"),
        (
            ("[weather]", GAS, 'meter = "bill"', 'meter = "bill"\nheat_source = "boiler"'),
            "needs fuel_per_kwh",
        ),
        (
            ("[weather]", GAS.replace("\n[weather]", "\nsensors = []\n[weather]")),
            "boiler.sensors: unknown key",
        ),
        (("[weather]", "[meters.hall]\n[weather]"), "meters.hall has the same name as zones.hall"),
        (("[weather]", '[chillers."a/b"]\n[weather]'), "a name cannot hold /"),
        (("fan_kw = 18", "supply_range = [12, 20]"), "fresh-air handler has no supply-air"),
        (("cop = 3.4", "water_range = [12, 6]"), "chillers.cold.water_range: write the lower"),
        (
            ("demand = []", 'demand = [{ per_kw = 9, days = ["holiday"] }]'),
            "meters.bill.tariff names holidays",
        ),
    ],
)
def test_tables_that_do_not_fit_together_are_named(tmp_path, edit, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(changed(write_shared_config(tmp_path), *edit))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (('"qinghe"', '"other"'), "made for station qinghe"),
        (("[zones.deck]", "[zones.roof]", "zones.deck", "zones.roof"), "the zones hall, deck .* hall, roof"),
        (('"cold"', '"ice"', *("chillers.cold", "chillers.ice") * 2), "hall on the chiller 'cold'"),
        (('kind = "fresh-air"', ""), "another kind of air handler"),
        (("volume_m3 = 5000", "volume_m3 = 7600"), "a volume of 5,000 m³"),
    ],
)
def test_a_model_for_another_config_is_refused_with_the_cause(tmp_path, edit, cause):
    path = write_shared_config(tmp_path)
    serve_model(tmp_path, nameplate_model(load_config(path), shared_history(HUMID, 2)), "bill")
    config = load_config(changed(path, *edit))
    with pytest.raises(BundleError, match=cause):
        load_building_model(config, config.systems["bill"], config.building_model_path("bill"))


def test_a_model_fitted_without_a_config_takes_the_zones_name(tmp_path):
    config = load_config(
        changed(write_config(tmp_path, NOWHERE, step_s=300), *("zones.hall", "zones.deck") * 2)
    )
    serve_model(tmp_path, model_of(*WINTER), "deck")
    model = load_building_model(config, config.systems["deck"], config.building_model_path("deck"))
    assert list(model.zones) == list(model.chillers) == list(model.validation.temperature_k) == ["deck"]


def test_a_damaged_model_raises_an_alarm_and_the_last_good_one_goes_on(tmp_path):
    serve_model(tmp_path, model_of(*WINTER))
    rig = Rig(tmp_path)
    (tmp_path / "state/buildings/hall/building.json").write_text('{"format": 3}')
    status = rig.step({"temperature": 21}).status
    assert status.building_model == model_of(*WINTER).version
    assert [each.kind for each in status.alarm_details] == ["building-model-refused"]
    finding = next(each for each in findings(rig.config) if "building model" in each.subject)
    assert finding.level == "FAIL" and "later format" in finding.text
