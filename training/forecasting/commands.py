"""`edge-train fit`, `replay`, `backtest` and `pretrain`."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import HistoryError, UserError
from training.history import options

app = typer.Typer()


class MethodName(StrEnum):
    CASCADE = "cascade"
    PAPER = "paper"
    LSTM = "lstm"


Method = Annotated[
    MethodName, typer.Option(help="paper is the published cascade, and lstm is its comparator, a plain LSTM.")
]
Seed = Annotated[
    int, typer.Option(min=0, max=2**31 - 1, help="The same seed and history give the same model.")
]
Effort = Annotated[float, typer.Option(min=0.001, max=20, help="Scales the length of training.")]


@app.command()
def fit(
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder to write.")],
    histories: options.Histories = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Train on earlier rows only.")] = None,
    timezone: options.Timezone = None,
    country: options.Country = None,
    config: options.ConfigFile = None,
    zone: options.Zone = None,
    columns: options.Columns = None,
    source: options.StoredIn = None,
    method: Method = MethodName.CASCADE,
    seed: Seed = 0,
    effort: Effort = 1.0,
) -> None:
    """Train a model bundle from a history."""
    from edge_agent.serving import model_in_bundle, model_in_service
    from training.forecasting.fit import Building, fit_zone
    from training.history.load_system import Request, load_zone
    from training.tabular.stamps import parse_moment

    history, zone, site = load_zone(Request(histories, config, timezone, country, columns, source), zone)
    if until:
        history = history.until(parse_moment(until, history.calendar.timezone))
    building = (
        Building(model_in_service(site, history.system), model_in_bundle(site, zone, out))
        if site
        else Building()
    )
    with _naming(histories, config), _progress() as show:
        result = fit_zone(
            history,
            zone,
            out,
            building,
            method=method.value,
            seed=seed,
            effort=effort,
            progress=show,
        )
    print(f"Wrote bundle {result.version} to {out}\n{result.summary}")


@app.command()
def replay(
    bundle: Annotated[Path, typer.Option("--bundle", metavar="BUNDLE", help="A folder that fit wrote.")],
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="When the first forecast is issued.")],
    out: Annotated[Path, typer.Option(metavar="FORECASTS.csv")],
    histories: options.Histories = None,
    timezone: options.Timezone = None,
    country: options.Country = None,
    config: options.ConfigFile = None,
    zone: options.Zone = None,
    columns: options.Columns = None,
    source: options.StoredIn = None,
) -> None:
    """Run a history through the daemon's forecasting code, and write every forecast."""
    from edge_agent.forecasting.models.bundle import load_bundle
    from training.evaluation.replay import model_beside, write_replay
    from training.history.load_system import Request, load_zone
    from training.tabular.stamps import parse_moment

    _check_output(out, histories)
    loaded = load_bundle(bundle)
    manifest, step_s = loaded.manifest, math.gcd(loaded.manifest.step_s, 300)  # a station's default step
    if not config:
        timezone, country = timezone or manifest.timezone, country or manifest.country
    history, zone, site = load_zone(
        Request(histories, config, timezone, country, columns, source), zone, step_s
    )
    with _naming(histories, config):
        first = parse_moment(start, history.calendar.timezone)
        window = history.of_forecaster(zone, model_beside(loaded, history.system, site))
        rows = write_replay(loaded, window, first, history.calendar, out)
    print(f"Wrote {rows:,} forecast rows to {out}")


@app.command()
def backtest(
    out: Annotated[Path, typer.Option(metavar="REPORT.html", help="The figures go beside it, as JSON.")],
    histories: options.Histories = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="Test from here. The default is the last fifth."),
    ] = None,
    timezone: options.Timezone = None,
    country: options.Country = None,
    config: options.ConfigFile = None,
    zone: options.Zone = None,
    columns: options.Columns = None,
    source: options.StoredIn = None,
    method: Method = MethodName.CASCADE,
    seed: Seed = 0,
    effort: Effort = 1.0,
) -> None:
    """Train on the start of a history, forecast the rest, and write a report."""
    from training.evaluation.backtest import backtest as run_backtest
    from training.evaluation.backtest_report import write_backtest
    from training.history.load_system import Request, load_zone
    from training.tabular.stamps import parse_moment

    check_report(out, histories)
    history, zone, _ = load_zone(Request(histories, config, timezone, country, columns, source), zone)
    first = parse_moment(start, history.calendar.timezone) if start else None
    with _naming(histories, config), _progress() as show:
        result = run_backtest(
            history,
            zone,
            first,
            method=method.value,
            seed=seed,
            effort=effort,
            progress=show,
        )
        verdict = write_backtest(result, out)
    print(f"{verdict}\nWrote {out} and {out.with_suffix('.json')}")


@app.command()
def pretrain(
    out: Annotated[Path, typer.Option(metavar="FOLDER")], seed: Seed = 0, effort: Effort = 1.0
) -> None:
    """Remake the shipped networks that fit starts from. For developers."""
    from training.forecasting.prior.pretraining import pretrain as run_pretraining

    with _progress() as show:
        run_pretraining(out, seed, effort, show)
    print(f"Wrote {out}")


def check_report(out: Path, histories: list[Path] | None) -> None:
    _check_output(out, histories)
    if out.suffix.lower() == ".json":
        raise UserError(
            f"{out}: the report is HTML, and its JSON goes beside it; give --out a name such as report.html"
        )


def _check_output(out: Path, histories: list[Path] | None) -> None:
    """Before the work, not after it."""
    if out.is_dir():
        raise UserError(f"{out} is a folder; give --out the name of a file")
    if out.resolve() in {path.resolve() for path in histories or ()}:
        raise UserError(f"{out} is the history itself; give --out another name")
    out.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def _naming(histories: list[Path] | None, config: Path | None) -> Iterator[None]:
    """Add the files' names to a complaint about the history that came from them."""
    try:
        yield
    except HistoryError as error:
        raise HistoryError(f"{', '.join(map(str, histories)) if histories else config}: {error}") from None


@contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal, and otherwise a line for each fifth of the work."""
    from rich.console import Console
    from rich.progress import Progress

    shown: set[tuple[str, int]] = set()
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=1)

        def show(stage: str, done: float) -> None:
            bar.update(task, description=stage, completed=done)
            if bar.disable and (mark := (stage, int(done * 5))) not in shown:
                shown.add(mark)
                print(f"{done:4.0%} {stage}", file=sys.stderr)

        yield show
