"""`edge-train demo`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets day.html and the simulated history.")],
    days: Annotated[int, typer.Option(min=2, max=28, help="Days of history to train on.")] = 21,
    effort: Annotated[float, typer.Option(min=0.01, max=20, help="Scales the length of training.")] = 0.1,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Picks the weather and the crowds.")] = 0,
) -> None:
    """Simulate a station, train on its history, and let the real daemon run it for a day."""
    from training.demo.day import run_demo
    from training.demo.picture import write_picture
    from training.history.summary import canonical_table
    from training.tabular.tables import write_table

    out.mkdir(parents=True, exist_ok=True)
    day = run_demo(days, effort, seed)
    write_table(canonical_table(day.history), out / "simulated-history.csv")
    verdict = write_picture(day, out / "day.html")
    print(f"\n{verdict}\nThe day in one page: {out.absolute() / 'day.html'}")
