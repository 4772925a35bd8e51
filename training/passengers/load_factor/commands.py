"""`edge-train load-factor`."""

from pathlib import Path
from typing import Annotated

import typer

from edge_agent.program import new_app
from training.history.options import ConfigFile, Country, Timezone, Zone
from training.passengers.load_factor.choices import CLASSES, Days, Method
from training.passengers.options import (
    Added,
    BacktestOut,
    Columns,
    ExpectedOut,
    ModelIn,
    ModelOut,
    Report,
    TableOut,
    Usual,
    check_outputs,
)

app = new_app("Predict how full trains will be, even those that have never run.")

TrainsFile = Annotated[Path, typer.Argument(metavar="TRAINS.csv", help="A row for each train.")]
Chosen = Annotated[
    Method,
    typer.Option(
        "--method",
        metavar="METHOD",
        help=f"One of {', '.join(Method)}. Each after paper is the published method with one part swapped.",
    ),
]
Classes = Annotated[
    int, typer.Option(min=2, max=20, help="Clusters of load factor, in the published method.")
]


@app.command()
def fit(
    file: TrainsFile,
    out: ModelOut,
    method: Chosen = Method.DEFAULT,
    classes: Classes = CLASSES,
    decisions: Annotated[
        Path | None,
        typer.Option("--table", metavar="FILE.csv", help="Also write the published method's decision table."),
    ] = None,
    columns: Columns = None,
) -> None:
    """Fit a model to trains whose load factor is known."""
    from training.passengers.inputs import open_table
    from training.passengers.load_factor.decision_table import decision_table
    from training.passengers.load_factor.model import LoadFactorModel
    from training.passengers.load_factor.paper import Published
    from training.passengers.load_factor.trains import read_known
    from training.tabular.tables import write_table

    check_outputs([file], out, decisions)
    _, trains, loads = read_known(open_table(file, columns))
    model = LoadFactorModel.fit(trains, loads, method, str(file), classes)
    model.save(out)
    if decisions:
        voting = isinstance(model.rule, Published) and model.rule
        write_table(
            decision_table(voting or Published.fit(trains, loads, Method.PAPER, classes), trains), decisions
        )
    print(f"{out}: the {method} method, from {len(loads):,} trains and their {', '.join(trains.columns)}")


@app.command()
def predict(file: TrainsFile, model: ModelIn, out: TableOut = None, columns: Columns = None) -> None:
    """Add predicted_load_factor to a timetable, and load_factor_p90, which nine trains in ten stay within."""
    from training.passengers.inputs import open_table
    from training.passengers.load_factor.model import LoadFactorModel
    from training.passengers.load_factor.trains import read_attributes, with_predictions
    from training.tabular.tables import write_table

    check_outputs([file, model], out)
    saved, table = LoadFactorModel.load(model), open_table(file, columns)
    write_table(with_predictions(table, saved.predict(read_attributes(table), str(file))), out)


@app.command()
def backtest(
    file: TrainsFile,
    out: BacktestOut = None,
    report: Report = None,
    method: Chosen = Method.DEFAULT,
    classes: Classes = CLASSES,
    columns: Columns = None,
) -> None:
    """Predict each train by a model that never saw it, and print the errors."""
    from training.passengers.inputs import open_table
    from training.passengers.load_factor import backtest as trials
    from training.passengers.load_factor.model import PREDICTED
    from training.passengers.load_factor.trains import labels_of, read_known, train_numbers, with_predictions
    from training.passengers.load_factor.upper import UPPER
    from training.passengers.scores import show
    from training.tabular.tables import write_table

    check_outputs([file], out, report=report)
    table, trains, loads = read_known(open_table(file, columns))
    folds, methods = trials.folds_of(train_numbers(table), str(file)), list(Method) if report else [method]
    results = {str(each): trials.backtest(trains, loads, folds, each, classes) for each in methods}
    results[trials.CONSTANT] = trials.constant(loads, folds)
    if out:
        write_table(with_predictions(table, results[method][[PREDICTED, UPPER]].round(4)), out)
    if report:
        from training.passengers.load_factor.report import report as write_page

        write_page(report, labels_of(table), trains, loads, classes, method, results)
    show(trials.summary(results))


@app.command()
def expected(
    file: Annotated[
        Path, typer.Argument(metavar="TIMETABLE.csv", help="departure, seats and predicted_load_factor.")
    ],
    out: ExpectedOut,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="The first day of service.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last; or the first.")] = None,
    days: Annotated[Days, typer.Option(help="On which of those days the trains run.")] = Days.ALL,
    seats: Annotated[int | None, typer.Option(min=1, help="For trains with no seats of their own.")] = None,
    share: Annotated[
        float, typer.Option(min=0, max=1, help="The part of a train's load that boards here.")
    ] = 1,
    lead: Annotated[int, typer.Option(min=5, max=240, help="Minutes over which its passengers arrive.")] = 45,
    counts: Usual = None,
    added: Added = None,
    zone: Zone = None,
    timezone: Timezone = None,
    country: Country = None,
    config: ConfigFile = None,
    columns: Columns = None,
) -> None:
    """Turn a timetable into the expected-passengers file. With --counts, its trains add to the usual day."""
    from training.passengers.expected import Place
    from training.passengers.inputs import open_table
    from training.passengers.load_factor.expected import Service, boarding_steps

    check_outputs([file, counts, config, *(added or ())], out)
    place, service = (
        Place.given(zone, timezone, country, config),
        Service(first, last, days, seats, share, lead),
    )
    times, local, entries = boarding_steps(open_table(file, columns), place, service)
    if counts:
        entries += place.usual_entries(counts, local) * (entries > 0)
    print(place.write(out, times, entries, added or ()))
