"""The station of `station.toml`: a glazed hall and a lounge on one air handler, chiller, boiler and meter."""

import copy
import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from datetime import date, datetime, timedelta
from itertools import count
from pathlib import Path
from string import Template
from zoneinfo import ZoneInfo

from edge_agent.config import Config, load_config
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from edge_agent.daemon.cycles import MAX_DELAY_S
from edge_agent.daemon.places import places_of
from edge_agent.messages import place_topic
from edge_agent.serving import calendar_of
from edge_agent.storage.database import Database
from edge_agent.storage.store import Store
from training.history.system import SystemHistory
from training.identification.identify import Identification, identify
from training.identification.model_writer import write_model
from training.savings.indicators import comfort, costs
from training.simulation.local_control import Values
from training.simulation.rig import Rig
from training.simulation.station import Station
from training.simulation.surroundings import Town
from training.simulation.zone import Fabric

METER = "main"
FABRICS = {
    "hall": Fabric(
        furnishing=3.0,
        envelope_kw_per_k=3.0,
        leaks=0.25,
        surface_kw_per_k=20,
        surface_kwh_per_k=90,
        core_kw_per_k=80,
        core_kwh_per_k=400,
        core_outdoor_kw_per_k=2.0,
        steady_kw=12,
        open_kw=45,
        sun_kw=45,
        surface_sun_kw=45,
        crowd_share=0.8,
        sensor_offset_k=-0.2,
    ),
    "lounge": Fabric(furnishing=4.0, surface_kw_per_k=6, open_kw=14, crowd_share=0.2, sensor_offset_k=0.4),
}


def write_config(
    path: Path, mode: str, step_s: int = 300, port: int = 1883, forecasts: bool = False
) -> Config:
    text = Template(Path(__file__).with_name("station.toml").read_text(encoding="utf-8"))
    bundle = 'bundle = "models/hall"' if forecasts else ""
    path.write_text(text.substitute(mode=mode, step_s=step_s, port=port, bundle=bundle), encoding="utf-8")
    return load_config(path)


def station_at(
    config: Config, day: date, days_before: int, days_after: int, seed: int, part_minutes: int = 1
) -> Station:
    """The station at the midnight that starts `day`, after some days under its own control."""
    first = datetime.combine(
        day - timedelta(days_before), datetime.min.time(), ZoneInfo(config.station.timezone)
    )
    start, step_s, calendar = int(first.timestamp()), config.station.step_seconds, calendar_of(config)
    town = Town(start, days_before + days_after, calendar, seed, part_minutes)
    station = Station(config.systems[METER], calendar, FABRICS, town, start, step_s, seed=seed)
    station.run(days_before * DAY_S // step_s)
    return station


def commission(config: Config, station: Station) -> Identification:
    """Store the history, and serve the building model that it gives. Raises HistoryError if it gives none."""
    found = identify(station.system, history_of(station).record(), config.station.name)
    if not found.model:
        raise HistoryError(found.summary)
    store_history(config, station)
    write_model(config, station.system, found.model)
    return found


def history_of(station: Station, name: str | None = None) -> SystemHistory:
    """All that its sensors have said."""
    return SystemHistory(station.system, station.calendar, station.windows(station.readings), name)


def commands_in(published: Mapping[str, bytes], config: Config) -> Values:
    """The set-points by place, from the last payload on each of the daemon's topics."""
    topics = {
        each: place_topic(config.station.name, each, "command") for each in config.systems[METER].places
    }
    sent = {place: json.loads(published[topic]) for place, topic in topics.items() if topic in published}
    return {
        place: {name: value for name, value in (command["setpoints"] or {}).items() if value is not None}
        for place, command in sent.items()
    }


def store_history(config: Config, station: Station) -> None:
    """Fill the store as a daemon in shadow mode would have, up to the step before the last."""
    config.station.state_dir.mkdir(parents=True, exist_ok=True)
    times = count(station.time - len(station.readings) * station.step_s, station.step_s)
    with closing(Database(config.station.state_dir)) as database, database.transaction():
        steps = Store(database).steps
        for time, readings in zip(times, station.readings[:-1], strict=False):
            for place, values in readings.items():
                steps.put(place, time, values)


def serve(config: Config, station: Station, steps: int) -> None:
    """Run the station under the daemon, which gets the last step's readings before each cycle."""
    with closing(Rig(config, station.time - station.step_s + MAX_DELAY_S)) as rig:
        for _ in range(steps):
            rig.clock.advance_to(station.time - 1)
            for place in places_of(config):
                reading = {"time": station.time - station.step_s, **station.readings[-1][place.name]}
                rig.deliver(place.sensors[0].topic, reading)
            rig.clock.advance_to(station.time + MAX_DELAY_S)
            rig.commands.clear()
            rig.tick()
            station.step(commands_in(rig.published, config))


def baselines(station: Station, steps: int) -> dict[str, Station]:
    """Twins of the station that have run the coming steps without the agent."""
    twins = {name: copy.deepcopy(station) for name in ("rule", "time_clock")}
    for name, twin in twins.items():
        twin.run(steps, on_time_clock=name == "time_clock")
    return twins


def outcome(station: Station, steps: int) -> dict[str, float]:
    """The plant's costs and the comfort in the last steps, by the true values."""
    system, calendar = station.system, station.calendar
    record = SystemHistory(system, calendar, station.windows(station.truth[-steps:])).record()
    spent = costs(system, calendar, record.places[METER])
    return {"total_cost": spent.total_cost, **asdict(spent), **comfort(system, calendar, record)}
