"""`edge-train ridership`."""

from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import UserError
from edge_agent.program import new_app
from training.history.options import ConfigFile, Country, Timezone, Zone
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
from training.passengers.ridership.choices import MAX_DAYS_AHEAD, Method

app = new_app("Forecast daily ridership, with holidays and weather.")

DailyFile = Annotated[
    Path, typer.Argument(metavar="DAILY.csv", help="date, passengers, and any of weather, high_c and low_c.")
]
Chosen = Annotated[Method, typer.Option("--method", help="paper is the published boosting.")]
Since = Annotated[str | None, typer.Option("--since", metavar="DATE", help="Leave out the days before this.")]
Stations = Annotated[
    list[str] | None,
    typer.Option(
        "--station", metavar="NAME", help="Of a file with several. Repeat it, or say all, to add them up."
    ),
]


@app.command()
def fit(
    file: DailyFile,
    out: ModelOut,
    method: Chosen = Method.DEFAULT,
    country: Country = None,
    since: Since = None,
    stations: Stations = None,
    config: ConfigFile = None,
    columns: Columns = None,
) -> None:
    """Fit a model to daily ridership."""
    from training.passengers.ridership.daily import as_dates, holiday_country, load_daily
    from training.passengers.ridership.model import RidershipModel

    check_outputs([file, config], out)
    daily = load_daily(file, columns, since, stations=stations)
    RidershipModel.fit(daily, method, holiday_country(config, country), str(file)).save(out)
    counted = as_dates(daily.dropna(subset="passengers").index)
    print(f"{out}: the {method} method, from {len(counted):,} days up to {counted[-1]}")


@app.command()
def predict(
    model: ModelIn,
    file: Annotated[
        Path | None, typer.Argument(metavar="[DAILY.csv]", help="Newer counts, and the weather to come.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=MAX_DAYS_AHEAD, help="How many days.")] = MAX_DAYS_AHEAD,
    out: TableOut = None,
    stations: Stations = None,
    columns: Columns = None,
) -> None:
    """Forecast the days after the last count, the model's own or a newer file's."""
    from training.passengers.ridership.daily import load_daily
    from training.passengers.ridership.model import RidershipModel
    from training.tabular.tables import write_table

    check_outputs([file, model], out)
    saved = RidershipModel.load(model)
    newer = load_daily(file, columns, counted=False, stations=stations) if file else None
    write_table(saved.predict(days, newer), out)


@app.command()
def backtest(
    file: DailyFile,
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day to forecast.")],
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last; or the file's.")] = None,
    out: BacktestOut = None,
    report: Report = None,
    method: Chosen = Method.DEFAULT,
    days: Annotated[int, typer.Option(min=1, max=MAX_DAYS_AHEAD, help="How many days ahead.")] = 1,
    country: Country = None,
    since: Since = None,
    stations: Stations = None,
    config: ConfigFile = None,
    columns: Columns = None,
) -> None:
    """Train on the days before --from, forecast each day from the counts before it, and print the errors."""
    import pandas as pd

    from training.passengers.inputs import parse_day, warn
    from training.passengers.ridership import backtest as trials
    from training.passengers.ridership.daily import as_dates, holiday_country, load_daily
    from training.passengers.scores import show
    from training.tabular.tables import write_table

    check_outputs([file, config], out, report=report)
    daily = load_daily(file, columns, since, stations=stations)
    span = parse_day(first), parse_day(last) if last else int(daily.index[-1])
    trial = trials.Trial(str(file), daily, holiday_country(config, country), *span, days)
    results = {
        each: trials.backtest(trial, each) for each in (Method if report else (method, Method.LAST_WEEK))
    }
    if out:
        write_table(
            pd.DataFrame({"date": as_dates(trial.days), "forecast": results[method].forecast.round(1)}), out
        )
    if report:
        from training.passengers.ridership.report import report as write_page

        write_page(report, trial, method, results)
    if trial.has_weather:
        warn(trials.OBSERVED_WEATHER)
    show(trials.summary(trial, results))


@app.command()
def expected(
    file: Annotated[
        Path, typer.Argument(metavar="FORECAST.csv", help="date and forecast, as predict writes.")
    ],
    out: ExpectedOut,
    counts: Usual = None,
    hours: Annotated[
        str | None,
        typer.Option(metavar="FROM-TO", help="Without --counts: spread evenly, as in 05:00-23:00."),
    ] = None,
    share: Annotated[
        float | None, typer.Option(min=0, max=1, help="The zone's part of the forecast.")
    ] = None,
    added: Added = None,
    zone: Zone = None,
    timezone: Timezone = None,
    country: Country = None,
    config: ConfigFile = None,
    columns: Columns = None,
) -> None:
    """Turn a ridership forecast into the expected-passengers file that the agent plans with."""
    from training.passengers.expected import Place
    from training.passengers.ridership.expected import spread_days

    check_outputs([file, counts, config, *(added or ())], out)
    if not (shape := counts or hours) or (counts and hours):
        raise UserError("say how a day's passengers are spread: give either --counts or --hours")
    place = Place.given(zone, timezone, country, config)
    print(place.write(out, *spread_days(file, columns, place, shape, share), added or ()))
