"""Two of the tests' simulated halls on one air handler, one chiller and one meter, and their config."""

from functools import cache

import numpy as np

from edge_agent.building.parameters import BuildingModel
from edge_agent.core.window import Window
from tests.control import hall
from tests.daemons import write_config
from tests.offline import NOWHERE
from training.history.system import SystemHistory
from training.identification.fitting import with_values
from training.identification.priors import outline

ZONES = ("hall", "deck")
OF_ZONES = ("temperature", "humidity", "co2", "passengers", "heating_setpoint", "cooling_setpoint")
ZONE = f"""air_handler = "main"
meter = "bill"
hours.daily = ["{hall.OPENS}:00-{hall.CLOSES}:00"]
bands.open = {list(hall.BAND)}
plant = {{ volume_m3 = {hall.VOLUME_M3}, airflow_m3s = {hall.AIRFLOW_M3S}, cooling_kw = 160 }}
"""
VARIABLE_VOLUME = "supply_range = [12, 20]"


def shared_config(
    handler='kind = "fresh-air"', chiller="", hall='mode = "active"', deck='mode = "active"', extra=""
):
    """The keys for `write_config` and the tests' `Rig`. The text arguments are lines for those tables."""
    tables = {
        "zones.deck": ZONE + deck,
        "air_handlers.main": f'chiller = "cold"\nfan_kw = 18\n{handler}',
        "chillers.cold": f"cop = 3.4\n{chiller}",
        "meters.bill": "tariff = { per_kwh = 0.2, demand = [] }",
        "weather": extra,
    }
    text = "".join(
        f'[{name}]\n{lines}\n[[{name}.sensors]]\ntopic = "sensors/{name.rpartition(".")[2]}"\n'
        for name, lines in tables.items()
    )
    return {"timezone": "UTC", "zone": ZONE + hall, "extra": text}


def write_shared_config(folder, broker=NOWHERE, influxdb=None, step_s=hall.STEP_S, **lines):
    return write_config(folder, broker, influxdb, step_s=step_s, **shared_config(**lines))


@cache
def shared_history(climate, days):
    """Windows by place. The meter carries 20 kW of other loads."""
    halls = {name: hall.Hall(*climate) for name in ZONES}
    halls["deck"].rng = np.random.default_rng(7)
    for _ in range(days * 96):
        wanted = {name: each.local_control(shifted=True) for name, each in halls.items()}
        for name, each in halls.items():
            each.step(*wanted[name][:2], max(ventilation for *_, ventilation in wanted.values()))
    first, second = (each.window() for each in halls.values())
    plant_kw = first["power_kw"] + second["power_kw"]
    series = {
        "hall": {name: first[name] for name in OF_ZONES},
        "deck": {name: second[name] for name in OF_ZONES},
        "main": {"ventilation": first["ventilation"]},
        "cold": {"chilled_water_setpoint": np.full(first.steps, 7.0)},
        "bill": {"power_kw": plant_kw + 20, "plant_kw": plant_kw, "fuel_kw": np.zeros(first.steps)},
        "weather": {name: first[name] for name in ("outdoor_temperature", "outdoor_humidity")},
    }
    return {place: Window(first.start, first.step_s, first.steps, own) for place, own in series.items()}


def nameplate_model(config, readings):
    """The model that identification starts from, which saves a fit."""
    history = SystemHistory(config.systems["bill"], hall.Calendar(), readings)
    shape, priors = outline(history.system, history.record(), config.station.name)
    return BuildingModel.model_validate(
        with_values(shape, {key: prior.value for key, prior in priors.items()}).model_dump()
    )


def stamped(window, start, end):
    """The steps between two times, as the records of a message."""
    part = window.between(start, end)
    return [
        {"time": int(time), **{name: float(values[index]) for name, values in part.series.items()}}
        for index, time in enumerate(part.times)
    ]
