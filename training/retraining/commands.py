"""`edge-train retrain`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import UserError
from training.history import options

app = typer.Typer()


@app.command()
def retrain(
    config: Annotated[list[Path], typer.Option(metavar="FILE...", help="One or more stations' configs.")],
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="[FILE]...")] = None,
    zone: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this zone. Repeatable.")
    ] = None,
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
    """Train each zone on its stored history, and promote the result if it beats what serves now."""
    from itertools import chain

    from training.retraining.fleet import find_targets, retrain_all
    from training.retraining.round import Round, Status

    targets, refused = find_targets([*config, *(more or ())], zone or ())
    print(f"zones to retrain: {len(targets)}", file=sys.stderr)
    results = retrain_all(targets, Round(time.time(), source, effort, resume), scheduler, workers)
    failed = []
    for label, status, why in chain(refused, results):
        print(f"{label}: {status}: {why}", flush=True)
        failed += [label] if status is Status.FAILED else []
    if failed:
        raise UserError(f"retraining failed for {', '.join(failed)}; what served there still serves")
