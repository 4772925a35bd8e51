"""Keeping one zone's rows, and refusing to average the rows of several."""

import shlex
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.errors import HistoryError
from training.tabular.headings import bare, squashed
from training.tabular.stamps import distinct
from training.tabular.time_columns import Table

ZONE_NAMES = ("zone", "zoneid", "zonename", "区域", "分区")
PLACE_NAMES = (
    *("station", "stationid", "stationname", "site", "building", "room", "roomid", "location", "area"),
    *("hall", "车站", "站点", "站名", "房间", "位置", "地点"),
)
DEVICE_NAMES = (
    *("tags", "device", "deviceid", "devicename", "sensor", "sensorid", "entityid", "host", "node", "topic"),
    *("measurement", "name", "sheet", "设备", "设备编号", "设备名称", "传感器", "测点", "点位"),
)
MAX_SERIES = 1_000


class OtherZoneError(HistoryError):
    """The file holds no row of the zone that is wanted."""


@dataclass
class Place:
    """The zone that is wanted. `found` holds what each file's place columns said, to compare files."""

    zone: str | None = None
    station: str | None = None
    insisted: bool = False  # the user named the zone, so a file of another zone is a mistake
    found: dict[str, tuple[str, Table]] = field(default_factory=dict)

    def matches(self, text: str) -> bool:
        zone = self.zone or ""
        wanted = {squashed(name) for name in (zone, *zone.split("/"), self.station or "")} - {""}
        tags = [tag.partition("=")[2] for tag in text.split(",")]
        if self.zone and self.station and len(tags) > 1:
            return squashed(zone) in map(squashed, tags) and (
                "station=" not in text or squashed(self.station) in map(squashed, tags)
            )
        return any(squashed(name) in wanted for name in (text, *tags))


def keep_zone(table: Table, place: Place) -> Table:
    chosen = table.chosen("zone")
    zones = [chosen[0]] if chosen else [name for name in table.names if bare(name) in ZONE_NAMES]
    if table.leaves_out("zone"):
        return table
    named = {found[0] for choice in table.choices if (found := choice.among(table.names))}
    places = zones + [name for name in table.names if bare(name) in PLACE_NAMES and name not in named]
    for name in places + [name for name in table.names if bare(name) in DEVICE_NAMES]:
        texts, index = distinct(table.texts(name))
        wanted = np.array([place.matches(text) for text in texts[: MAX_SERIES * 100]] + [False])
        if wanted.any():
            table = table.where(wanted[np.minimum(index, len(wanted) - 1)])
        elif place.insisted and name in zones and any(texts):
            raise OtherZoneError(
                f"{table.origin}: column {name!r} has no zone {place.zone!r}, only {_some(texts)}"
            )
    for name in places:
        _check_one_place(table, name, place)
    return table


def _check_one_place(table: Table, name: str, place: Place) -> None:
    texts = list({squashed(text): text for text in pc.unique(table.texts(name)).to_pylist() if text}.values())
    if len(texts) > 1:
        raise _several(table, name, texts, place)
    earlier, other = place.found.setdefault(bare(name), (texts[0], table)) if texts else ("", table)
    if texts and squashed(earlier) != squashed(texts[0]):
        raise HistoryError(
            f"{other.origin} is of {earlier!r} and {table.origin} of {texts[0]!r}; name the files of one zone"
        )


def check_one_series(table: Table, rows: Ints, times: Floats, used: set[str], place: Place) -> None:
    """Raise if another column shows that these rows interleave several devices or places."""
    if table.leaves_out("zone"):
        return
    others = [name for name in table.names if name not in used]
    repeats = bool(others) and not (times[1:] > times[:-1]).all() and len(pd.unique(times)) < 0.8 * len(times)
    for name in others:
        is_device = bare(name) in DEVICE_NAMES
        if not (repeats or is_device):
            continue
        texts, index = distinct(table.texts(name).take(rows))
        if not 1 < len(texts) <= min(MAX_SERIES, len(rows) / 2):
            continue
        frame = pd.DataFrame({"series": index, "time": times})
        spans = frame.groupby("series")["time"].agg(["min", "max"]).sort_values("min").to_numpy()
        together = (spans[1:, 0] < spans[:-1, 1]).any()
        if together and (is_device or frame.duplicated().mean() < 0.05):
            raise _several(table, name, texts, place)


def check_no_second_pass(table: Table, rows: Ints, times: Floats, values: Floats) -> None:
    """Raise if stamps come round again with other values, as on a 12-hour clock without AM and PM."""
    if (times[1:] >= times[:-1]).all() or table.leaves_out("zone"):
        return
    order = np.argsort(times, kind="stable")
    again = (np.diff(times[order]) == 0) & (np.diff(order) > 1) & (np.abs(np.diff(values[order])) > 0)
    if again.sum() > max(2, len(times) / 5):
        first, second = rows[order[again.argmax() :][:2]]
        raise table.fault(
            second,
            table.time_columns()[-1],
            f"repeats line {table.lines[first]} with other values, as many rows do; "
            "export one zone with 24-hour times, or average them with --column zone=",
        )


def _several(table: Table, name: str, texts: list[str], place: Place) -> HistoryError:
    example = texts[0].rpartition("=")[2]
    if place.insisted and not any(map(place.matches, texts)):
        example = f"{place.zone}/{example}" if _narrowed(table, place) else example
    known = bare(name) in ZONE_NAMES + PLACE_NAMES + DEVICE_NAMES
    column = "" if known else f"--column {shlex.quote(f'zone={name}')} "
    return HistoryError(
        f"{table.origin}: column {name!r} holds several series ({_some(texts)}); choose one, as in "
        f"{column}--zone {shlex.quote(example)}, or take them together with --column zone="
    )


def _narrowed(table: Table, place: Place) -> bool:
    return any(map(place.matches, table.row(0)))


def _some(texts: list[str]) -> str:
    return ", ".join(repr(text[:60]) for text in texts[:8]) + (", ..." if len(texts) > 8 else "")
