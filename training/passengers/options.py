"""The arguments that the passenger commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import UserError

ModelOut = Annotated[Path, typer.Option("--out", metavar="MODEL", help="The model file to write (JSON).")]
ModelIn = Annotated[Path, typer.Option("--model", metavar="MODEL", help="A model file that fit wrote.")]
TableOut = Annotated[
    Path | None, typer.Option("--out", metavar="FILE.csv", help="Without it, standard output.")
]
BacktestOut = Annotated[
    Path | None, typer.Option("--out", metavar="FILE.csv", help="Write each forecast here.")
]
Report = Annotated[
    Path | None,
    typer.Option(
        "--report", metavar="FILE.html", help="Also run every other method, and write plots and tables here."
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="Say which column is which, as in passengers=Entries; also sheet=NAME and decimal=comma. "
        "Repeatable.",
    ),
]
ExpectedOut = Annotated[
    Path, typer.Option("--out", metavar="EXPECTED.csv", help="The zone's expected_passengers file.")
]
Added = Annotated[
    list[Path] | None,
    typer.Option(
        "--add", metavar="EXPECTED.csv", help="Add this file's passengers for the zone. Repeatable."
    ),
]
Usual = Annotated[
    Path | None,
    typer.Option("--counts", metavar="COUNTS.csv", help="The zone's counted entries, for its usual day."),
]


def check_outputs(inputs: Sequence[Path | None], *outputs: Path | None, report: Path | None = None) -> None:
    """Refuse, before any work is done, to write over a file that the command also uses."""
    if page := next((path for path in outputs if path and path.suffix.lower() == ".html"), None):
        raise UserError(f"{page}: this output is not a page; a backtest writes one with --report {page}")
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, [*outputs, report, report and report.with_suffix(".json")]):
        if path.resolve() in taken:
            raise UserError(f"{path}: the command would overwrite a file that it uses; choose another name")
        taken.add(path.resolve())
