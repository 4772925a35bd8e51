"""The arguments shared by every command that reads a history. Each defaults to None."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

Histories = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[HISTORY]...",
        help="CSV files, workbooks or zip archives. With none, --config gives the stored history.",
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="TZ",
        help="The site's time zone, such as Asia/Shanghai; also that of bare stamps.",
    ),
]
Country = Annotated[
    str | None, typer.Option("--country", metavar="CODE", help="Whose holidays apply, such as CN.")
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The agent's config, for the site's facts.")
]
Zone = Annotated[
    str | None,
    typer.Option("--zone", metavar="NAME", help="The zone, where the config or a file has several."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME[:UNIT]",
        help="Say which column is which: temperature=T1:F, ventilation=Fan:50Hz, power_kw=Meter:kWh, "
        "running=Status, time=Date:dmy; also sheet=NAME and decimal=comma. Repeatable.",
    ),
]


class Source(StrEnum):
    STORE = "store"
    INFLUXDB = "influxdb"


StoredIn = Annotated[
    Source | None,
    typer.Option(
        "--source", help="Where the stored history is read. The default is the store, if there is one."
    ),
]
