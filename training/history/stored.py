"""The history that the agent has collected, from its own store or from InfluxDB."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from edge_agent.config import Config, InfluxConfig, StationConfig
from edge_agent.control.system import System
from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.daemon.saved_state import resumed
from edge_agent.links.influx import Influx, InfluxError
from edge_agent.storage.database import FILE_NAME, Database
from edge_agent.storage.store import Store, read_history
from edge_agent.supervision.faults.latch import Fault
from training.history.grid import MAX_STEPS
from training.history.options import Source
from training.history.readings import Account, Block

PAGE_ROWS = 10_000
END_OF_TIME = 2**33  # in 2242; InfluxDB's times end in 2262
MIN_SPAN_S = 600  # of one of InfluxDB 3's files
_PAGE = (
    f'SELECT {", ".join(CHANNELS)} FROM "reading" WHERE "station" = $station AND "zone" = $zone '
    f"AND time >= '{{}}' AND time < '{{}}' ORDER BY time LIMIT {PAGE_ROWS}"
)


class NothingStoredError(HistoryError):
    """The agent has not yet collected anything for this zone."""


def read_stored(config: Config, zone: str, source: Source | None, account: Account) -> Block:
    store = config.station.state_dir / FILE_NAME
    if source is None:
        source = Source.STORE if store.exists() or not config.influxdb else Source.INFLUXDB
    if source is Source.STORE:
        block = _from_store(store, config.station, zone)
    elif config.influxdb:
        block = _from_influxdb(config.influxdb, config.station.name, zone)
    else:
        raise HistoryError("--source influxdb needs an [influxdb] table in the config; add one")
    account.read.append(f"{block.origin}: {len(block.times):,} steps of zone {zone!r}")
    return block


def alarmed_faults(config: Config, system: System) -> tuple[Fault, ...]:
    """The daemon also has its commands and the weather forecast to check by, which a history lacks."""
    with closing(Database(config.station.state_dir, read_only=True)) as database:
        if not database.path.exists():
            return ()
        state, _ = resumed(system, Store(database).state)
    return tuple(fault for fault in state.control.plant.faults if fault.raised)


def _from_store(store: Path, station: StationConfig, zone: str) -> Block:
    try:
        window = read_history(station.state_dir, zone, station.step_seconds)
    except HistoryError as error:
        raise NothingStoredError(error) from None
    used = np.zeros(window.steps, bool)
    for values in window.series.values():
        used |= np.isfinite(values)
    return Block(store, window.times[used], {name: window[name][used] for name in window.series})


def _from_influxdb(config: InfluxConfig, station: str, zone: str) -> Block:
    influx, origin = Influx(config), f"{config.url}, database {config.bucket!r}"
    pages = []
    for rows in _pages(influx, {"station": station, "zone": zone}, 0, END_OF_TIME):
        pages.append(np.array([[_number(row.get(name)) for name in ("time", *CHANNELS)] for row in rows]))
        if sum(map(len, pages)) > MAX_STEPS or len(pages) > MAX_STEPS // 100:
            raise HistoryError(f"{origin}: over the limit of {MAX_STEPS:,} steps; export a shorter period")
    if not pages:
        raise NothingStoredError(
            f"{origin}: no readings of station {station!r}, zone {zone!r}; "
            "check both names against the gateway's config, or let the agent run"
        )
    times, *columns = np.concatenate(pages).T
    return Block(origin, times.astype(np.int64), dict(zip(CHANNELS, columns, strict=True)))


def _pages(influx: Influx, tags: dict[str, str], start: int, end: int) -> Iterator[list[dict[str, Any]]]:
    """A short page is not the last one, as a server may cap its answers, so this reads until one is empty.

    A span that the server finds too long is read in halves.
    """
    try:
        while start < end and (rows := influx.query(_PAGE.format(iso(start), iso(end)), tags)):
            start = max(start, int(rows[-1]["time"])) + 1
            yield rows
    except InfluxError as error:
        if not error.spans_too_long or end - start <= MIN_SPAN_S:
            raise
        yield from _pages(influx, tags, start, (start + end) // 2)
        yield from _pages(influx, tags, (start + end) // 2, end)


def _number(field: object) -> float:
    return field if isinstance(field, int | float) else np.nan
