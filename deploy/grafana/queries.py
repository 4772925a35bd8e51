"""InfluxQL targets, for which the SDK has no builder of its own."""

from dataclasses import dataclass

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.dashboard import DataSourceRef

DATASOURCE = DataSourceRef(type_val="influxdb", uid="station-edge")
# `singlequote` escapes quotes, and no name can hold a backslash, so a name stays text.
IN_STATION = '"station" = ${station:singlequote}'
IN_ZONE = IN_STATION + ' AND "zone" = ${zone:singlequote}'
EACH_ZONE = '"station", "zone"'


@dataclass(frozen=True)
class InfluxQL(Dataquery, Builder[Dataquery]):
    text: str
    alias: str = "$col"
    as_table: bool = False
    ref_id: str = "A"

    def build(self) -> Dataquery:
        return self

    def to_json(self) -> dict[str, object]:
        return {
            "refId": self.ref_id,
            "datasource": DATASOURCE,
            "query": self.text,
            "rawQuery": True,
            "resultFormat": "table" if self.as_table else "time_series",
            "alias": self.alias,
        }


def columns(function: str, fields: dict[str, str]) -> str:
    """`fields` gives the name under which each is shown."""
    return ", ".join(f'{function}("{field}") AS "{shown}"' for field, shown in fields.items())


def of_zone(selection: str, measurement: str, also: str = "") -> InfluxQL:
    where = " AND ".join(filter(None, [IN_ZONE, also, "$timeFilter"]))
    return InfluxQL(
        f'SELECT {selection} FROM "{measurement}" WHERE {where} GROUP BY time($__interval) fill(null)'
    )


def of_fleet(selection: str) -> InfluxQL:
    return InfluxQL(
        f'SELECT {selection} FROM "health" WHERE $timeFilter '
        f"GROUP BY time($__interval), {EACH_ZONE} fill(null)",
        alias="$tag_station / $tag_zone",
    )


def newest(selection: str, measurement: str, rows: int = 1) -> InfluxQL:
    return InfluxQL(
        f'SELECT {selection} FROM "{measurement}" WHERE {IN_ZONE} AND $timeFilter '
        f"ORDER BY time DESC LIMIT {rows}",
        as_table=True,
    )
