"""`edge-train flow`."""

from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import UserError
from edge_agent.program import new_app
from training.history.options import ConfigFile, Country, Timezone, Zone
from training.passengers.flow.choices import Method
from training.passengers.options import (
    BacktestOut,
    Columns,
    ModelIn,
    ModelOut,
    Report,
    TableOut,
    check_outputs,
)

app = new_app("Forecast the next steps of passenger counts.")

PAPER_TEST_STEPS = 140
MAX_STEPS = 1_000
CountsFile = Annotated[
    Path | None,
    typer.Argument(metavar="[COUNTS.csv]", help="A time column, and a column of counts for each series."),
]
Chosen = Annotated[Method, typer.Option("--method", help="paper is the published fuzzy k-NN.")]
K = Annotated[int | None, typer.Option("--k", min=1, max=100, help="Neighbours; searched if not given.")]
D = Annotated[int | None, typer.Option("--d", min=1, max=100, help="Changes matched; searched if not given.")]


@app.command()
def fit(
    out: ModelOut,
    file: CountsFile = None,
    method: Chosen = Method.DEFAULT,
    k: K = None,
    d: D = None,
    timezone: Timezone = None,
    country: Country = None,
    config: ConfigFile = None,
    zone: Zone = None,
    columns: Columns = None,
) -> None:
    """Fit a model to each series of counts."""
    from training.passengers.flow.counts import load_counts
    from training.passengers.flow.model import FlowModel
    from training.passengers.flow.neighbours import Neighbours

    check_outputs([file, config], out)
    _check_neighbours(method, k, d)
    counts = load_counts(file, columns, timezone=timezone, country=country, config=config, zone=zone)
    model = FlowModel.fit(counts, method, k, d)
    model.save(out)
    for name, fitted in model.fitted.items():
        if isinstance(fitted.rule, Neighbours):
            print(f"{name}: k = {fitted.rule.k}, d = {fitted.rule.d}")
    print(f"{out}: the {method} method for {len(model.fitted)} series in steps of {model.step_s} s")


@app.command()
def predict(
    model: ModelIn,
    file: CountsFile = None,
    steps: Annotated[int, typer.Option(min=1, max=MAX_STEPS, help="How many steps to forecast.")] = 1,
    out: TableOut = None,
    config: ConfigFile = None,
    zone: Zone = None,
    columns: Columns = None,
) -> None:
    """Forecast the steps after the last count, the model's own or a newer file's."""
    from training.passengers.flow.counts import load_counts
    from training.passengers.flow.model import FlowModel
    from training.tabular.tables import write_table

    check_outputs([file, model, config], out)
    saved, newer = FlowModel.load(model), None
    if file or config:
        newer = load_counts(file, columns, timezone=saved.timezone, config=config, zone=zone)
    write_table(saved.predict(steps, newer).round({"forecast": 2}), out)


@app.command()
def backtest(
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="Where the test span starts.")],
    file: CountsFile = None,
    out: BacktestOut = None,
    report: Report = None,
    method: Chosen = Method.DEFAULT,
    steps: Annotated[
        int | None, typer.Option(min=1, max=MAX_STEPS, help="Steps ahead: 1, or 140 with --recursive.")
    ] = None,
    recursive: Annotated[
        bool, typer.Option("--recursive", help="Make one forecast of --steps steps, as the paper does.")
    ] = False,
    k: K = None,
    d: D = None,
    timezone: Timezone = None,
    country: Country = None,
    config: ConfigFile = None,
    zone: Zone = None,
    columns: Columns = None,
) -> None:
    """Forecast each count from --from on with only the counts before it, and print the errors."""
    from training.passengers.flow import backtest as trials
    from training.passengers.flow.counts import load_counts
    from training.passengers.scores import show
    from training.tabular.stamps import parse_moment
    from training.tabular.tables import write_table

    check_outputs([file, config], out, report=report)
    _check_neighbours(Method.PAPER if report else method, k, d)
    counts = load_counts(file, columns, timezone=timezone, country=country, config=config, zone=zone)
    steps = steps or (PAPER_TEST_STEPS if recursive else 1)
    trial = trials.Trial(parse_moment(start, counts.calendar.timezone), steps, recursive, k, d)
    results = trials.backtest(counts, trial, list(Method) if report else [method, Method.PERSISTENCE])
    if out:
        write_table(results[method].rows.drop(columns="actual").round({"forecast": 2}), out)
    if report:
        from training.passengers.flow.report import report as write_page

        write_page(report, counts, trial, method, results)
    show(trials.mean_errors(results))


def _check_neighbours(method: Method, k: int | None, d: int | None) -> None:
    if (k or d) and method not in (Method.PAPER, Method.KNN):
        raise UserError(f"the {method} method has no --k or --d; add --method paper or --method knn")
