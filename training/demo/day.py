"""The demo: simulate a history, train on it, and let the real daemon run the next day."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from edge_agent.config import Config
from edge_agent.core.calendar import DAY_S
from edge_agent.messages import CommandMessage, PlanMessage, place_topic
from training.history.system import SystemHistory
from training.simulation import sample
from training.simulation.broker import embedded_broker
from training.simulation.lockstep import daemon_in_lockstep
from training.simulation.station import Station

ZONE = "hall"
DAY = date(2026, 7, 15)  # the first of a billing period
SHOWN_EVERY_S = 3_600
HEADING = "time   hall °C  CO2 ppm  meter kW | cool °C  fresh air  reason"


@dataclass(frozen=True)
class Day:
    config: Config
    history: SystemHistory
    with_agent: Station
    baselines: dict[str, Station]  # the same weather and crowds, from the same state
    plans: list[PlanMessage]  # these and the commands are the hall's, from the start of each step
    commands: list[CommandMessage]


def run_demo(history_days: int, step_s: int, effort: float, seed: int) -> Day:
    with tempfile.TemporaryDirectory(prefix="station-edge-demo-") as folder, embedded_broker() as port:
        config = sample.write_config(
            Path(folder, "station.toml"), "active", step_s, port, forecasts=effort > 0
        )
        _say(f"Simulating {history_days} days of a station under its own control")
        station = sample.station_at(config, DAY, history_days, 1, seed)
        history = sample.history_of(station, config.station.name)
        baselines = sample.baselines(station, DAY_S // step_s)

        _say("Identifying its building model")
        found = sample.commission(config, station)
        _say(found.summary)
        if bundle := config.zones[ZONE].bundle:
            _say("\nTraining the hall's forecasts")
            from training.forecasting.fit import Building, fit_zone  # JAX takes seconds to load

            _say(fit_zone(history, ZONE, bundle, Building(found.model), seed=seed, effort=effort).summary)

        _say(f"\nRunning the daemon through the next day, with a broker on {config.mqtt.url}")
        plans, commands = zip(*_served_steps(config, station), strict=True)
    return Day(config, history, station, baselines, list(plans), list(commands))


def _served_steps(config: Config, station: Station) -> Iterator[tuple[PlanMessage, CommandMessage]]:
    """The plant obeys what comes over MQTT, and its own control when it is released."""
    plan_topic, command_topic = (place_topic(config.station.name, ZONE, kind) for kind in ("plan", "command"))
    print(f"What the hall's controller receives on {command_topic}, hourly:\n{HEADING}")
    with daemon_in_lockstep(config, station.time) as daemon:
        for _ in range(DAY_S // station.step_s):
            for place, reading in station.readings[-1].items():
                daemon.report(place, station.time, [reading])
            daemon.cycle(station.time)
            command = CommandMessage.model_validate_json(daemon.received[command_topic])
            if station.time % SHOWN_EVERY_S == 0:
                print(_row(station, command), flush=True)
            station.step(sample.commands_in(daemon.received, config))
            yield PlanMessage.model_validate_json(daemon.received[plan_topic]), command


def _row(station: Station, command: CommandMessage) -> str:
    time = datetime.fromtimestamp(station.time, ZoneInfo(station.calendar.timezone))
    air, meter, told = station.readings[-1][ZONE], station.readings[-1][sample.METER], command.setpoints
    seen = f"{air['temperature']:7.1f}  {air['co2']:7.0f}  {meter['power_kw']:8.0f}"
    values = f"{told.cooling_setpoint:7.1f}  {told.ventilation:9.0%}" if told else f"{'released':>18}"
    return f"{time:%H:%M}  {seen} | {values}  {command.reason}"


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
