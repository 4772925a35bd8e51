"""`edge-train demo`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


class Step(StrEnum):
    FINE = "5min"
    COARSE = "15min"


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets day.html, the history and its config.")],
    days: Annotated[int, typer.Option(min=8, max=28, help="Days of history to train on.")] = 14,
    step: Annotated[Step, typer.Option(help="The time between cycles.")] = Step.FINE,
    effort: Annotated[
        float,
        typer.Option(min=0, max=20, help="Scales the forecasts' training; 0 serves baseline forecasts."),
    ] = 0.1,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Picks the weather and the crowds.")] = 0,
) -> None:
    """Simulate a station, train on its history, and let the real daemon run it for a day."""
    import pandas as pd

    from training.demo.day import run_demo
    from training.demo.picture import write_picture
    from training.history.summary import canonical_table
    from training.simulation.sample import write_config
    from training.tabular.tables import write_table

    out.mkdir(parents=True, exist_ok=True)
    step_s = pd.Timedelta(step.value).seconds
    day = run_demo(days, step_s, effort, seed)
    tables = {
        place: canonical_table(window).set_index("time") for place, window in day.history.readings.items()
    }
    wide = pd.concat([table.add_prefix(f"{place}.") for place, table in tables.items()], axis=1)
    write_table(wide.reset_index(), out / "simulated-history.csv")
    write_config(out / "simulated-station.toml", "shadow", step_s, forecasts=True)
    verdict = write_picture(day, out / "day.html")
    print(f"\n{verdict}\nThe day in one page: {out.absolute() / 'day.html'}")
