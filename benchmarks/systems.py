"""The cycle and the memory of one system: many zones on shared plant and one meter.

The simulated station is trained once. Its zones are then copied, three to an air handler, and each copy is
given another envelope and mass, so that no two zones pose the same problem. The copies replay the station's
readings, with the daemon's own commands as their read-back.
"""

import shutil
import time
import tomllib
from contextlib import closing
from datetime import date
from functools import cache
from itertools import cycle
from math import log
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks import sites
from benchmarks.commands import timed
from benchmarks.daemon import round_ended
from benchmarks.rows import Row
from benchmarks.terminus_controller import configured
from edge_agent.core.calendar import DAY_S
from edge_agent.daemon.cycles import MAX_DELAY_S
from edge_agent.daemon.places import places_of
from edge_agent.storage.database import Database
from edge_agent.storage.store import Store
from tests.daemons import Agent, Peer
from tests.servers import both_servers, wait_for
from training.forecasting.commands import fit
from training.identification.model_writer import write_model
from training.simulation import sample
from training.simulation.rig import Rig

DAYS, STEP_S, ZONES_AN_AIR_HANDLER = 29, 300, 3
WARM_UP_CYCLES, TIMED_CYCLES = 3, 24  # two hours, so that the hourly work is in the mean
TRAINED = Path(sites.SCRATCH.name, "system", "station.toml")


@cache
def _trained():
    """The station after its history, and its building model. The hall's bundle lies beside the config."""
    TRAINED.parent.mkdir()
    config = sample.write_config(TRAINED, "active")
    station = sample.station_at(config, date(2026, 7, 16), DAYS, 0, seed=1)
    model = sample.commission(config, station).model
    fit(out=TRAINED.with_name("bundle"), config=TRAINED, zone="hall")
    return station, model


def _copied(folder, count, servers):
    """The config of `count` zones, and for each place the one that it is a copy of."""
    model, tables = _trained()[1], tomllib.loads(TRAINED.read_text()) | servers
    zones, [handler], scale = tables.pop("zones"), tables.pop("air_handlers").values(), count / 2
    originals, models, chance = {}, {}, np.random.default_rng(0)
    for index, original in zip(range(count), cycle(zones), strict=False):
        name, served_by = f"zone{index}", f"ahu{index // ZONES_AN_AIR_HANDLER}"
        originals |= {name: original, served_by: "ahu"}
        tables[f"air_handlers.{served_by}"] = handler | {"sensors": [{"topic": f"plant/{served_by}"}]}
        own = {"air_handler": served_by, "bundle": f"models/{name}", "sensors": [{"topic": f"air/{name}"}]}
        tables[f"zones.{name}"] = zones[original] | own
        shutil.copytree(TRAINED.with_name("bundle"), folder / "models" / name)
        fitted = model.zones[original]
        varied = {
            key: getattr(fitted, key) * chance.uniform(0.9, 1.1)
            for key in ("envelope_kw_per_k", "mass_kw_per_k")
        }
        models[name] = fitted.model_copy(update=varied | {"air_handler": served_by})
    config = configured(folder / "station.toml", tables)
    config.station.state_dir.mkdir()
    handlers = dict.fromkeys(config.air_handlers, model.air_handlers["ahu"])
    copy = model.model_copy(update={"zones": models, "air_handlers": handlers})
    write_model(config, config.systems[sample.METER], copy)

    def widened(readings):
        meter = {channel: value * scale for channel, value in readings[sample.METER].items()}
        places = (place.name for place in places_of(config))
        return {place: readings[originals.get(place, place)] for place in places} | {sample.METER: meter}

    return config, widened


def _store(config, widened, readings, end):
    with closing(Database(config.station.state_dir)) as database, database.transaction():
        steps = Store(database).steps
        for start, step in zip(range(end - len(readings) * STEP_S, end, STEP_S), readings, strict=True):
            for place, values in widened(step).items():
                steps.put(place, start, values)


def cycle_seconds(count):
    """The CPU time of each whole cycle from 10:00 on, from closing the step to publishing the plans."""
    station, left = _trained()[0], 14 * 3600 // STEP_S
    now, seconds = station.time - left * STEP_S, []
    with TemporaryDirectory() as folder:
        config, widened = _copied(Path(folder), count, {})
        _store(config, widened, station.readings[:-left], now)
        with closing(Rig(config, now + MAX_DELAY_S)) as rig:
            for step in station.readings[-left:][: WARM_UP_CYCLES + TIMED_CYCLES]:
                readings, commands = widened(step), sample.commands_in(rig.published, config)
                rig.clock.advance_to(now + STEP_S - 1)
                for place in places_of(config):
                    values = readings[place.name] | commands.get(place.name, {})
                    rig.deliver(place.sensors[0].topic, {"time": now, **values})
                now += STEP_S
                rig.clock.advance_to(now + MAX_DELAY_S)
                began = time.process_time()
                rig.tick()
                seconds.append(time.process_time() - began)
                assert rig.reports[sample.METER].status.planner == "optimiser"
    return seconds


def cycle_rows(_data):
    means = {}
    for count in (3, 30):
        seconds = cycle_seconds(count)
        means[count] = mean(seconds[WARM_UP_CYCLES:])
        beside = f"The first after a start: {seconds[0]:.1f} s"
        if count > 3:
            beside += f". It grows as zones to the power {log(means[count] / means[3], count / 3):.2f}."
        yield Row(f"A whole cycle of one system of {count} zones", f"{means[count] * 1e3:.0f} CPU ms", beside)


def training_rows(_data):
    """One command after another, as on a gateway, from the 28 days in its store."""
    station = _trained()[0]
    with TemporaryDirectory() as scratch:
        config, widened = _copied(folder := Path(scratch), 3, {})
        _store(config, widened, station.readings[-28 * DAY_S // STEP_S :], station.time)
        commands = [
            ("identify",),
            *(("fit", "--zone", zone, "--out", folder / zone) for zone in config.zones),
        ]
        seconds, mb = zip(
            *(timed("edge-train", *words, "--config", folder / "station.toml") for words in commands),
            strict=True,
        )
    beside = f"`identify` takes {seconds[0]:.0f} s of that, and each zone's `fit` {mean(seconds[1:]):.0f} s"
    yield Row("Training a system of 3 zones on 28 days", f"{sum(seconds):.0f} s, {max(mb):,.0f} MB", beside)


def footprint_rows(_data):
    now = int(time.time()) // STEP_S * STEP_S
    station = _trained()[0]
    left = (station.time - now) % DAY_S // STEP_S  # so that the history ends at this time of day
    with both_servers() as (folder, broker, influxdb), Peer(broker) as peer:
        servers = {"mqtt": {"url": broker.url}, "influxdb": {"url": influxdb.url, "bucket": "station"}}
        config, widened = _copied(folder, 3, servers)
        _store(config, widened, station.readings[: len(station.readings) - left], now)
        with Agent(folder / "station.toml") as agent:
            zones = round_ended(peer, topic=f"stations/{config.station.name}/status")
            assert {zone["planner"] for zone in zones.values()} == {"optimiser"}
            process = psutil.Process(agent.process.pid)
            wait_for(lambda: influxdb.query("SELECT * FROM health"))
            writer_mb = sum(child.memory_full_info().uss for child in process.children()) / 1e6
            resident_mb = process.memory_info().rss / 1e6
    beside = f"The process that writes to InfluxDB adds {writer_mb:.0f} MB for about 3 s of each step"
    yield Row("Resident, one system of 3 zones", f"{resident_mb:.0f} MB", beside)
