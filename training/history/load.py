"""Any history as one canonical table, with the site's facts.

exports or the store → blocks of readings → each point's interval → cleaning → one grid of steps
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_agent.config import Config, load_config
from edge_agent.control.settings import ControlSettings
from edge_agent.core.calendar import Calendar, country_calendar
from edge_agent.core.errors import ConfigError, HistoryError
from edge_agent.core.window import Window
from training.history.cleaning import cleaned, without_strays
from training.history.exports import read_exports
from training.history.grid import to_grid
from training.history.intervals import by_interval, choose_step
from training.history.mapping.zones import Place
from training.history.meters import with_plant_state
from training.history.options import Source
from training.history.readings import SERIES, Account, Block
from training.history.stored import read_stored
from training.tabular.stamps import check_timezone


@dataclass(frozen=True)
class History:
    window: Window
    calendar: Calendar
    settings: ControlSettings | None
    account: Account

    @property
    def notes(self) -> list[str]:
        """What was read, converted and dropped, a line each."""
        return self.account.notes


def load_history(
    paths: Sequence[Path] | None,
    *,
    timezone: str | None = None,
    country: str | None = None,
    config: Path | None = None,
    zone: str | None = None,
    columns: Sequence[str] | None = (),
    step_s: int | None = None,
    source: Source | None = None,
) -> History:
    """Read exports or, with none, the config's stored history. Warnings go to standard error.

    `step_s` is the step wanted where no config gives one. A regular, coarser history keeps its own.
    """
    account, place = Account(), Place(zone, insisted=zone is not None)
    site = load_config(config) if config else None
    settings = None
    if site:
        place.zone, place.station = zone_of(site, zone, config), site.station.name
        settings, step_s = site.zones[place.zone], step_s or site.station.step_seconds
    stamps_zone = check_timezone(timezone) if timezone else site.station.timezone if site else None
    # With a config, --timezone speaks only of the file: the model must keep the station's own hours.
    calendar = site_calendar(site, stamps_zone, country)
    constants: dict[str, float] = {}
    if paths:
        blocks, constants = read_exports(paths, stamps_zone, place, columns or (), account)
    elif site and place.zone:
        blocks = [read_stored(site, place.zone, source, account)]
    else:
        raise HistoryError("name a history file, or give --config to read what the agent has stored")
    blocks = sorted_out(blocks, account, stored=not paths)
    window = gridded(blocks, choose_step(blocks, step_s), account)
    check_temperature(window, blocks, account)
    window = with_plant_state(window, constants)
    for warning in account.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return History(window, calendar, settings, account)


def load_stored_zone(site: Config, zone: str, source: Source | None) -> Window:
    """A zone's own stored readings, for a config that is already loaded."""
    account = Account()
    blocks = sorted_out([read_stored(site, zone, source, account)], account, stored=True)
    return gridded(blocks, choose_step(blocks, site.station.step_seconds), account)


def zone_of(site: Config, zone: str | None, path: Path | None) -> str:
    if zone is None and len(site.zones) == 1:
        return next(iter(site.zones))
    if zone is None or zone not in site.zones:
        fault = "there are several zones" if zone is None else f"there is no zone {zone!r}"
        raise ConfigError(f"{path}: {fault}; give --zone with one of {', '.join(map(repr, site.zones))}")
    return zone


def site_calendar(site: Config | None, timezone: str | None, country: str | None) -> Calendar:
    country = country or (site.station.country if site else None)
    if country:
        country_calendar(country)
    return Calendar(site.station.timezone if site else timezone or "UTC", country and country.upper())


def sorted_out(blocks: list[Block], account: Account, *, stored: bool) -> list[Block]:
    """Without stray stamps, and with each point that has an interval of its own in a block of its own."""
    blocks = without_strays(blocks, account, stored=stored)
    # The agent's own steps keep their gaps, so that a replay sees what the daemon saw.
    return [part for block in blocks for part in by_interval(block, ["passengers"] if stored else SERIES)]


def gridded(blocks: list[Block], step_s: int, account: Account) -> Window:
    return to_grid([cleaned(block, step_s, account) for block in blocks], step_s, account)


def check_temperature(window: Window, blocks: list[Block], account: Account) -> None:
    if not window.has("temperature"):
        dropped = account.causes("temperature")
        why = f"every temperature was dropped ({dropped})" if dropped else "no temperature was found"
        why += "".join(f" ({line.strip()})" for line in account.read if line.startswith("  not used"))[:1_000]
        raise HistoryError(
            f"{blocks[0].origin}: {why}, and a history needs one; say --column temperature=NAME"
        )
