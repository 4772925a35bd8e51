"""The demo: simulate a history, train on it, and let the real daemon run the next day."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from edge_agent.config import Config, load_config
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.messages import CommandMessage, PlanMessage, place_topic
from training.forecasting.fit import fit_bundle
from training.simulation.broker import embedded_broker
from training.simulation.hall import Hall, Reading
from training.simulation.lockstep import daemon_in_lockstep
from training.simulation.surroundings import simulate_surroundings
from training.simulation.timer import DAY_STEPS, best_timer_day, run_history, timer

ZONE = "hall"
FIRST_DAY = "2026-05-25"  # a Monday
SHOWN_EVERY_S = 3_600
HEADING = "time   hall °C  CO2 ppm | heat °C  cool °C  fresh air  reason"


@dataclass(frozen=True)
class Day:
    config: Config
    history: Window
    with_agent: Window
    with_timer: Window  # the same weather and crowds, from the same state
    plans: list[PlanMessage]  # these and the commands were issued at the start of each step
    commands: list[CommandMessage]


def run_demo(history_days: int, effort: float, seed: int) -> Day:
    with tempfile.TemporaryDirectory(prefix="station-edge-demo-") as folder, embedded_broker() as port:
        config = _configure(Path(folder), port)
        station, zone = config.station, config.zones[ZONE]
        assert zone.bundle
        _say(f"Simulating {history_days} days of a waiting hall on its timer")
        hall = Hall(zone.plant, simulate_surroundings(history_days + 1, seed), seed)
        past = run_history(hall, history_days, seed)
        start = datetime.fromisoformat(FIRST_DAY).replace(tzinfo=ZoneInfo(station.timezone))
        history = _window(int(start.timestamp()), station.step_seconds, past)

        _say("Training a model on them")
        fitted = fit_bundle(history, zone.bundle, Calendar(station.timezone), zone, seed=seed, effort=effort)
        _say(fitted.summary)

        _say(f"\nRunning the daemon through the next day, with a broker on {config.mqtt.url}")
        with_timer = _window(history.end, history.step_s, best_timer_day(hall, zone.limits.co2_ppm))
        plans, commands, readings = zip(*_served_steps(config, hall, past, history.end), strict=True)
    with_agent = _window(history.end, history.step_s, readings)
    return Day(config, history, with_agent, with_timer, list(plans), list(commands))


def _configure(folder: Path, port: int) -> Config:
    text = Path(__file__).with_name("station.toml").read_text(encoding="utf-8")
    (folder / "station.toml").write_text(text.replace("PORT", str(port)), encoding="utf-8")
    return load_config(folder / "station.toml")


def _served_steps(
    config: Config, hall: Hall, past: list[Reading], start: int
) -> Iterator[tuple[PlanMessage, CommandMessage, Reading]]:
    """The plant obeys what comes over MQTT, and its timer when it is released."""
    name, step_s, timezone = (
        config.station.name,
        config.station.step_seconds,
        ZoneInfo(config.station.timezone),
    )
    print(f"What the controller receives on {place_topic(name, ZONE, 'command')}, hourly:\n{HEADING}")
    with daemon_in_lockstep(config, start) as daemon:
        unreported = past
        for now in range(start, start + DAY_STEPS * step_s, step_s):
            daemon.report(ZONE, now, unreported)
            daemon.cycle(now)
            plan = PlanMessage.model_validate_json(daemon.received[place_topic(name, ZONE, "plan")])
            command = CommandMessage.model_validate_json(daemon.received[place_topic(name, ZONE, "command")])
            if now % SHOWN_EVERY_S == 0:
                print(_row(datetime.fromtimestamp(now, timezone), unreported[-1], command), flush=True)
            unreported = [hall.step(command.setpoints or timer(hall))]
            yield plan, command, unreported[0]


def _row(time: datetime, air: Reading, command: CommandMessage) -> str:
    told = command.setpoints
    values = (
        f"{told.heating_setpoint:7.1f}  {told.cooling_setpoint:7.1f}  {told.ventilation:9.0%}"
        if told
        else f"{'released':>27}"
    )
    return f"{time:%H:%M}  {air['temperature']:7.1f}  {air['co2']:7.0f} | {values}  {command.reason}"


def _window(start: int, step_s: int, readings: Sequence[Reading]) -> Window:
    series = {name: np.array([reading[name] for reading in readings], float) for name in readings[0]}
    return Window(start, step_s, len(readings), series)


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
