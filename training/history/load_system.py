"""Reading the history of every place of a system, from the store, InfluxDB or files.

All places get the step that suits the zones' temperatures. A place that has no readings is left out, and
whatever needs them says so later.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_agent.config import Config, load_config
from edge_agent.control.system import System
from edge_agent.core.channels import WEATHER
from edge_agent.core.errors import HistoryError
from edge_agent.core.window import Window
from edge_agent.serving import calendar_of
from training.history.grid import NoValueError
from training.history.intervals import choose_step
from training.history.load import check_temperature, gridded, load_history, site_calendar, sorted_out, zone_of
from training.history.meters import with_plant_state
from training.history.options import Source
from training.history.places import names_a_place, read_places
from training.history.readings import Account, Block
from training.history.stored import NothingStoredError, alarmed_faults, read_stored
from training.history.system import UNNAMED_ZONE, SystemHistory
from training.tabular.stamps import check_timezone


@dataclass(frozen=True)
class Request:
    """The options with which a command names a history. With no paths, it is the stored one."""

    paths: Sequence[Path] | None = None
    config: Path | None = None
    timezone: str | None = None
    country: str | None = None
    columns: Sequence[str] | None = None
    source: Source | None = None


def load_zone(
    request: Request, zone: str | None, step_s: int | None = None
) -> tuple[SystemHistory, str, Config | None]:
    """The history of a zone's system, the zone's name in it, and the config.

    `step_s` is the step wanted where no config gives one.
    """
    if not request.config:
        return _of_one_table(request, zone, step_s), UNNAMED_ZONE, None
    site = load_config(request.config)
    name = zone_of(site, zone, request.config)
    return load_system(request, site, site.system_of(name), name, insisted=zone is not None), name, site


def load_system(
    request: Request, site: Config, system: System, zone: str | None = None, insisted: bool = False
) -> SystemHistory:
    """`zone` is the one that must have a temperature, if any. Warnings go to standard error."""
    account, columns = Account(), request.columns or ()
    only = zone or (next(iter(system.zones)) if len(system.zones) == 1 else None)
    timezone = check_timezone(request.timezone) if request.timezone else site.station.timezone
    if not request.paths:
        history = load_stored(site, system, request.source, account, only)
    elif (not system.is_one_zone or names_a_place(columns)) and (
        found := read_places(request.paths, timezone, system, columns, account)
    ):
        blocks, constants = found
        history = _on_one_grid(site, system, blocks, account, only, stored=False)
        history = replace(history, readings=_with_constants(history, constants))
    elif only:  # the files are of this zone alone
        table = _of_one_table(request, only if insisted or len(site.zones) > 1 else None)
        return SystemHistory(system, table.calendar, {only: table.readings[UNNAMED_ZONE]}, site.station.name)
    else:
        example = f"{next(iter(system.zones))}.temperature"
        raise HistoryError(
            f"{request.paths[0]}: no column names a place of {system.name}; "
            f"call them like {example}, or say --column {example}=HEADING"
        )
    for warning in dict.fromkeys(account.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    return replace(history, calendar=site_calendar(site, None, request.country))


def load_stored(
    site: Config, system: System, source: Source | None, account: Account, zone: str | None = None
) -> SystemHistory:
    """What the agent has collected. Raises NothingStoredError if it has nothing of `zone`, or of any zone."""
    blocks, absent = {}, {}
    for place in [*system.places, *[WEATHER] * site.has_weather_place]:
        try:
            blocks[place] = [read_stored(site, place, source, account)]
        except NothingStoredError as error:
            absent[place] = error
    needed = [zone] if zone else list(system.zones)
    if all(name in absent for name in needed):
        raise absent[needed[0]]
    history = _on_one_grid(site, system, blocks, account, zone, stored=True)
    return history if source is Source.INFLUXDB else replace(history, alarmed=alarmed_faults(site, system))


def _of_one_table(request: Request, zone: str | None, step_s: int | None = None) -> SystemHistory:
    options = {key: value for key, value in vars(request).items() if key != "paths"}
    history = load_history(request.paths, zone=zone, step_s=step_s, **options)
    return SystemHistory.of_zone(history.window, history.calendar)


def _on_one_grid(
    site: Config,
    system: System,
    blocks: Mapping[str, list[Block]],
    account: Account,
    zone: str | None,
    stored: bool,
) -> SystemHistory:
    blocks = {place: sorted_out(own, account, stored=stored) for place, own in blocks.items()}
    of_zones = [block for place in system.zones for block in blocks.get(place, ())]
    if not of_zones or (zone and zone not in blocks):
        name = zone or next(iter(system.zones))
        raise HistoryError(f"the history has no column of {name}; say --column {name}.temperature=HEADING")
    step_s, readings = choose_step(of_zones, site.station.step_seconds), {}
    for place, own in blocks.items():
        try:
            readings[place] = gridded(own, step_s, account)
        except NoValueError:  # an empty meter, such as the fuel of a station that burns none
            if place in system.zones:
                raise
    if zone:
        check_temperature(readings[zone], blocks[zone], account)
    return SystemHistory(system, calendar_of(site), readings, site.station.name)


def _with_constants(
    history: SystemHistory, constants: Mapping[str, Mapping[str, float]]
) -> dict[str, Window]:
    span, readings = history.span, dict(history.readings)
    for place, own in constants.items():
        fixed = {channel: np.full(span.steps, value) for channel, value in own.items()}
        readings[place] = readings.get(place, span).slid_to(span.end, span.steps).with_series(fixed)
    return {place: with_plant_state(window, {}) for place, window in readings.items()}
