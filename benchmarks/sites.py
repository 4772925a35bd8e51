"""A simulated hall with every channel, its trained bundle, and stations of many such zones."""

import shutil
import time
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_agent.config import load_config
from edge_agent.control.system import alone
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import CHANNELS, OUTDOOR, WEATHER
from edge_agent.core.window import Window
from edge_agent.storage.database import Database
from edge_agent.storage.store import Store
from tests.daemons import write_config
from tests.offline import NOWHERE
from training.forecasting.fit import fit_bundle
from training.simulation.sample import FABRICS
from training.simulation.station import Station
from training.simulation.surroundings import Town

DAYS, DAY_S, TIMEZONE = 36, 86_400, "UTC"
SCRATCH = TemporaryDirectory()
SETTINGS = f"""mode = "active"
hours.daily = ["06:00-23:00"]
limits.cooling_range = [23, 32]
plant = {{ volume_m3 = 24000, airflow_m3s = 16, fan_kw = 36, cooling_kw = 800, heating_kw = 400, cop = 3.4 }}
tariff.per_kwh = {[0.4] * 7 + [0.8] * 3 + [1.3] * 3 + [0.8] * 4 + [1.3] * 5 + [0.8, 0.4]}
"""
SUMMER = 1_781_481_600  # 2026-06-15T00:00Z


@cache
def _settings():
    return load_config(write_config(Path(SCRATCH.name), NOWHERE, zone=SETTINGS)).zones["hall"]


@cache
def history():
    """It runs past today, so that any recent moment has weeks behind it."""
    town = Town(SUMMER, DAYS, Calendar(), seed=1)
    hall = Station(alone("hall", _settings()), Calendar(), FABRICS, town, SUMMER, 300)
    hall.run(DAYS * DAY_S // 300)
    readings = hall.windows(hall.readings)
    series = {**readings["hall"].series, **{name: readings[WEATHER][name] for name in OUTDOOR}}
    return Window((int(time.time()) // DAY_S + 2 - DAYS) * DAY_S, 300, len(hall.readings), series)


@cache
def bundle(channels=None):
    """Trained with the defaults. With every channel it has a building model, so the optimiser plans."""
    folder = Path(SCRATCH.name, f"bundle-{len(channels or ())}")
    past = history().between(0, history().end - 3 * DAY_S)
    past = Window(past.start, 300, past.steps, {name: past[name] for name in channels or past.series})
    fit_bundle(past, folder, Calendar(TIMEZONE), _settings())
    return folder


def station(folder, broker, influxdb, zones, now, weeks=4, channels=None):
    """The config of active zones, each with a copy of the bundle and `weeks` of steps in the store."""
    names = zone_names(zones)
    tables = {name: f'{SETTINGS}\nbundle = "models/{name}"' for name in names}
    others = "".join(
        f'[zones.{name}]\n{tables[name]}\n[[zones.{name}.sensors]]\ntopic = "sensors/{name}"\n'
        for name in names[1:]
    )
    config = write_config(
        folder, broker, influxdb, step_s=300, timezone=TIMEZONE, zone=tables["hall"], extra=others
    )
    recent = history().between(0, int(now)).tail(4 * 2_016)
    rows = [
        {name: values[step] for name, values in recent.series.items() if name in (channels or CHANNELS)}
        for step in range(recent.steps)
    ]
    (folder / "state").mkdir()
    with closing(Database(folder / "state")) as database, database.transaction():
        steps = Store(database).steps
        for name in names:
            shutil.copytree(bundle(channels), folder / "models" / name)
            for back in reversed(range(weeks * 2_016)):
                steps.put(name, recent.end - 300 * (back + 1), rows[-1 - back % recent.steps])
    return config


def zone_names(count):
    return ["hall", *(f"zone{index}" for index in range(1, count))]


def reading(time):
    step = (int(time) - history().start) // 300
    return {name: values[step] for name, values in history().series.items()} | {"time": time}
