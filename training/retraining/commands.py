"""`edge-train retrain`."""

import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import UserError
from training.history import options

app = typer.Typer()


class Kind(StrEnum):
    BUILDINGS = "buildings"
    FORECASTS = "forecasts"


@app.command()
def retrain(
    config: Annotated[list[Path], typer.Option(metavar="FILE...", help="One or more stations' configs.")],
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="[FILE]...")] = None,
    zone: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this zone and its system. Repeatable.")
    ] = None,
    only: Annotated[Kind | None, typer.Option(help="Only the building models, or only the bundles.")] = None,
    source: options.StoredIn = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask cluster, not on this machine.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Zones at a time. The default fits the cores and the memory.")
    ] = None,
    effort: Annotated[float, typer.Option(min=0.001, max=10, help="Scales the length of training.")] = 1.0,
    resume: Annotated[bool, typer.Option("--resume", help="End the pause that follows a rollback.")] = False,
) -> None:
    """Train building models and bundles on the stored history, and promote those that beat what serves."""
    from itertools import chain

    from training.retraining.fleet import find_targets, retrain_all, systems_of
    from training.retraining.round import Round, Status

    targets, refused = find_targets([*config, *(more or ())], zone or ())
    systems = [] if only is Kind.FORECASTS else systems_of(targets)
    zones = [] if only is Kind.BUILDINGS else targets
    print(f"to retrain: building models {len(systems)}, zones {len(zones)}", file=sys.stderr)
    results = retrain_all(systems, zones, Round(time.time(), source, effort, resume), scheduler, workers)
    failed = []
    for label, status, why in chain(refused, results):
        print(f"{label}: {status}: {why}", flush=True)
        failed += [label] if status is Status.FAILED else []
    if failed:
        raise UserError(f"retraining failed for {', '.join(failed)}; what served there still serves")
